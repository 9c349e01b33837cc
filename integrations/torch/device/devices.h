// PyTorch's device indices: 0 is the library's default device, and the other usable ones follow.
#pragma once

#include <c10/core/Device.h>

#include "anydnn/anydnn.h"

namespace anydnn_torch {

inline constexpr c10::DeviceType kAnydnn = c10::DeviceType::PrivateUse1;

/// Asks the drivers, but opens no device.
int device_count();
/// Opens it at the first call. A negative index means the current device.
anydnn_device* open_device(c10::DeviceIndex index);
bool is_any_device_open();
/// This thread's.
c10::DeviceIndex& current_device();
inline c10::DeviceIndex or_current(c10::DeviceIndex index) {
  return index < 0 ? current_device() : index;
}

/// True after a fork() of a process that had opened a device. Drivers do not survive that.
bool is_forked_child();
void refuse_forked_child();

}  // namespace anydnn_torch
