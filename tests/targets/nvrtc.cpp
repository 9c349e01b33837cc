// NVIDIA's chips under NVRTC.
#include "backends/cuda/nvrtc.h"

#include "backends/cuda/chip.h"
#include "core/fail.h"
#include "ir/cuda.h"
#include "targets/target.h"

namespace anydnn::targets {
namespace {

constexpr int kDriverMajor = 13;

class Nvrtc : public Target {
 public:
  Nvrtc(int compute_capability, int compute_units, int shared_bytes)
      : compute_capability_(compute_capability),
        rtc_(cuda::Nvrtc::find(compute_capability, kDriverMajor)) {
    capabilities = cuda::capabilities_of(compute_capability, compute_units, shared_bytes);
    compiler = rtc_.description();
    batch = 32;
  }

  std::string print(const ir::Kernel& kernel) const override {
    return ir::print_cuda(kernel, compute_capability_);
  }

  std::vector<Compiled> compile(std::span<const Source> sources) const override {
    const std::string cubin = rtc_.compile(in_one_unit(sources, ir::kCudaEntryPoint));
    std::vector<Compiled> results;
    for (const Source& source : sources) {
      ensure(count_in(cubin, text(".text.kernel{}{}", results.size(), '\0')) > 0,
             "the cubin lacks a kernel");
      // There is no disassembler, but inline PTX is assembled as it stands.
      results.push_back({{.matrix_instructions = count_in(source.text, "mma.sync.aligned")}});
    }
    return results;
  }

 private:
  const int compute_capability_;
  const cuda::Nvrtc rtc_;
};

}  // namespace

/// The T4 and the H100.
std::unique_ptr<Target> make_nvrtc(const std::string& chip) {
  return chip == "sm_75" ? std::make_unique<Nvrtc>(75, 40, 64 << 10)
                         : std::make_unique<Nvrtc>(90, 132, 227 << 10);
}

}  // namespace anydnn::targets
