// Compiles kernels for NVIDIA's chips with NVRTC, which needs no card. Nothing is run.
#include <gtest/gtest.h>

#include <algorithm>

#include "anydnn/anydnn.hpp"
#include "backends/cuda/chip.h"
#include "ir/cuda.h"
#include "kernels/tile/register_layout.h"
#include "runtime/compiler.h"
#include "runtime/support.h"

namespace anydnn {
namespace {

constexpr int kDriverMajor = 13;

struct Target {
  int compute_capability, compute_units, shared_bytes;
};

/// A device that compiles its kernels, and then does nothing.
class CompileOnly : public runtime::Gpu, runtime::Compiler {
 public:
  explicit CompileOnly(Target target)
      : Compiler(*this, "targets"),
        target_(target),
        nvrtc_(cuda::Nvrtc::find(target.compute_capability, kDriverMajor)) {
    info_ = {.id = "sm_" + std::to_string(target.compute_capability), .memory_bytes = 1 << 30};
    capabilities_ =
        cuda::capabilities_of(target.compute_capability, target.compute_units, target.shared_bytes);
  }

  const std::string& identity() const override { return info_.id; }
  std::unique_ptr<runtime::Memory> allocate(uint64_t bytes) override {
    auto memory = std::make_unique<runtime::Memory>();
    memory->size = bytes;
    return memory;
  }
  void upload(runtime::Address, std::span<const std::byte>) override {}
  void download(runtime::Address, std::span<std::byte> target) override {
    std::ranges::fill(target, std::byte{0});
  }
  void wait() override {}
  std::unique_ptr<runtime::Recording> record(std::vector<runtime::Dispatch>) override {
    return std::make_unique<runtime::Recording>();
  }
  void submit(runtime::Recording&, const runtime::Bindings&) override {}
  double time(runtime::Recording&, const runtime::Bindings&) override { return 1; }

  std::vector<const runtime::CompiledKernel*> compile(std::span<const ir::Kernel* const> kernels,
                                                      std::string& error) override {
    for (const ir::Kernel* kernel : kernels) sources += print(*kernel);
    auto compiled = Compiler::compile(kernels, error);
    EXPECT_EQ(error, "");  // the engine would quietly move on to another candidate
    return compiled;
  }

  std::string sources;

 private:
  std::string print(const ir::Kernel& kernel) const override {
    return ir::print_cuda(kernel, target_.compute_capability);
  }
  std::unique_ptr<runtime::CompiledKernel> build(const ir::Kernel& kernel,
                                                 const std::string& source,
                                                 std::string& /*binary*/) const override {
    return load(kernel, nvrtc_.compile(source));
  }
  std::unique_ptr<runtime::CompiledKernel> load(const ir::Kernel& /*kernel*/,
                                                const std::string& binary) const override {
    EXPECT_TRUE(binary.starts_with("\177ELF"));
    return std::make_unique<runtime::CompiledKernel>();
  }

  const Target target_;
  const cuda::Nvrtc nvrtc_;
};

class Nvidia : public ::testing::TestWithParam<Target> {
 protected:
  Tensor input(const Dims& shape, DType type) {
    Tensor x = empty(shape, type, device);
    return is_floating(type) ? x.set_requires_grad() : x;
  }

  /// Compiles what computes `result`, and its gradients for `leaves`.
  void compile(const Tensor& result, const std::vector<Tensor>& leaves = {}) {
    std::vector<Tensor> kept;
    if (!leaves.empty()) kept = gradients({result}, leaves, {empty_like(result)});
    const uint64_t before = device.counters().kernels_compiled;
    gpu.sources.clear();
    device.synchronize();
    EXPECT_GT(device.counters().kernels_compiled, before);
  }

  bool used(const char* code) const { return gpu.sources.find(code) != std::string::npos; }
  bool is_turing() const { return GetParam().compute_capability == 75; }
  const char* mma() const {
    return is_turing() ? "mma.sync.aligned.m16n8k8" : "mma.sync.aligned.m16n8k16";
  }

