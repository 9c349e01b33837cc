#pragma once

#include "libraries/convolution.h"
#include "libraries/cudnn/api.h"
#include "libraries/library.h"

namespace anydnn::libraries::cudnn {

struct Tensor {
  Descriptor descriptor;
  Layout layout;
};

DataType type_of(DType type);

/// cuDNN's operations on a problem's operands. Every one computes in float32.
class Graph {
 public:
  /// Where a run finds the tensors that are not virtual.
  struct Bindings {
    std::vector<int64_t> ids;  // of the recipe's operands, and then of the constants
    std::vector<float> constants;
  };

  explicit Graph(const Api& api) : api_(api) {}

  /// A buffer, or a float32 scalar.
  Tensor operand(const Operand& operand);
  Tensor constant(float value);
  /// A value that never reaches memory.
  Tensor between(const Layout& layout, DataType type = DataType::Float32);

  // Each of these returns its `result`.
  Tensor pointwise(Pointwise mode, const std::vector<Tensor>& inputs, Tensor result);
  Tensor matmul(const Tensor& a, const Tensor& b, Tensor result);
  Tensor reduce(Reduction op, const Tensor& x, Tensor result);
  Tensor reshape(const Tensor& x, Tensor result);
  /// The tensor that `kind` computes is the result.
  void convolve(PrimitiveKind kind, const Convolution& window, const Tensor& x, const Tensor& w,
                const Tensor& y);

  /// Into a virtual tensor like the first input.
  Tensor map(Pointwise mode, const std::vector<Tensor>& inputs);
  /// Each element's position along an axis.
  Tensor index(const Tensor& like, int64_t axis);

  Descriptor finish(void* handle) const;

  /// All but its name, its call and its workspace.
  Recipe recipe;
  Bindings bindings() const;

 private:
  Tensor tensor(const Layout& layout, DataType type, int64_t alignment,
                std::optional<Attribute> flag);
  Tensor add_pointwise(Descriptor mode, const std::vector<Tensor>& inputs, Tensor result);
  Descriptor mode_of(Pointwise mode) const;

  const Api& api_;
  std::vector<Descriptor> operations_;
  std::vector<int64_t> operand_ids_, constant_ids_;
  std::vector<float> constants_;
  int64_t last_id_ = 0;
};

// What each kind of problem asks of cuDNN.

void add_convolution(Graph& graph, const Problem& problem);
void add_matmul_with_bias(Graph& graph, const Problem& problem);
bool fits_attention(const Node& node);
void add_attention(Graph& graph, const Node& node);
void add_attention_gradient(Graph& graph, const Node& node);

}  // namespace anydnn::libraries::cudnn
