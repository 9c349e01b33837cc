#include "backends/cuda_hip/chip.h"

#include <algorithm>

#include "core/fail.h"
#include "runtime/limits.h"

namespace anydnn::cuda_hip {
namespace {

/// Kernels count elements in 32 bits, and an element may be one byte.
constexpr uint64_t kLargestAllocation = (uint64_t{4} << 30) - (2 << 20);
/// Puts a card ahead of the same card under another API of the same rank.
constexpr double kPreference = 1.001;

}  // namespace

Capabilities common_capabilities(int compute_units, int shared_bytes) {
  return {.largest_allocation = kLargestAllocation,
          .fp64 = true,
          .shared_bytes = shared_bytes,
          .workgroup_size = 1024,
          .compute_units = compute_units,
          .buffers_per_kernel = 128};
}

std::vector<runtime::FoundDevice> list_devices(
    const char* name, const char* driver, const Settings& settings,
    const std::function<std::vector<Chip>()>& find_chips) {
  std::vector<Chip> chips;
  try {
    chips = find_chips();
  } catch (const Error& error) {
    return {{.info = {.id = text("{}:0", name), .name = driver, .reason = error.what()}}};
  }
  std::vector<runtime::FoundDevice> found;
  for (Chip& chip : chips) {
    Capabilities& can = chip.capabilities;
    can.largest_allocation = std::min(can.largest_allocation, chip.info.memory_bytes);
    runtime::apply_settings(settings, chip.info, can);
    chip.info.id = text("{}:{}", name, found.size());
    chip.info.is_gpu = true;
    chip.info.usable = chip.rtc.has_value();
    if (chip.rtc) chip.info.driver += ", " + chip.rtc->version();
    found.push_back({.info = chip.info,
                     .device_class = chip.device_class,
                     .speed = kPreference * runtime::rough_speed(chip.info, can),
                     .uuid = chip.uuid,
                     .open = [chip] { return open_device(chip); },
                     .pci = chip.pci});
  }
  return found;
}

}  // namespace anydnn::cuda_hip
