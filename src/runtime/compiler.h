#pragma once

#include <mutex>
#include <unordered_map>

#include "runtime/gpu.h"

namespace anydnn::runtime {

/// What every back end does around its driver's compiler: it checks a kernel against the device's
/// limits, compiles in parallel, and caches in memory and on disk.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// As Gpu::compile().
  std::vector<const CompiledKernel*> compile(std::span<const ir::Kernel* const> kernels,
                                             std::string& error);

 protected:
  /// `kind` is a folder of the disk cache. `toolchain` names whatever shapes a binary besides the
  /// source, the chip and the driver.
  Compiler(Gpu& gpu, std::string kind, std::string toolchain = {})
      : gpu_(gpu), kind_(std::move(kind)), toolchain_(std::move(toolchain)) {}

  // These are called from several threads at once, and throw to refuse a kernel.

  virtual std::string print(const ir::Kernel& kernel) const = 0;
  /// Sets `binary` to what the disk cache should keep, if anything.
  virtual std::unique_ptr<CompiledKernel> build(const ir::Kernel& kernel, const std::string& source,
                                                std::string& binary) const = 0;
  /// From what build() gave. If it throws, the kernel is built again.
  virtual std::unique_ptr<CompiledKernel> load(const ir::Kernel& kernel,
                                               const std::string& binary) const = 0;

 private:
  std::unique_ptr<CompiledKernel> load_or_build(const ir::Kernel& kernel) const;

  Gpu& gpu_;
  const std::string kind_, toolchain_;
  std::mutex mutex_;
  std::unordered_map<Digest, std::unique_ptr<CompiledKernel>, Digest::Hash> compiled_;
};

namespace testing {

/// Refuses the next `count` kernels given to any Gpu::compile(), whether they are cached or not.
void fail_next_compiles(int count);

}  // namespace testing
}  // namespace anydnn::runtime
