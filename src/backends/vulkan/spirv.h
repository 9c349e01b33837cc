#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace anydnn::vulkan {

/// Compiles a GLSL compute shader for Vulkan 1.2 (1.3 if it uses NV_cooperative_matrix2, which
/// needs SPIR-V 1.6), or throws the compiler's message. Safe from several threads.
std::vector<uint32_t> to_spirv(const std::string& source);

/// Names the compiler and its version.
std::string spirv_compiler();

}  // namespace anydnn::vulkan
