#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/device.h"

namespace anydnn::runtime {

/// From the slowest to the fastest.
enum class DeviceClass : uint8_t { SoftwareRasteriser, Cpu, OtherGpu, IntegratedGpu, DiscreteGpu };

/// A device that a back end has found and not yet opened.
struct FoundDevice {
  DeviceInfo info;
  DeviceClass device_class = DeviceClass::Cpu;
  double speed = 0;  // a rough figure that orders devices of one class
  std::string uuid;  // the same under every driver that lists this chip; empty if unknown
  std::function<std::unique_ptr<Device>()> open;
  bool last_resort = false;  // ranks under all others of its class, and under its own chip's
  std::string pci;           // from pci_address(), if known. AMD's drivers disagree on UUIDs
};

/// As in "0000:03:00.0".
std::string pci_address(uint32_t domain, uint32_t bus, uint32_t device, uint32_t function);

/// The back end's name in an id such as "vulkan:1".
std::string_view backend_of(std::string_view id);

/// FoundDevice::speed, for a GPU.
double rough_speed(const DeviceInfo& info, const Capabilities& can);

/// Positions of the usable devices, the best first. A chip that several drivers list appears once.
std::vector<int> ranking(std::span<const FoundDevice> devices);

}  // namespace anydnn::runtime
