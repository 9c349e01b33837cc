#pragma once

#include <atomic>

#include "backends/vulkan/chip.h"

namespace anydnn::vulkan {

/// The most bytes of arguments that a kernel can read.
inline constexpr uint32_t kArgumentBytes = 8192;

/// A logical device, and the interface that all kernels share (see ir/glsl.h).
struct Context {
  explicit Context(const Chip& chip);

  const Chip chip;
  VkDevice device;
  DeviceCalls vk;
  VkDescriptorSetLayout table_layout = VK_NULL_HANDLE;
  VkPipelineLayout pipeline_layout = VK_NULL_HANDLE;
  mutable std::atomic<uint64_t> heap_usage[VK_MAX_MEMORY_HEAPS] = {};  // by our buffers
};

}  // namespace anydnn::vulkan
