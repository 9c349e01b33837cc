#include "backends/vulkan/context.h"

#include "runtime/llvm_clash.h"

namespace anydnn::vulkan {

Context::Context(const Chip& chip)
    : chip(chip), device(create_device(chip)), vk(load_calls(device)) {
  runtime::refuse_clashing_llvm(reinterpret_cast<const void*>(vk.CreateComputePipelines));
  VkDescriptorSetLayoutBinding table{.descriptorType = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC,
                                     .descriptorCount = 1,
                                     .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
  VkDescriptorSetLayoutCreateInfo set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                      .bindingCount = 1,
                                      .pBindings = &table};
  check(vk.CreateDescriptorSetLayout(device, &set, nullptr, &table_layout),
        "vkCreateDescriptorSetLayout");

  VkPushConstantRange first_group{.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
                                  .size = sizeof(uint32_t)};
  VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                    .setLayoutCount = 1,
                                    .pSetLayouts = &table_layout,
                                    .pushConstantRangeCount = 1,
                                    .pPushConstantRanges = &first_group};
  check(vk.CreatePipelineLayout(device, &layout, nullptr, &pipeline_layout),
        "vkCreatePipelineLayout");
}

}  // namespace anydnn::vulkan
