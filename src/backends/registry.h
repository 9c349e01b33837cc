#pragma once

#include <string_view>
#include <vector>

#include "runtime/device.h"

namespace anydnn::backends {

std::vector<DeviceInfo> list_devices();

/// Opens a device on first use; it is never closed. Throws, naming the devices there are, if the
/// name is wrong or the device is not usable. It loads no other back end's drivers, unless it
/// fails.
runtime::Device& open_device(std::string_view name);

runtime::Device& default_device();

}  // namespace anydnn::backends
