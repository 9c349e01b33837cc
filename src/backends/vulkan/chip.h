#pragma once

#include "backends/vulkan/api.h"
#include "core/settings.h"
#include "ir/glsl.h"
#include "runtime/discovery.h"

namespace anydnn::vulkan {

/// What a physical device offers, in this library's terms.
struct Chip {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  DeviceInfo info;
  runtime::DeviceClass device_class = runtime::DeviceClass::OtherGpu;
  std::string uuid, pci;
  // The rest is set only if `info.usable`.
  Capabilities capabilities;
  std::string identity;
  ir::GlslOptions glsl;
  VkPhysicalDeviceLimits limits{};
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t queue_family = 0;
  uint32_t timestamp_bits = 0;
  bool reports_budget = false;
  bool maps_tables = false;          // the host may write arguments into the card's own memory
  bool maps_small_tensors = false;   // it reaches all of that memory, and may write those too
  bool pins_subgroups = false;       // otherwise their width is fixed, or kernels use none
  bool reports_executables = false;  // set by tools that read pipelines' machine code
};

Chip inspect(VkPhysicalDevice handle, const Settings& settings);

/// A logical device with one queue, and every feature that kernels may use.
VkDevice create_device(const Chip& chip);

}  // namespace anydnn::vulkan
