#include "runtime/discovery.h"

#include <algorithm>

#include "core/fail.h"

namespace anydnn::runtime {
namespace {

/// The partitions of a card share its address, and differ within one back end only by UUID.
bool same_chip(const FoundDevice& a, const FoundDevice& b) {
  if (!a.uuid.empty() && a.uuid == b.uuid) return true;
  return !a.pci.empty() && a.pci == b.pci && backend_of(a.info.id) != backend_of(b.info.id);
}

}  // namespace

std::string pci_address(uint32_t domain, uint32_t bus, uint32_t device, uint32_t function) {
  return text("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function);
}

std::string_view backend_of(std::string_view id) { return id.substr(0, id.find(':')); }

double rough_speed(const DeviceInfo& info, const Capabilities& can) {
  double gibibytes = static_cast<double>(info.memory_bytes) / (1 << 30);
  // Matrix units multiply a card's speed; memory only breaks ties.
  return can.compute_units * (can.matrix_units.empty() ? 1 : 3) + gibibytes / 1024;
}

std::vector<int> ranking(std::span<const FoundDevice> devices) {
  std::vector<int> usable;
  for (int i = 0; i < std::ssize(devices); ++i) {
    if (devices[i].info.usable) usable.push_back(i);
  }
  // Drivers may disagree on a chip's class, so each chip's driver is chosen first.
  std::ranges::stable_sort(usable, std::greater<>(), [&](int i) {
    return std::pair(!devices[i].last_resort, devices[i].speed);
  });
  std::vector<int> distinct;
  for (int i : usable) {
    auto repeats = [&](int other) { return same_chip(devices[i], devices[other]); };
    if (std::ranges::none_of(distinct, repeats)) distinct.push_back(i);
  }
  std::ranges::stable_sort(distinct, std::greater<>(),
                           [&](int i) { return devices[i].device_class; });
  return distinct;
}

}  // namespace anydnn::runtime
