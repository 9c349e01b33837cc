// The part of cuDNN 9's backend interface that is used. The numbers are those of cudnn_graph.h.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "anydnn/dims.h"
#include "runtime/library.h"

namespace anydnn::libraries::cudnn {

using Status = int;

enum class Kind : int {
  Pointwise = 0,
  Convolution = 1,
  Engine = 2,
  EngineConfig = 3,
  Heuristics = 4,
  Plan = 5,
  KnobChoice = 7,
  ForwardOperation = 10,
  WeightGradientOperation = 11,
  InputGradientOperation = 12,
  PointwiseOperation = 13,
  Graph = 15,
  VariantPack = 16,
  Tensor = 17,
  Matmul = 18,
  MatmulOperation = 19,
  Reduction = 21,
  ReductionOperation = 22,
  ReshapeOperation = 31,
};

enum class Attribute : int {
  PointwiseMode = 0,
  PointwisePrecision = 1,
  PointwiseAxis = 9,
  ConvolutionPrecision = 100,
  ConvolutionMode = 101,
  ConvolutionDilations = 102,
  ConvolutionStrides = 103,
  ConvolutionPaddingsAfter = 104,
  ConvolutionPaddingsBefore = 105,
  ConvolutionRank = 106,
  HeuristicsMode = 200,
  HeuristicsGraph = 201,
  HeuristicsResults = 202,
  ConfigEngine = 300,
  ConfigKnobChoices = 302,
  PlanHandle = 400,
  PlanConfig = 401,
  PlanWorkspaceBytes = 402,
  KnobType = 600,
  KnobValue = 601,
  // Each of these three is followed by beta, the convolution, its weights, its x and its y.
  ForwardAlpha = 700,
  InputGradientAlpha = 706,
  WeightGradientAlpha = 712,
  PointwiseDescriptor = 750,
  PointwiseX = 751,
  PointwiseB = 752,
  PointwiseY = 753,
  PointwiseCondition = 758,
  GraphHandle = 800,
  GraphOperations = 801,
  TensorAlignment = 900,
  TensorType = 901,
  TensorSizes = 902,
  TensorStrides = 903,
  TensorId = 906,
  TensorIsVirtual = 907,
  TensorIsByValue = 908,
  PackIds = 1000,
  PackPointers = 1001,
  PackWorkspace = 1003,
  EngineIndex = 1301,
  EngineNumericalNotes = 1303,
  MatmulPrecision = 1500,
  MatmulA = 1520,
  MatmulB = 1521,
  MatmulC = 1522,
  MatmulDescriptor = 1523,
  ReductionOperator = 1600,
  ReductionPrecision = 1601,
  ReductionX = 1610,
  ReductionY = 1611,
  ReductionDescriptor = 1612,
  ReshapeX = 2200,
  ReshapeY = 2201,
};

/// The type of an attribute's elements.
enum class Element : int {
  Handle = 0,
  DataType = 1,
  Boolean = 2,
  Int64 = 3,
  Float = 4,
  Pointer = 6,
  ConvolutionMode = 7,
  HeuristicsMode = 8,
  KnobType = 9,
  NumericalNote = 11,
  PointwiseMode = 14,
  Descriptor = 15,
  ReductionOperator = 18,
};

enum class DataType : int { Float32 = 0, Float16 = 2, Int32 = 4, BFloat16 = 9, Boolean = 11 };

enum class Pointwise : int {
  Add = 0,
  Mul = 1,
  Div = 6,
  Sub = 9,
  Exp = 13,
  Log = 15,
  Identity = 21,
  GreaterEqual = 303,
  Index = 501,
  Select = 601,
};

enum class Reduction : int { Sum = 0, Max = 3 };
enum class Heuristics : int { Fallback = 2, Quick = 3 };

enum class Note : int {
  TensorCores = 0,
  NarrowsInputs = 1,
  NarrowsSums = 2,
  Fft = 3,
  Nondeterministic = 4,
  Winograd = 5,
};

inline constexpr int kCrossCorrelation = 1;

struct Api {
  explicit Api(const runtime::Library& library);

  void check(Status status, std::string_view action) const;

  size_t (*version)();
  size_t (*cuda_version)();
  const char* (*status_name)(Status);
  void (*last_error)(char* message, size_t capacity);
  Status (*create_handle)(void** handle);
  Status (*set_stream)(void* handle, void* stream);
  Status (*create)(Kind, void** descriptor);
  Status (*destroy)(void* descriptor);
  Status (*finalize)(void* descriptor);
  Status (*set)(void* descriptor, Attribute, Element, int64_t count, const void* values);
  Status (*get)(void* descriptor, Attribute, Element, int64_t most, int64_t* count, void* values);
  Status (*execute)(void* handle, void* plan, void* pack);
};

/// One of cuDNN's objects. Copies share it, and it keeps alive those that it was given.
class Descriptor {
 public:
  Descriptor(const Api& api, Kind kind);

  Descriptor& set(Attribute attribute, Element element, int64_t count, const void* values);
  Descriptor& set(Attribute attribute, Element element, auto value) {
    return set(attribute, element, 1, static_cast<const void*>(&value));
  }
  Descriptor& set(Attribute attribute, const Dims& values);
  Descriptor& set(Attribute attribute, const Descriptor& other);
  Descriptor& set_all(Attribute attribute, std::span<const Descriptor> others);
  Descriptor& finalize();

  template <typename T>
  std::vector<T> get(Attribute attribute, Element element, int64_t most = 1) const {
    std::vector<T> values(most);
    values.resize(fetch(attribute, element, most, values.data()));
    return values;
  }
  std::vector<Descriptor> get(Attribute attribute, Kind kind, int64_t most = 1) const;
  int64_t count(Attribute attribute, Element element) const;

  void* raw() const { return state_->raw; }

 private:
  struct State {
    ~State();
    const Api& api;
    const Kind kind;
    void* raw = nullptr;
    std::vector<std::shared_ptr<State>> kept;
  };

  int64_t fetch(Attribute attribute, Element element, int64_t most, void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace anydnn::libraries::cudnn
