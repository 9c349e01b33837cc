#pragma once

#include <vector>

#include "core/settings.h"
#include "runtime/discovery.h"

namespace anydnn::cuda {

/// Loads NVIDIA's driver and NVRTC. If there is no card to use, one entry says why.
std::vector<runtime::FoundDevice> discover(const Settings& settings);

}  // namespace anydnn::cuda
