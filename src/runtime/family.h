#pragma once

#include <string_view>

#include "core/capabilities.h"

namespace anydnn::runtime {

// Vendors' numbers on the PCI bus, as Vulkan and most OpenCL drivers report them.
inline constexpr uint32_t kAmd = 0x1002, kApple = 0x106B, kIntel = 0x8086, kNvidia = 0x10DE;

/// From a name of LLVM's, such as "gfx1030" or "gfx90a:xnack-".
ChipFamily amd_family(std::string_view architecture);

/// From a GPU's vendor and the name that its driver gives it. Other if they do not tell.
ChipFamily family_of(uint32_t vendor, std::string_view name);

std::string_view name_of(ChipFamily family);

}  // namespace anydnn::runtime
