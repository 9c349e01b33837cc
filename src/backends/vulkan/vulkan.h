#pragma once

#include <vector>

#include "core/settings.h"
#include "runtime/discovery.h"

namespace anydnn::vulkan {

/// Every Vulkan device, in the loader's order. A missing loader or a broken driver gives an
/// unusable entry that says why. A device that is opened must never be destroyed.
std::vector<runtime::FoundDevice> discover(const Settings& settings);

/// Switches for the test suites. Each applies to all Vulkan devices.
namespace testing {

/// Refuses the next `count` kernels given to Gpu::compile(), whether they are cached or not.
void fail_next_compiles(int count);

/// Has later recordings take the device to run this many operations a second; 0 ends it.
void set_flop_rate(double flops_per_second);

}  // namespace testing
}  // namespace anydnn::vulkan
