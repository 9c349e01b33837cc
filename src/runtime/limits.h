#pragma once

#include "core/settings.h"
#include "ir/kernel.h"
#include "runtime/device.h"

namespace anydnn::runtime {

/// Cuts what a GPU offers down to what ANYDNN_DISABLE and ANYDNN_LIMITS allow.
void apply_settings(const Settings& settings, DeviceInfo& info, Capabilities& can);

/// All that decides which kernels are chosen, as a part of Gpu::identity().
std::string fingerprint(const Capabilities& can);

/// Throws if the kernel is past a limit, where a driver's behaviour is undefined.
void check_limits(const ir::Kernel& kernel, const Capabilities& can);

/// Throws ErrorKind::Unsupported if a kernel needs more of `what` than the device has.
void check_limit(int64_t needed, int64_t limit, const char* what);

/// Throws if a transfer would leave its allocation.
void check_range(Address address, uint64_t bytes);

}  // namespace anydnn::runtime
