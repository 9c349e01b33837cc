// The part of oneDNN 3's C interface that is used. The numbers are those of dnnl_types.h.
#pragma once

#include <memory>

#include "backends/cpu/threads.h"
#include "runtime/library.h"

namespace anydnn::libraries::onednn {

using Status = int;
/// Sizes, strides and the like, in an array of 12.
using List = const int64_t*;
using Object = std::shared_ptr<void>;

enum class Argument : int {
  Source = 1,
  Destination = 17,
  Weights = 33,
  Bias = 41,
  Scratchpad = 80,
  SourceGradient = 129,
  DestinationGradient = 145,
  WeightsGradient = 161,
};

inline constexpr Status kUnimplemented = 3;
inline constexpr int kLongestList = 12;
inline constexpr int kAnyFormat = 1, kDirectConvolution = 1, kForwardTraining = 64;
inline constexpr int kQueryName = 8, kQueryArgument = 255;

struct Version {
  int major, minor, patch;
};

struct Binding {
  Argument argument;
  void* memory;
};

struct Api {
  explicit Api(const runtime::Library& library);

  void check(Status status, const char* action) const;
  /// Owns what `create` makes. Null if oneDNN has no implementation of it.
  template <typename... Parameters>
  Object make(Status (*create)(void**, Parameters...), Status (*destroy)(void*),
              std::type_identity_t<Parameters>... arguments) const {
    void* raw = nullptr;
    const Status status = create(&raw, arguments...);
    if (status == kUnimplemented) return nullptr;
    check(status, "create an object");
    return {raw, destroy};
  }

  const Version* (*version)();
  Status (*strided_layout)(void** layout, int rank, List sizes, int type, List strides);
  Status (*tagged_layout)(void** layout, int rank, List sizes, int type, int tag);
  Status (*destroy_layout)(void* layout);
  int (*layouts_are_equal)(const void* a, const void* b);
  size_t (*bytes_of)(const void* layout);
  Status (*create_memory)(void** memory, const void* layout, void* engine, void* address);
  Status (*move_memory)(void* memory, void* address);
  Status (*destroy_memory)(void* memory);
  Status (*plan_matmul)(void** plan, void* engine, const void* a, const void* b, const void* bias,
                        const void* result, const void* attributes);
  Status (*plan_convolution)(void** plan, void* engine, int propagation, int algorithm,
                             const void* x, const void* w, const void* bias, const void* y,
                             List strides, List gaps, List before, List after,
                             const void* attributes);
  Status (*plan_input_gradient)(void** plan, void* engine, int algorithm, const void* dx,
                                const void* w, const void* dy, List strides, List gaps, List before,
                                List after, const void* forward, const void* attributes);
  Status (*plan_weight_gradient)(void** plan, void* engine, int algorithm, const void* x,
                                 const void* dw, const void* bias, const void* dy, List strides,
                                 List gaps, List before, List after, const void* forward,
                                 const void* attributes);
  Status (*plan_reorder)(void** plan, const void* from, void* from_engine, const void* to,
                         void* to_engine, const void* attributes);
  Status (*query)(const void* plan, int what, int index, void* result);
  const void* (*query_layout)(const void* plan, int what, Argument argument);
  Status (*destroy_plan)(void* plan);
  Status (*create_primitive)(void** primitive, const void* plan);
  Status (*execute)(const void* primitive, void* stream, int count, const Binding* bindings);
  Status (*destroy_primitive)(void* primitive);
  Status (*wait)(void* stream);

  void* engine = nullptr;
  void* stream = nullptr;
  void* attributes = nullptr;  // strict float32, and scratch space from the caller

  // These are null unless it runs on OpenMP.
  cpu::OpenMp openmp;
  int (*thread_count)();
  void (*set_thread_count)(int count);
};

}  // namespace anydnn::libraries::onednn
