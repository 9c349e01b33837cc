#pragma once

#include <string>

#include "ir/kernel.h"

namespace anydnn::ir {

/// The floating-point controls that a Vulkan device offers.
struct GlslOptions {
  bool preserve_specials_32 = false;  // shaderSignedZeroInfNanPreserveFloat32
  bool preserve_specials_16 = false;
  bool preserve_specials_64 = false;
  // Kernels that round to float16 ask for nearest-even. These ask for it at other widths too, for
  // devices whose roundingModeIndependence ties them together.
  bool round_to_even_32 = false;
  bool round_to_even_64 = false;
};

/// A compute shader for Vulkan 1.2. Parameter i sits at byte 8 * i of the uniform block at set 0,
/// binding 0, and pointers are buffer device addresses. One 32-bit push constant is added to
/// gl_WorkGroupID.x, so that a launch can be dispatched in pieces.
std::string print_glsl(const Kernel& kernel, const GlslOptions& options);

}  // namespace anydnn::ir
