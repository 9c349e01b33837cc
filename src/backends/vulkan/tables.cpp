#include "backends/vulkan/tables.h"

#include <algorithm>
#include <bit>

namespace anydnn::vulkan {
namespace {

constexpr uint64_t kPageBytes = 2 << 20;

}  // namespace

Table Tables::take(uint64_t bytes) {
  // The descriptor's window, placed on the last launch, must not reach into another table.
  uint64_t capacity = std::bit_ceil(bytes + kArgumentBytes);
  std::vector<Table>& spare = spare_[capacity];
  if (spare.empty()) add_page(capacity);
  Table table = spare.back();
  spare.pop_back();
  return table;
}

void Tables::add_page(uint64_t capacity) {
  uint64_t bytes = std::max(capacity, kPageBytes);
  std::unique_ptr<Buffer> buffer = make_buffer(context_, Purpose::Table, bytes);
  std::unique_ptr<Buffer> staging =
      buffer->host ? nullptr : make_buffer(context_, Purpose::Upload, bytes);
  Table table{buffer.get(), staging.get(), describe(*buffer), 0, capacity};
  buffers_.push_back(std::move(buffer));
  if (staging) buffers_.push_back(std::move(staging));
  for (; table.offset < bytes; table.offset += capacity) give_back(table);
}

VkDescriptorSet Tables::describe(const Buffer& buffer) const {
  const DeviceCalls& vk = context_.vk;
  VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1};
  VkDescriptorPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                  .maxSets = 1,
                                  .poolSizeCount = 1,
                                  .pPoolSizes = &size};
  VkDescriptorSetAllocateInfo set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                  .descriptorSetCount = 1,
                                  .pSetLayouts = &context_.table_layout};
  check(vk.CreateDescriptorPool(context_.device, &pool, nullptr, &set.descriptorPool),
        "vkCreateDescriptorPool");

  VkDescriptorBufferInfo window{.buffer = buffer.handle, .range = kArgumentBytes};
  VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                             .descriptorCount = 1,
                             .descriptorType = size.type,
                             .pBufferInfo = &window};
  check(vk.AllocateDescriptorSets(context_.device, &set, &write.dstSet),
        "vkAllocateDescriptorSets");
  vk.UpdateDescriptorSets(context_.device, 1, &write, 0, nullptr);
  return write.dstSet;
}

}  // namespace anydnn::vulkan
