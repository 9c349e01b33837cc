#include "runtime/discovery.h"

#include <algorithm>

namespace anydnn::runtime {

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
    auto same_chip = [&](int other) { return devices[other].uuid == devices[i].uuid; };
    if (devices[i].uuid.empty() || std::ranges::none_of(distinct, same_chip)) distinct.push_back(i);
  }
  std::ranges::stable_sort(distinct, std::greater<>(),
                           [&](int i) { return devices[i].device_class; });
  return distinct;
}

}  // namespace anydnn::runtime
