// One device for CUDA and HIP. Each of them finds its cards, and describes them as chips.
#pragma once

#include "backends/cuda_hip/driver.h"
#include "backends/cuda_hip/rtc.h"
#include "core/settings.h"
#include "ir/kernel.h"
#include "runtime/discovery.h"

namespace anydnn::cuda_hip {

/// A card, as known before it is opened.
struct Chip {
  Driver driver;
  int device = 0;
  int major_version = 0;     // of the driver
  std::string architecture;  // "sm_90", "gfx1030"
  runtime::DeviceClass device_class = runtime::DeviceClass::DiscreteGpu;
  DeviceInfo info;
  Capabilities capabilities;
  std::string uuid, pci;  // as in FoundDevice

  std::function<std::string(const ir::Kernel&)> print;
  std::optional<Rtc> rtc;  // if there is none, info.reason says why
};

/// What holds for the cards of both vendors.
Capabilities common_capabilities(int compute_units, int shared_bytes);

/// The devices of the back end `name`. If `find_chips` throws, one entry, called `driver`, says
/// why.
std::vector<runtime::FoundDevice> list_devices(
    const char* name, const char* driver, const Settings& settings,
    const std::function<std::vector<Chip>()>& find_chips);

std::unique_ptr<runtime::Device> open_device(const Chip& chip);

}  // namespace anydnn::cuda_hip
