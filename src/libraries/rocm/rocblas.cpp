#include <array>

#include "libraries/matrices.h"
#include "libraries/rocm/installation.h"
#include "libraries/rocm/rocm.h"
#include "libraries/rocm/session.h"

namespace anydnn::libraries::rocm {
namespace {

enum class Operation : int { None = 111, Transpose = 112 };
enum class Type : int { Float16 = 150, Float32 = 151, Float64 = 152, BFloat16 = 168 };

Type type_of(DType type) {
  switch (type) {
    case DType::Float16: return Type::Float16;
    case DType::BFloat16: return Type::BFloat16;
    case DType::Float64: return Type::Float64;
    default: return Type::Float32;
  }
}

Operation operation_on(const Matrices::Factor& factor) {
  return factor.transposed ? Operation::Transpose : Operation::None;
}

bool may_take(const Problem& problem) {
  const std::optional<Node>& node = problem.task.anchor;
  return node && node->primitive.kind == PrimitiveKind::Matmul && !problem.bias &&
         Matrices::of(*node);
}

class Rocblas : public Library {
 public:
  explicit Rocblas(const runtime::NativeApi& api)
      : library_(open_rocblas(api)),
        session_(api, [this](void* stream) { return create_handle(stream); }) {
    library_.need(status_text_, "rocblas_status_to_string");
    library_.need(get_version_, "rocblas_get_version_string");
    library_.need(create_, "rocblas_create_handle");
    library_.need(set_stream_, "rocblas_set_stream");
    library_.need(gemm_, "rocblas_gemm_strided_batched_ex");
  }

  std::string version() const override {
    std::array<char, 256> version = {};
    check(get_version_(version.data(), version.size()), "tell its version");
    return version.data();
  }

  std::vector<Recipe> offer(const Problem& problem, std::string_view /*only*/) override {
    const Node& node = *problem.task.anchor;
    Recipe recipe{.name = "gemm", .operands = {node.inputs[0], node.inputs[1], node.outputs[0]}};
    auto work = [this, shape = *Matrices::of(node), input = node.inputs[0].dtype,
                 output = node.outputs[0].dtype](void* handle, Words words) {
      multiply(handle, shape, input, output, words);
    };
    if (!session_.rehearse(recipe, work)) return {};
    return {recipe};
  }

 private:
  void check(int status, const char* action) const {
    if (status != 0)
      fail(ErrorKind::Device, "rocBLAS could not {}: {}", action, status_text_(status));
  }

  void* create_handle(void* stream) const {
    void* handle = nullptr;
    check(create_(&handle), "start");
    check(set_stream_(handle, stream), "use a stream");
    return handle;
  }

  /// rocBLAS counts by columns, so it is asked for the transposed result: b's transpose times a's.
  void multiply(void* handle, const Matrices& shape, DType input, DType output, Words words) const {
    static constexpr float kFloats[] = {1, 0};
    static constexpr double kDoubles[] = {1, 0};
    auto number = [&](int i) -> const void* {
      return input == DType::Float64 ? static_cast<const void*>(&kDoubles[i]) : &kFloats[i];
    };
    const auto& [batches, m, n, k, a, b] = shape;
    const Type in = type_of(input), out = type_of(output);
    void* result = as_pointer(words[2]);
    check(gemm_(handle, operation_on(b), operation_on(a), n, m, k, number(0),  //
                as_pointer(words[1]), in, b.leading, b.batch_stride,           //
                as_pointer(words[0]), in, a.leading, a.batch_stride, number(1), result, out, n,
                m * n,  //
                result, out, n, m * n, batches, type_of(compute_type(input)), 0, 0, 0),
          "multiply");
  }

  const runtime::Library library_;
  Session session_;

  const char* (*status_text_)(int status) = nullptr;
  int (*get_version_)(char* text, size_t size) = nullptr;
  int (*create_)(void** handle) = nullptr;
  int (*set_stream_)(void* handle, void* stream) = nullptr;
  int (*gemm_)(void* handle, Operation, Operation, int m, int n, int k, const void* alpha,
               const void* a, Type, int a_leading, int64_t a_stride,  //
               const void* b, Type, int b_leading, int64_t b_stride, const void* beta,
               const void* c, Type, int c_leading, int64_t c_stride,  //
               void* d, Type, int d_leading, int64_t d_stride, int batches, Type computed_in,
               int algorithm, int32_t solution, uint32_t flags) = nullptr;
};

}  // namespace

Provider rocblas() {
  return {"rocBLAS", "hip", may_take, [](const runtime::NativeApi& api) {
            return std::unique_ptr<Library>(std::make_unique<Rocblas>(api));
          }};
}

}  // namespace anydnn::libraries::rocm
