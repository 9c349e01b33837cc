#pragma once

#include "backends/cuda/nvrtc.h"
#include "core/capabilities.h"

namespace anydnn::cuda {

/// Compute capabilities are times ten.
Capabilities capabilities_of(int compute_capability, int compute_units, int shared_bytes);

}  // namespace anydnn::cuda
