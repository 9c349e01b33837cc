#pragma once

#include <mutex>
#include <unordered_map>

#include "backends/vulkan/context.h"
#include "runtime/gpu.h"

namespace anydnn::vulkan {

struct Pipeline : runtime::CompiledKernel {
  VkPipeline handle = VK_NULL_HANDLE;
  size_t parameters = 0;
};

/// Turns kernels into pipelines, through GLSL and SPIR-V, and caches them in memory and on disk.
class Compiler {
 public:
  Compiler(const Context& context, runtime::Totals& totals) : context_(context), totals_(totals) {}

  /// As Gpu::compile().
  std::vector<const runtime::CompiledKernel*> compile(std::span<const ir::Kernel* const> kernels,
                                                      std::string& error);

 private:
  VkPipeline build(const ir::Kernel& kernel) const;

  const Context& context_;
  runtime::Totals& totals_;
  std::mutex mutex_;
  std::unordered_map<Digest, Pipeline, Digest::Hash> pipelines_;
};

}  // namespace anydnn::vulkan
