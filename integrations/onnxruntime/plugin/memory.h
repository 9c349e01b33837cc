// The runtime's tensors on the device. The runtime thinks in addresses and the library in tensors,
// so an allocation is only a range of placeholder addresses. Writing to one puts a tensor there,
// and never changes a tensor, so nothing is copied on the device.
#pragma once

#include <mutex>

#include "plugin/runtime.h"

namespace anydnn_ort {

/// With the device type "gpu", this names the provider's memory. It is no PCI vendor's number.
inline constexpr uint32_t kVendorId = 0x616E79;

const OrtMemoryInfo* device_memory();

/// With no device, what is uploaded goes to the device of the latest session, else the default.
OrtAllocator* create_allocator(anydnn_device* device);
void release_allocator(OrtAllocator* allocator);

OrtDataTransferImpl* data_transfer();

/// The contents of a value, wherever it lies, as a tensor on `device`.
Handle load(const OrtValue* value, anydnn_device* device);
void store(OrtValue* value, const Handle& tensor);

/// A device raises an error at its next wait, whichever thread that is on. So one run at a time
/// may start work or wait for it.
std::unique_lock<std::recursive_mutex> take_turn(anydnn_device* device);

}  // namespace anydnn_ort
