#pragma once

#include <vector>

#include "core/settings.h"
#include "runtime/discovery.h"

namespace anydnn::opencl {

/// Every OpenCL device of every platform, in the loader's order. A missing loader, or a platform
/// with no device, gives an unusable entry that says why. A device that is opened must never be
/// destroyed.
std::vector<runtime::FoundDevice> discover(const Settings& settings);

}  // namespace anydnn::opencl
