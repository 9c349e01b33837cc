#pragma once

#include "backends/vulkan/context.h"
#include "runtime/compiler.h"

namespace anydnn::vulkan {

struct Pipeline : runtime::CompiledKernel {
  VkPipeline handle = VK_NULL_HANDLE;
};

/// Turns kernels into pipelines, through GLSL and SPIR-V.
class Compiler : public runtime::Compiler {
 public:
  Compiler(runtime::Gpu& gpu, const Context& context);

 private:
  std::string print(const ir::Kernel& kernel) const override;
  std::unique_ptr<runtime::CompiledKernel> build(const ir::Kernel& kernel,
                                                 const std::string& source,
                                                 std::string& binary) const override;
  std::unique_ptr<runtime::CompiledKernel> load(const ir::Kernel& kernel,
                                                const std::string& binary) const override;

  const Context& context_;
};

}  // namespace anydnn::vulkan
