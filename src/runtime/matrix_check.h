#pragma once

#include "runtime/gpu.h"

namespace anydnn::runtime {

/// Those of the device's matrix units that multiply correctly: some drivers advertise units that
/// return garbage. Each is tried once per driver version, and a pass is kept in the disk cache.
/// Units with a known layout are the chip's own instructions, and are not tried.
std::vector<MatrixUnit> working_matrix_units(Gpu& gpu);

}  // namespace anydnn::runtime
