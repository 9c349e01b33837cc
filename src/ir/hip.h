#pragma once

#include <string>

#include "core/capabilities.h"
#include "ir/cuda.h"

namespace anydnn::ir {

/// HIP C++ that needs no header, with the entry point and parameters of print_cuda(). It declares
/// its shared memory, so that the compiler can budget registers for the waves that will fit.
std::string print_hip(const Kernel& kernel, MatrixLayout layout);

}  // namespace anydnn::ir
