#pragma once

#include "backends/cuda_hip/driver.h"
#include "runtime/library.h"

namespace anydnn::hip {

struct Version {
  int major = 0, minor = 0, patch = 0;

  auto operator<=>(const Version&) const = default;
};

/// The entry points of a HIP runtime.
cuda_hip::Driver driver_in(const runtime::Library& library, Version version);

}  // namespace anydnn::hip
