// AMD's matrix instructions, WMMA and MFMA, as the built-ins of HIP's compiler.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/capabilities.h"
#include "ir/kernel.h"

namespace anydnn::ir {

/// Adds the matrix units of one of AMD's layouts, and the width of wave that they need.
void add_amdgcn_capabilities(MatrixLayout layout, bool bfloat, Capabilities& can);

/// Defines what spell_amdgcn() will use for this kernel, each function after `qualifiers`.
std::string amdgcn_functions(const Kernel& kernel, MatrixLayout layout,
                             std::string_view qualifiers);

/// Spells LaneMultiplyAdd and the making of a Words8, and gives nothing for other operations.
std::string spell_amdgcn(const Instruction& instruction, std::span<const std::string> args);

}  // namespace anydnn::ir
