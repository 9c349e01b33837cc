#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace anydnn::vulkan {

/// Compiles a GLSL compute shader for Vulkan 1.2, or throws the compiler's message. Safe from
/// several threads.
std::vector<uint32_t> to_spirv(const std::string& source);

/// Names the compiler and its version.
std::string spirv_compiler();

}  // namespace anydnn::vulkan
