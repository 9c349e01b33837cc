// Intel's matrix instruction, as the built-ins of cl_intel_subgroup_matrix_multiply_accumulate.
#pragma once

#include <span>
#include <string>

#include "core/capabilities.h"
#include "ir/kernel.h"

namespace anydnn::ir {

/// Adds the matrix units, which work only in the device's narrowest subgroups: 8 or 16.
void add_dpas_capabilities(int narrowest_subgroup, Capabilities& can);

/// Spells LaneMultiplyAdd.
std::string spell_dpas(const Kernel& kernel, std::span<const std::string> args);

}  // namespace anydnn::ir
