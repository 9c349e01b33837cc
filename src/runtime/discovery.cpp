#include "runtime/discovery.h"

#include <algorithm>

namespace anydnn::runtime {

std::vector<int> ranking(std::span<const FoundDevice> devices) {
  std::vector<int> usable;
  for (int i = 0; i < std::ssize(devices); ++i) {
    if (devices[i].info.usable) usable.push_back(i);
  }
  std::ranges::stable_sort(usable, std::greater<>(), [&](int i) {
    return std::pair(devices[i].device_class, devices[i].speed);
  });
  std::vector<int> distinct;
  for (int i : usable) {
    auto same_chip = [&](int other) { return devices[other].uuid == devices[i].uuid; };
    if (devices[i].uuid.empty() || std::ranges::none_of(distinct, same_chip)) distinct.push_back(i);
  }
  return distinct;
}

}  // namespace anydnn::runtime
