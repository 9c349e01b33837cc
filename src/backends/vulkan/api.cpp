#include "backends/vulkan/api.h"

#include <algorithm>

#include "core/fail.h"
#include "runtime/library.h"

namespace anydnn::vulkan {
namespace {

#ifdef __APPLE__
constexpr const char* kLoader = "libvulkan.1.dylib";
#else
constexpr const char* kLoader = "libvulkan.so.1";
#endif

std::string describe(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: return "out of host memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "out of device memory";
    case VK_ERROR_INITIALIZATION_FAILED: return "the driver could not initialise it";
    case VK_ERROR_DEVICE_LOST:
      return "the device was lost (a fault or a driver reset), and is unusable until the program "
             "is started again";
    case VK_ERROR_INCOMPATIBLE_DRIVER: return "no Vulkan driver works here, so install your GPU's";
    default: return text("VkResult {}", static_cast<int>(result));
  }
}

VKAPI_ATTR VkBool32 VKAPI_CALL note_complaint(VkDebugUtilsMessageSeverityFlagBitsEXT,
                                              VkDebugUtilsMessageTypeFlagsEXT,
                                              const VkDebugUtilsMessengerCallbackDataEXT* data,
                                              void* complaints) {
  auto& all = *static_cast<std::string*>(complaints);
  if (!all.empty()) all += "; ";
  all += data->pMessage;
  return VK_FALSE;
}

void create(Instance& result) {
  const runtime::Library loader(kLoader);
  if (!loader) {
    fail(ErrorKind::Device, "no Vulkan loader ({}); install it with your GPU's driver", dlerror());
  }
  PFN_vkGetInstanceProcAddr find = nullptr;
  loader.need(find, "vkGetInstanceProcAddr");
#define ANYDNN_FIND(name) reinterpret_cast<PFN_vk##name>(find(result.handle, "vk" #name))

  VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                .pEngineName = "anydnn",
                                .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  VkDebugUtilsMessengerCreateInfoEXT messenger{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT,
      .pfnUserCallback = note_complaint,
      .pUserData = &result.complaints};

  auto offered = enumerate(VkExtensionProperties{},
                           ANYDNN_FIND(EnumerateInstanceExtensionProperties), nullptr);
  std::vector<const char*> extensions;
  if (has_extension(offered, VK_EXT_DEBUG_UTILS_EXTENSION_NAME)) {
    extensions.push_back(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
    chain(info, messenger);
  }
  if (has_extension(offered, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME)) {  // lists MoltenVK
    extensions.push_back(VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  }
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();

  VkInstance handle = VK_NULL_HANDLE;
  check(ANYDNN_FIND(CreateInstance)(&info, nullptr, &handle), "vkCreateInstance");
  result.handle = handle;
#define ANYDNN_LOAD(name) result.name = ANYDNN_FIND(name);
  ANYDNN_INSTANCE_CALLS(ANYDNN_LOAD)
#undef ANYDNN_LOAD
#undef ANYDNN_FIND
}

}  // namespace

const Instance& instance() {
  static const Instance* const only = [] {
    auto* result = new Instance;
    try {
      create(*result);
    } catch (const Error& error) {
      result->failure = error.what();
    }
    return result;
  }();
  return *only;
}

DeviceCalls load_calls(VkDevice device) {
  DeviceCalls calls;
#define ANYDNN_LOAD(name)                                                                        \
  calls.name = reinterpret_cast<PFN_vk##name>(instance().GetDeviceProcAddr(device, "vk" #name)); \
  if (!calls.name) fail(ErrorKind::Device, "the driver lacks vk" #name);
  ANYDNN_DEVICE_CALLS(ANYDNN_LOAD)
#undef ANYDNN_LOAD
  return calls;
}

void check(VkResult result, std::string_view call) {
  if (result >= VK_SUCCESS) return;
  bool memory = result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
  fail(memory ? ErrorKind::OutOfMemory : ErrorKind::Device, "vulkan: {} failed: {}", call,
       describe(result));
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions, [&](const auto& e) { return name == e.extensionName; });
}

}  // namespace anydnn::vulkan
