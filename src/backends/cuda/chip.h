#pragma once

#include <optional>

#include "backends/cuda/driver.h"
#include "backends/cuda/nvrtc.h"
#include "core/settings.h"
#include "runtime/discovery.h"

namespace anydnn::cuda {

/// A card, as known before it is opened.
struct Chip {
  Driver driver;
  int device = 0;
  int compute_capability = 0;  // times ten
  std::optional<Nvrtc> nvrtc;  // if it is usable
  runtime::DeviceClass device_class = runtime::DeviceClass::DiscreteGpu;
  DeviceInfo info;
  Capabilities capabilities;
  std::string uuid, identity;
};

Chip inspect(const Driver& driver, int ordinal, const Settings& settings);

Capabilities capabilities_of(int compute_capability, int compute_units, int shared_bytes);

}  // namespace anydnn::cuda
