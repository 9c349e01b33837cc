// The self-test's kernels.
#pragma once

#include <vector>

#include "core/capabilities.h"
#include "ir/kernel.h"

namespace anydnn::runtime {

/// A kernel for one workgroup and one buffer, and what that holds before and after it.
struct Probe {
  ir::Kernel kernel;
  std::vector<uint32_t> before, after;
};

/// What all kernels need: floats, 64-bit integers, loops, shared memory and barriers.
Probe basic_probe(const Capabilities& can);
/// The width of subgroups, their shuffles and their barrier.
Probe subgroup_probe(const Capabilities& can);
Probe half_probe();
Probe bfloat_probe();
Probe atomic_probe(const Capabilities& can);
Probe double_probe();
Probe matrix_probe(const MatrixUnit& unit, const Capabilities& can);

}  // namespace anydnn::runtime