  CompileOnly& gpu = *new CompileOnly(GetParam());  // devices last as long as the process
  const Device device{gpu};
};

INSTANTIATE_TEST_SUITE_P(Chips, Nvidia,
                         ::testing::Values(Target{75, 40, 64 << 10}, Target{90, 132, 227 << 10}),
                         [](const auto& info) {
                           return "sm_" + std::to_string(info.param.compute_capability);
                         });

TEST_P(Nvidia, Products) {
  for (DType type : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
    compile(gelu(matmul(input({1024, 512}, type), input({512, 768}, type))));
    EXPECT_EQ(used(mma()), type == DType::Float16 || (type == DType::BFloat16 && !is_turing()))
        << name_of(type);
  }
}

TEST_P(Nvidia, Convolutions) {
  const Tensor x = input({8, 64, 28, 28}, DType::Float16);
  const Tensor dense = input({64, 64, 3, 3}, DType::Float16);
  compile(conv(x, dense, {}, {.padding = {1}}), {x, dense});
  EXPECT_TRUE(used(mma()));
  compile(max_pool(conv(x, input({64, 1, 3, 3}, DType::Float16), {}, {.groups = 64})));
}

TEST_P(Nvidia, Attention) {
  const Tensor x = input({2, 4, 256, 64}, is_turing() ? DType::Float16 : DType::BFloat16);
  compile(attention(x, x, x, {.causal = true}), {x});
  EXPECT_TRUE(used(mma()) && used("__shfl_xor_sync"));
}

TEST_P(Nvidia, ReductionsAndIndexing) {
  const Tensor x = input({512, 1000}, DType::Float32);
  const Tensor index = input({512}, DType::Int64);
  compile(cross_entropy(layer_norm(x, {1000}), index), {x});
  compile(embedding(index, x), {x});
  compile(index_add(input({64}, DType::Int64), 0, index, index));
  compile(sort(cumsum(x, 1)).indices);
  compile(argmax(input({100000}, DType::Float64)));
}

TEST_P(Nvidia, Maths) {
  for (DType type : {DType::Float32, DType::Float64}) {
    const Tensor x = randn({1001}, type, device);
    compile(pow(erf(x), sin(x)) / sqrt(round(x)) + rsqrt(maximum(floor(x), ceil(x))));
  }
  for (DType type : {DType::Int8, DType::Int64}) {
    const Tensor x = input({1001}, type);
    compile(where(lt(x, 3), remainder(x, abs(x)), shift_left(minimum(-x, x * x), x)));
  }
}

TEST(Nvrtc, SaysWhatIsWrong) {
  EXPECT_TRUE(raises(ErrorKind::Device, "does not know this chip (sm_990)",
                     [] { cuda::Nvrtc::find(990, kDriverMajor); }));
  EXPECT_TRUE(raises(ErrorKind::Device, "was not found", [] { cuda::Nvrtc::find(90, 10); }));
  EXPECT_TRUE(raises(ErrorKind::Device, "\"nonsense\" is undefined",
                     [] { cuda::Nvrtc::find(90, kDriverMajor).compile("int x = nonsense;"); }));
}

// The formulas of "Matrix Fragments for mma.m16n8k16 with floating point type" in the PTX manual.
TEST(NvidiaLayout, AgreesWithTheManual) {
  using kernels::Place;
  const kernels::RegisterLayout& layout = kernels::register_layout(MatrixLayout::NvidiaMma);
  ASSERT_EQ(layout.instructions, 2);
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane >> 2, pair = lane % 4 * 2;
    for (int i = 0; i < 8; ++i) {
      const bool upper_row = i < 2 || (i >= 4 && i < 6);
      EXPECT_EQ(layout.left.place(lane, i),
                (Place{upper_row ? group : group + 8, pair + (i & 1) + (i < 4 ? 0 : 8)}));
    }
    for (int instruction = 0; instruction < 2; ++instruction) {
      for (int i = 0; i < 4; ++i) {
        EXPECT_EQ(layout.right.place(lane, 4 * instruction + i),
                  (Place{8 * instruction + group, pair + (i & 1) + (i < 2 ? 0 : 8)}));
        EXPECT_EQ(layout.result.place(lane, 4 * instruction + i),
                  (Place{i < 2 ? group : group + 8, 8 * instruction + pair + (i & 1)}));
      }
    }
  }
}

}  // namespace
}  // namespace anydnn
