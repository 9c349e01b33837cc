#pragma once

#include "backends/opencl/chip.h"
#include "runtime/compiler.h"

namespace anydnn::opencl {

struct Program : runtime::CompiledKernel {
  Program(Owned<cl_kernel> entry_point, const ir::Kernel& kernel)
      : handle(std::move(entry_point)), threads(kernel.threads), arguments(kernel) {}

  const Owned<cl_kernel> handle;
  const size_t threads;
  const ir::OpenclArguments arguments;
  /// The serial numbers of the buffers that `handle` holds as arguments now.
  mutable std::vector<uint64_t> bound = std::vector<uint64_t>(arguments.buffers, UINT64_MAX);
};

/// Has the driver compile kernels from OpenCL C.
class Compiler : public runtime::Compiler {
 public:
  Compiler(runtime::Gpu& gpu, const Chip& chip, cl_context context);

 private:
  std::string print(const ir::Kernel& kernel) const override;
  std::unique_ptr<runtime::CompiledKernel> build(const ir::Kernel& kernel,
                                                 const std::string& source,
                                                 std::string& binary) const override;
  std::unique_ptr<runtime::CompiledKernel> load(const ir::Kernel& kernel,
                                                const std::string& binary) const override;
  std::unique_ptr<Program> finish(cl_program program, const ir::Kernel& kernel) const;
  /// Holds other builds off, where the driver needs that.
  std::unique_lock<std::mutex> take_turn() const;

  const Chip& chip_;
  cl_context context_;
  mutable std::mutex turn_;
};

}  // namespace anydnn::opencl
