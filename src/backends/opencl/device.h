#pragma once

#include "backends/opencl/chip.h"

namespace anydnn::opencl {

std::unique_ptr<runtime::Device> open(const Chip& chip);

}  // namespace anydnn::opencl
