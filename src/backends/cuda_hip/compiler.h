#pragma once

#include "backends/cuda_hip/context.h"
#include "runtime/compiler.h"

namespace anydnn::cuda_hip {

struct LoadedKernel : runtime::CompiledKernel {
  Function function = nullptr;
  unsigned threads = 0, shared_bytes = 0;  // to be given at each launch
};

class Compiler : public runtime::Compiler {
 public:
  Compiler(runtime::Gpu& gpu, const Context& context)
      : runtime::Compiler(gpu, context.driver.name, context.chip.rtc->description()),
        context_(context) {}

 private:
  std::string print(const ir::Kernel& kernel) const override;
  std::unique_ptr<runtime::CompiledKernel> build(const ir::Kernel& kernel,
                                                 const std::string& source,
                                                 std::string& binary) const override;
  std::unique_ptr<runtime::CompiledKernel> load(const ir::Kernel& kernel,
                                                const std::string& binary) const override;

  const Context& context_;
};

}  // namespace anydnn::cuda_hip
