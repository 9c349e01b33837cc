// Faults in Vulkan's calls, with the results that its specification allows each of them.
#include "backends/vulkan/vulkan.h"

#include <map>

#include "backends/vulkan/api.h"
#include "faults/injector.h"

namespace anydnn::faults {
namespace {

using vulkan::DeviceCalls;

vulkan::Instance real_instance;
DeviceCalls real;
VkDevice the_device = VK_NULL_HANDLE;

std::mutex kernels_mutex;
auto& code_of = *new std::map<VkShaderModule, std::string>;
auto& pipelines = *new std::map<std::string, VkPipeline>;

VkResult injected(const char* call, Role role) {
  const Fault fault = injector().meet(call, role);
  // The library stops waiting for such a device, and the real driver must not work on into the
  // exit.
  if (role == Role::Reaches && (fault == Fault::Lost || injector().hangs())) {
    reinterpret_cast<PFN_vkDeviceWaitIdle>(
        real_instance.GetDeviceProcAddr(the_device, "vkDeviceWaitIdle"))(the_device);
  }
  switch (fault) {
    case Fault::DeviceMemory: return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    case Fault::HostMemory: return VK_ERROR_OUT_OF_HOST_MEMORY;
    case Fault::Compile: return VK_ERROR_UNKNOWN;
    case Fault::Lost: return role == Role::Reaches ? VK_ERROR_DEVICE_LOST : VK_SUCCESS;
    default: return VK_SUCCESS;
  }
}

VkResult create_device(VkPhysicalDevice chip, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* device) {
  if (!the_device) {
    vulkan::check(real_instance.CreateDevice(chip, info, allocator, &the_device), "vkCreateDevice");
#define FIND(name) \
  real.name =      \
      reinterpret_cast<PFN_vk##name>(real_instance.GetDeviceProcAddr(the_device, "vk" #name));
    ANYDNN_DEVICE_CALLS(FIND)
  }
  *device = the_device;
  return VK_SUCCESS;
}

VkResult create_shader(VkDevice device, const VkShaderModuleCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkShaderModule* module) {
  if (VkResult error = injected("vkCreateShaderModule", Role::Other)) return error;
  const VkResult result = real.CreateShaderModule(device, info, allocator, module);
  const std::scoped_lock lock(kernels_mutex);
  code_of[*module].assign(reinterpret_cast<const char*>(info->pCode), info->codeSize);
  return result;
}

VkResult create_pipeline(VkDevice device, VkPipelineCache cache, uint32_t count,
                         const VkComputePipelineCreateInfo* info,
                         const VkAllocationCallbacks* allocator, VkPipeline* pipeline) {
  if (VkResult error = injected("vkCreateComputePipelines", Role::Compiles)) return error;
  const std::scoped_lock lock(kernels_mutex);
  VkPipeline& known = pipelines[code_of.at(info->stage.module)];
  const VkResult result =
      known ? VK_SUCCESS
            : real.CreateComputePipelines(device, cache, count, info, allocator, &known);
  *pipeline = known;
  return result;
}

/// A command buffer stops recording even if this fails.
VkResult end_commands(VkCommandBuffer commands) {
  const VkResult result = real.EndCommandBuffer(commands);
  return result == VK_SUCCESS ? injected("vkEndCommandBuffer", Role::Other) : result;
}

VkResult wait(VkDevice device, const VkSemaphoreWaitInfo* info, uint64_t nanoseconds) {
  if (VkResult error = injected("vkWaitSemaphores", Role::Reaches)) return error;
  if (nanoseconds == UINT64_MAX) injector().block_in("vkWaitSemaphores");
  return injector().hangs() ? VK_TIMEOUT : real.WaitSemaphores(device, info, UINT64_MAX);
}

/// Work is never seen to finish before it is waited for, so every trial makes the same calls.
VkResult count_finished(VkDevice /*device*/, VkSemaphore /*timeline*/, uint64_t* count) {
  *count = 0;
  return injected("vkGetSemaphoreCounterValue", Role::Reaches);
}

void free_memory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* allocator) {
  if (memory) injector().block_in("vkFreeMemory");
  real.FreeMemory(device, memory, allocator);
}

DeviceCalls faulty_calls() {
  DeviceCalls calls = real;
#define MAY_FAIL(name, role)                                 \
  calls.name = [](auto... args) {                            \
    const VkResult error = injected("vk" #name, Role::role); \
    return error ? error : real.name(args...);               \
  }
  MAY_FAIL(AllocateCommandBuffers, Other);
  MAY_FAIL(AllocateDescriptorSets, Other);
  MAY_FAIL(AllocateMemory, Other);
  MAY_FAIL(BeginCommandBuffer, Other);
  MAY_FAIL(BindBufferMemory, Other);
  MAY_FAIL(CreateBuffer, Other);
  MAY_FAIL(CreateDescriptorPool, Other);
  MAY_FAIL(CreatePipelineCache, Other);
  MAY_FAIL(CreateQueryPool, Other);
  MAY_FAIL(GetPipelineCacheData, Other);
  MAY_FAIL(GetQueryPoolResults, Other);
  MAY_FAIL(MapMemory, Other);
  MAY_FAIL(QueueSubmit, Reaches);
  calls.CreateShaderModule = create_shader;
  calls.CreateComputePipelines = create_pipeline;
  calls.EndCommandBuffer = end_commands;
  calls.WaitSemaphores = wait;
  calls.GetSemaphoreCounterValue = count_finished;
  calls.FreeMemory = free_memory;
  return calls;
}

PFN_vkVoidFunction find_call(VkDevice /*device*/, const char* wanted) {
  static const DeviceCalls calls = faulty_calls();
#define MATCH(name)                           \
  if (wanted == std::string_view("vk" #name)) \
    return reinterpret_cast<PFN_vkVoidFunction>(calls.name);
  ANYDNN_DEVICE_CALLS(MATCH)
  return nullptr;
}

}  // namespace

runtime::Device& open_vulkan(const Settings& chosen) {
  if (!real_instance.handle) {
    auto& instance = const_cast<vulkan::Instance&>(vulkan::instance());
    real_instance = instance;
    instance.CreateDevice = create_device;
    instance.GetDeviceProcAddr = find_call;
  }
  const std::vector<runtime::FoundDevice> found = vulkan::discover(chosen);
  return *found.at(runtime::ranking(found).at(0)).open().release();
}

}  // namespace anydnn::faults
