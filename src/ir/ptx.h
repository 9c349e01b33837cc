// NVIDIA's own instructions, as inline PTX that both CUDA and NVIDIA's OpenCL accept.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/capabilities.h"
#include "ir/kernel.h"

namespace anydnn::ir {

/// Adds what these instructions give a chip. Compute capabilities are times ten: 75 is sm_75.
void add_ptx_capabilities(int compute_capability, Capabilities& can);

/// Defines the functions that spell_ptx() will call for this kernel, each after `qualifiers`.
std::string ptx_functions(const Kernel& kernel, int compute_capability,
                          std::string_view qualifiers);

/// Spells the packing of halves, matrix instructions and asynchronous copies, and gives nothing for
/// other operations.
/// The dialect defines SHARED_ADDRESS(pointer), which gives a uint.
std::string spell_ptx(const Instruction& instruction, std::span<const std::string> args);

}  // namespace anydnn::ir
