#pragma once

#include <vector>

#include "core/settings.h"
#include "runtime/discovery.h"

namespace anydnn::vulkan {

/// Every Vulkan device, in the loader's order. A missing loader or a broken driver gives an
/// unusable entry that says why. A device that is opened must never be destroyed.
std::vector<runtime::FoundDevice> discover(const Settings& settings);

}  // namespace anydnn::vulkan
