#include "backends/vulkan/buffer.h"

#include <algorithm>

#include "core/fail.h"

namespace anydnn::vulkan {
namespace {

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kMapped =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags kCached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

/// Left to the driver, for pipelines and command buffers.
constexpr uint64_t kHeadroom = 64 << 20;

struct Preference {
  VkMemoryPropertyFlags wanted;
  VkMemoryPropertyFlags unwanted = 0;
};

// A discrete GPU's tensors never spill into host memory, where kernels would crawl.
std::vector<Preference> preferences(Purpose purpose, bool unified, bool mapped) {
  if (purpose == Purpose::Upload || (purpose == Purpose::Table && unified))
    return {{kMapped, kLocal}, {kMapped}};
  if (purpose == Purpose::Download) return {{kMapped | kCached}, {kMapped}};
  if (unified) return {{kLocal | kMapped | kCached}, {kLocal | kMapped}, {kLocal}, {kMapped}};
  if (purpose == Purpose::Table || mapped) return {{kLocal | kMapped}, {kLocal}};
  return {{kLocal, kMapped}, {kLocal}};
}

bool is_mapped(Purpose purpose, const Chip& chip, uint64_t bytes) {
  if (purpose == Purpose::Tensors)
    return chip.capabilities.unified_memory ||
           (chip.maps_small_tensors && bytes <= runtime::kSmallChunk);
  return purpose != Purpose::Table || chip.maps_tables;
}

bool has_address(Purpose purpose) {
  return purpose == Purpose::Tensors || purpose == Purpose::Download;
}

/// The memory types to try: the best one of each heap, in order.
std::vector<uint32_t> memory_types(const Chip& chip, Purpose purpose, uint64_t bytes,
                                   uint32_t allowed) {
  std::vector<uint32_t> types;
  uint32_t heaps_seen = 0;
  for (auto [wanted, unwanted] :
       preferences(purpose, chip.capabilities.unified_memory, is_mapped(purpose, chip, bytes))) {
    unwanted |= ~(kLocal | kMapped | kCached);  // protected, lazy and other special kinds
    for (uint32_t type = 0; type < chip.memory.memoryTypeCount; ++type) {
      auto [flags, heap] = chip.memory.memoryTypes[type];
      bool fits = (allowed >> type & 1) && (flags & wanted) == wanted && !(flags & unwanted);
      if (!fits || (heaps_seen >> heap & 1)) continue;
      heaps_seen |= 1u << heap;
      types.push_back(type);
    }
  }
  return types;
}

bool within_budget(const Context& context, uint32_t heap, uint64_t bytes) {
  uint64_t usage = context.heap_usage[heap];
  uint64_t budget = context.chip.memory.memoryHeaps[heap].size / 10 * 9;
  if (context.chip.reports_budget) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT now{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 query{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                            &now};
    instance().GetPhysicalDeviceMemoryProperties2(context.chip.handle, &query);
    usage = std::max(usage, now.heapUsage[heap]);
    budget = now.heapBudget[heap];
  }
  return usage + bytes + kHeadroom <= budget;
}

}  // namespace

Buffer::~Buffer() {
  context_.vk.DestroyBuffer(context_.device, handle, nullptr);
  context_.vk.FreeMemory(context_.device, memory_, nullptr);
  if (memory_) context_.heap_usage[heap_] -= size;
}

bool Buffer::allocate(Purpose purpose, uint64_t bytes) {
  const DeviceCalls& vk = context_.vk;
  size = bytes;
  VkBufferCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = bytes,
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  info.usage |= has_address(purpose)
                    ? VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
                    : VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT;
  VkBuffer created = VK_NULL_HANDLE;
  if (vk.CreateBuffer(context_.device, &info, nullptr, &created) != VK_SUCCESS) return false;
  handle = created;

  VkMemoryRequirements needs{};
  vk.GetBufferMemoryRequirements(context_.device, handle, &needs);
  return std::ranges::any_of(
      memory_types(context_.chip, purpose, bytes, needs.memoryTypeBits),
      [&](uint32_t type) { return try_memory_type(type, purpose, needs.size); });
}

bool Buffer::try_memory_type(uint32_t type, Purpose purpose, uint64_t bytes) {
  const DeviceCalls& vk = context_.vk;
  auto [flags, heap] = context_.chip.memory.memoryTypes[type];
  if (purpose == Purpose::Tensors && !within_budget(context_, heap, bytes)) return false;

  VkMemoryAllocateFlagsInfo addressable{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkMemoryAllocateInfo info{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                            .pNext = has_address(purpose) ? &addressable : nullptr,
                            .allocationSize = bytes,
                            .memoryTypeIndex = type};
  VkDeviceMemory allocated = VK_NULL_HANDLE;
  VkResult result = vk.AllocateMemory(context_.device, &info, nullptr, &allocated);
  if (result == VK_ERROR_DEVICE_LOST) check(result, "vkAllocateMemory");
  if (result != VK_SUCCESS) return false;
  memory_ = allocated;
  heap_ = heap;
  context_.heap_usage[heap] += size;
  check(vk.BindBufferMemory(context_.device, handle, memory_, 0), "vkBindBufferMemory");

  if ((flags & kMapped) == kMapped && is_mapped(purpose, context_.chip, size)) {
    void* mapped = nullptr;
    check(vk.MapMemory(context_.device, memory_, 0, VK_WHOLE_SIZE, 0, &mapped), "vkMapMemory");
    host = static_cast<std::byte*>(mapped);
    host_cached = flags & kCached;
  }
  if (has_address(purpose)) {
    VkBufferDeviceAddressInfo query{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                    .buffer = handle};
    address = vk.GetBufferDeviceAddress(context_.device, &query);
  }
  return true;
}

std::unique_ptr<Buffer> make_buffer(const Context& context, Purpose purpose, uint64_t bytes) {
  auto buffer = std::make_unique<Buffer>(context);
  if (!buffer->allocate(purpose, bytes)) {
    fail(ErrorKind::OutOfMemory,
         "out of memory on {}: cannot allocate {} for transfers and arguments",
         context.chip.info.id, runtime::byte_count(bytes));
  }
  return buffer;
}

}  // namespace anydnn::vulkan
