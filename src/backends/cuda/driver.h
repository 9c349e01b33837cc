#pragma once

#include "backends/cuda_hip/driver.h"
#include "runtime/library.h"

namespace anydnn::cuda {

/// The entry points of NVIDIA's driver.
cuda_hip::Driver driver_in(const runtime::Library& library);

}  // namespace anydnn::cuda
