#pragma once

#include <string>

#include "ir/kernel.h"

namespace anydnn::ir {

inline constexpr const char* kCudaEntryPoint = "run";

/// From this compute capability on, a kernel may be started before those that it depends on have
/// finished: it waits for them by itself.
inline constexpr int kFirstWithEarlyStart = 90;

/// CUDA C++ that needs no header. After the kernel's own parameters comes a 32-bit one that is
/// added to the block index, so that a launch can go in pieces. All shared memory is dynamic.
std::string print_cuda(const Kernel& kernel, int compute_capability);

// HIP spells these alike.
const char* cuda_type_name(Type type);
/// The entry point's name and parameters.
std::string cuda_signature(const Kernel& kernel);

}  // namespace anydnn::ir
