#pragma once

#include "core/settings.h"
#include "ir/kernel.h"
#include "runtime/device.h"

namespace anydnn::runtime {

/// Cuts what a GPU offers down to what ANYDNN_DISABLE and ANYDNN_LIMITS allow.
void apply_settings(const Settings& settings, DeviceInfo& info, Capabilities& can);

/// The most that the settings allow of Capabilities::subgroup_size.
int widest_subgroup(const Settings& settings);

/// Turns off the features that build on one that is off.
void drop_dependent_features(Capabilities& can);

/// Adds to a usable device's DeviceInfo::reason that a faulty feature has been turned off.
void note_withheld(DeviceInfo& info, std::string_view feature, std::string_view why);

/// All that decides which kernels are chosen. Gpu::identity() ends with a semicolon and this.
std::string fingerprint(const Capabilities& can);
/// The rest of Gpu::identity(), which no setting changes.
std::string_view driver_in(std::string_view identity);

/// Throws if the kernel is past a limit, where a driver's behaviour is undefined.
void check_limits(const ir::Kernel& kernel, const Capabilities& can);

/// Throws ErrorKind::Unsupported if a kernel needs more of `what` than the device has.
void check_limit(int64_t needed, int64_t limit, const char* what);

/// Throws if a transfer would leave its allocation.
void check_range(Address address, uint64_t bytes);

}  // namespace anydnn::runtime
