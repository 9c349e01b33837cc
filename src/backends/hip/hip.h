#pragma once

#include <vector>

#include "core/settings.h"
#include "runtime/discovery.h"

namespace anydnn::hip {

/// Loads ROCm's HIP runtime and hipRTC. If there is no card to use, one entry says why.
std::vector<runtime::FoundDevice> discover(const Settings& settings);

/// What to do when the runtime lists no card, going by the kernel's device file.
std::string why_no_card(const std::string& kfd = "/dev/kfd");

}  // namespace anydnn::hip
