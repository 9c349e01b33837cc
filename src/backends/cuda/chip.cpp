#include "backends/cuda/chip.h"

#include <algorithm>

#include "core/fail.h"
#include "ir/ptx.h"
#include "runtime/limits.h"

namespace anydnn::cuda {
namespace {

/// Kernels count elements in 32 bits, and an element may be one byte.
constexpr uint64_t kLargestAllocation = (uint64_t{4} << 30) - (2 << 20);

}  // namespace

Capabilities capabilities_of(int compute_capability, int compute_units, int shared_bytes) {
  Capabilities can{.largest_allocation = kLargestAllocation,
                   .fp64 = true,
                   .shared_bytes = shared_bytes,
                   .workgroup_size = 1024,
                   .subgroup_size = 32,
                   .compute_units = compute_units,
                   .buffers_per_kernel = 128,
                   .float_atomics = true};
  ir::add_ptx_capabilities(compute_capability, can);
  return can;
}

Chip inspect(const Driver& driver, int ordinal, const Settings& settings) {
  constexpr const char* kAction = "ask about a card";
  Chip chip{driver};
  driver.check(driver.device(&chip.device, ordinal), kAction);
  auto attribute = [&](Attribute which) {
    int value = 0;
    driver.check(driver.device_attribute(&value, which, chip.device), kAction);
    return value;
  };
  std::array<char, 256> name = {};
  std::array<char, 16> uuid = {};
  size_t bytes = 0;
  driver.check(driver.device_name(name.data(), name.size() - 1, chip.device), kAction);
  driver.check(driver.device_uuid(&uuid, chip.device), kAction);
  driver.check(driver.device_memory(&bytes, chip.device), kAction);

  const int major = driver.version / 1000;
  chip.info = {.name = name.data(),
               .driver = text("CUDA {}.{}", major, driver.version % 1000 / 10),
               .is_gpu = true,
               .memory_bytes = bytes};
  chip.uuid.assign(uuid.begin(), uuid.end());
  if (attribute(Attribute::Integrated)) chip.device_class = runtime::DeviceClass::IntegratedGpu;
  chip.compute_capability =
      10 * attribute(Attribute::MajorCapability) + attribute(Attribute::MinorCapability);
  Capabilities& can = chip.capabilities;
  can = capabilities_of(chip.compute_capability, attribute(Attribute::ComputeUnits),
                        attribute(Attribute::MostSharedBytes));
  can.largest_allocation = std::min<uint64_t>(can.largest_allocation, bytes);
  runtime::apply_settings(settings, chip.info, can);

  try {
    chip.nvrtc = Nvrtc::find(chip.compute_capability, major);
  } catch (const Error& error) {
    chip.info.reason = error.what();
    return chip;
  }
  chip.info.usable = true;
  chip.info.driver += ", " + chip.nvrtc->version();
  chip.identity = text("{} sm_{} {}; {}", chip.info.name, chip.compute_capability, chip.info.driver,
                       runtime::fingerprint(can));
  return chip;
}

}  // namespace anydnn::cuda
