#include "backends/vulkan/chip.h"

#include <algorithm>
#include <bit>

#include "core/fail.h"
#include "core/hash.h"
#include "runtime/family.h"
#include "runtime/limits.h"
#include "runtime/quirks.h"

namespace anydnn::vulkan {
namespace {

using runtime::DeviceClass;

/// On Intel's GPUs, subgroups of 32 leave a thread too few registers.
constexpr int kPreferredSubgroup = 32, kPreferredOnIntel = 16;
constexpr int kBuffersPerKernel = 128;
/// Where the PCI numbers of AMD's discrete cards of these generations begin.
constexpr uint32_t kFirstRdnaCard = 0x7310, kFirstRdna3Card = 0x7440;

using Extensions = std::vector<VkExtensionProperties>;

Extensions extensions_of(VkPhysicalDevice handle) {
  return enumerate(VkExtensionProperties{}, instance().EnumerateDeviceExtensionProperties, handle,
                   nullptr);
}

/// One chain of structures, to ask what a device has or to say what to enable.
struct Features {
  explicit Features(const Extensions& offered) {
    chain(head, v11);
    chain(head, v12);
    auto add = [&](const char* name, auto&... link) {
      if (!has_extension(offered, name)) return;
      extensions.push_back(name);
      (chain(head, link), ...);
    };
    add(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, subgroups);
    add(VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME, atomics);
    add(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, matrices);
    add(VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME, matrices2);
#ifdef VK_KHR_shader_bfloat16  // Debian 13's headers lack it
    add(VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME, bfloat);
#endif
    add(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME, executables);
    add(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    add("VK_KHR_portability_subset");  // must be enabled wherever it is offered
  }
  Features(const Features&) = delete;

  bool is_usable_bfloat([[maybe_unused]] VkComponentTypeKHR type) const {
#ifdef VK_KHR_shader_bfloat16
    return type == VK_COMPONENT_TYPE_BFLOAT16_KHR && bfloat.shaderBFloat16Type &&
           bfloat.shaderBFloat16CooperativeMatrix;
#else
    return false;
#endif
  }

  std::vector<const char*> extensions;
  VkPhysicalDeviceFeatures2 head{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomics{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceCooperativeMatrix2FeaturesNV matrices2{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_2_FEATURES_NV};
#ifdef VK_KHR_shader_bfloat16
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR};
#endif
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR executables{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR};
};

/// Those of extensions that the device lacks stay zero.
struct Properties {
  Properties(VkPhysicalDevice handle, const Extensions& offered) {
    chain(head, v11);
    chain(head, v12);
    auto add = [&](const char* name, auto& link) {
      if (has_extension(offered, name)) chain(head, link);
    };
    add(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, subgroups);
    add(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, matrices);
    add(VK_KHR_MAINTENANCE_4_EXTENSION_NAME, buffers);
    add(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME, nvidia);
    add(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME, amd);
    add(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, dot_products);
    add(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME, pci);
    instance().GetPhysicalDeviceProperties2(handle, &head);
  }
  Properties(const Properties&) = delete;

  VkPhysicalDeviceProperties2 head{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
  VkPhysicalDeviceCooperativeMatrixPropertiesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
  VkPhysicalDeviceMaintenance4Properties buffers{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceShaderIntegerDotProductProperties dot_products{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
  VkPhysicalDevicePCIBusInfoPropertiesEXT pci{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
};

DeviceClass class_of(VkPhysicalDeviceType type) {
  switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return DeviceClass::DiscreteGpu;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return DeviceClass::IntegratedGpu;
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return DeviceClass::SoftwareRasteriser;
    default: return DeviceClass::OtherGpu;
  }
}

ChipFamily family_of(const Features& has, const Properties& properties) {
  const VkPhysicalDeviceProperties& basic = properties.head.properties;
  if (basic.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) return ChipFamily::Other;
  const ChipFamily named = runtime::family_of(basic.vendorID, basic.deviceName);
  if (named != ChipFamily::Other || basic.vendorID != runtime::kAmd) return named;

  // Only RADV names the chip. RDNA3 brought mixed dot products, RDNA waves of 32, and Vega float16.
  if (basic.deviceID >= kFirstRdna3Card ||
      properties.dot_products.integerDotProduct4x8BitPackedMixedSignednessAccelerated) {
    return ChipFamily::Rdna3;
  }
  if (basic.deviceID >= kFirstRdnaCard) return ChipFamily::Rdna2;
  // MoltenVK says the same of every chip, but a Mac's Vega is named so.
  if (properties.v12.driverID == VK_DRIVER_ID_MOLTENVK) return ChipFamily::Polaris;
  if (properties.subgroups.minSubgroupSize == 32) return ChipFamily::Rdna2;
  return has.v12.shaderFloat16 ? ChipFamily::Vega : ChipFamily::Polaris;
}

/// What the device lacks of the floor, or nothing.
std::string missing_features(const Features& has) {
  const std::pair<VkBool32, const char*> floor[] = {
      {has.v12.bufferDeviceAddress, "bufferDeviceAddress"},
      {has.head.features.shaderInt64, "shaderInt64"},
      {has.v12.storageBuffer8BitAccess, "storageBuffer8BitAccess"},
      {has.v11.storageBuffer16BitAccess, "storageBuffer16BitAccess"},
      {has.v12.timelineSemaphore, "timelineSemaphore"}};
  std::string missing;
  for (auto [present, name] : floor) {
    if (!present) missing += text("{}{}", missing.empty() ? "" : ", ", name);
  }
  return missing;
}

/// A queue that cannot draw is best. On one that can, all the workgroups on an NVIDIA
/// multiprocessor share 48 KiB.
bool choose_queue(Chip& chip) {
  uint32_t count = 0;
  instance().GetPhysicalDeviceQueueFamilyProperties(chip.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  instance().GetPhysicalDeviceQueueFamilyProperties(chip.handle, &count, families.data());
  const auto best = std::ranges::max_element(families, {}, [](const auto& family) {
    return std::tuple((family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0,
                      family.timestampValidBits > 0, !(family.queueFlags & VK_QUEUE_GRAPHICS_BIT));
  });
  if (best == families.end() || !(best->queueFlags & VK_QUEUE_COMPUTE_BIT)) return false;
  chip.queue_family = static_cast<uint32_t>(best - families.begin());
  chip.timestamp_bits = best->timestampValidBits;
  return true;
}

void describe_memory(Chip& chip, const Properties& properties, const Settings& settings) {
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  instance().GetPhysicalDeviceMemoryProperties2(chip.handle, &memory);
  chip.memory = memory.memoryProperties;

  bool unified = chip.device_class == DeviceClass::IntegratedGpu ||
                 chip.device_class == DeviceClass::SoftwareRasteriser;
  chip.maps_tables = settings.enabled(Feature::UnifiedMemory);
  chip.capabilities.unified_memory = unified && settings.enabled(Feature::UnifiedMemory);
  uint64_t largest_heap = 0, all_heaps = 0;
  for (const VkMemoryHeap& heap : std::span(chip.memory.memoryHeaps, chip.memory.memoryHeapCount)) {
    if (!chip.capabilities.unified_memory && !(heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT))
      continue;
    largest_heap = std::max(largest_heap, heap.size);
    all_heaps += heap.size;
  }
  for (auto [flags, heap] : std::span(chip.memory.memoryTypes, chip.memory.memoryTypeCount)) {
    chip.maps_small_tensors |= chip.maps_tables && (flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) &&
                               (flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) &&
                               chip.memory.memoryHeaps[heap].size == largest_heap;
  }
  chip.info.memory_bytes = unified ? all_heaps : largest_heap;

  uint64_t largest = std::min(properties.v11.maxMemoryAllocationSize, largest_heap);
  if (properties.buffers.maxBufferSize)
    largest = std::min(largest, properties.buffers.maxBufferSize);
  chip.capabilities.largest_allocation = largest;
}

// Without size control a driver may run another width than it reports, or leave lanes empty.
void describe_subgroups(Chip& chip, const Features& has, const Properties& properties,
                        const runtime::Quirks& quirks, int widest) {
  constexpr auto kOperations = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_VOTE_BIT |
                               VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  const auto& control = properties.subgroups;
  bool shuffles = (properties.v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) &&
                  (properties.v11.subgroupSupportedOperations & kOperations) == kOperations;
  const int64_t most = control.maxSubgroupSize;
  const int64_t least =
      quirks.has(runtime::Quirk::AlwaysWidestSubgroups) ? most : control.minSubgroupSize;
  bool fixed = least == most;
  bool pinnable = has.subgroups.subgroupSizeControl &&
                  (control.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
  if (!shuffles || !has.subgroups.computeFullSubgroups || !(fixed || pinnable)) return;

  Capabilities& can = chip.capabilities;
  const int best = can.family == ChipFamily::Intel ? kPreferredOnIntel : kPreferredSubgroup;
  const auto preferred = std::bit_floor<uint32_t>(std::min(best, widest));
  const int64_t width = std::clamp<int64_t>(preferred, least, most);
  if (width > std::min(can.workgroup_size, widest)) return;
  can.subgroup_size = static_cast<int>(width);
  chip.pins_subgroups = !fixed;
  if (chip.pins_subgroups) {
    can.workgroup_size = static_cast<int>(
        std::min<int64_t>(can.workgroup_size, width * control.maxComputeWorkgroupSubgroups));
  }
}

std::vector<MatrixUnit> matrix_units(const Chip& chip, const Features& has) {
  std::vector<MatrixUnit> units;
  for (const VkCooperativeMatrixPropertiesKHR& shape : enumerate(
           VkCooperativeMatrixPropertiesKHR{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR},
           instance().GetPhysicalDeviceCooperativeMatrixPropertiesKHR, chip.handle)) {
    bool is_half = shape.AType == VK_COMPONENT_TYPE_FLOAT16_KHR;
    bool is_bfloat = has.is_usable_bfloat(shape.AType);
    bool whole_words =
        shape.NSize % 8 == 0 && shape.KSize % 8 == 0;  // rows load 16 bytes at a time
    if (shape.scope == VK_SCOPE_SUBGROUP_KHR && whole_words && (is_half || is_bfloat) &&
        shape.BType == shape.AType && shape.CType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
        shape.ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR && !shape.saturatingAccumulation) {
      units.push_back({is_half ? DType::Float16 : DType::BFloat16, static_cast<int>(shape.MSize),
                       static_cast<int>(shape.NSize), static_cast<int>(shape.KSize)});
    }
  }
  std::ranges::stable_sort(units, std::greater<>(),
                           [](const MatrixUnit& unit) { return unit.m * unit.n * unit.k; });
  return units;
}

int compute_units(const Chip& chip, const Properties& properties) {
  uint32_t reported =
      std::max(properties.nvidia.shaderSMCount, properties.amd.activeComputeUnitCount);
  if (reported > 0) return static_cast<int>(reported);
  switch (chip.device_class) {
    case DeviceClass::DiscreteGpu: return 24;
    case DeviceClass::SoftwareRasteriser: return 4;
    default: return 8;
  }
}

ir::GlslOptions float_controls(const VkPhysicalDeviceVulkan12Properties& has) {
  VkShaderFloatControlsIndependence independence = has.roundingModeIndependence;
  return {.preserve_specials_32 = has.shaderSignedZeroInfNanPreserveFloat32 == VK_TRUE,
          .preserve_specials_16 = has.shaderSignedZeroInfNanPreserveFloat16 == VK_TRUE,
          .preserve_specials_64 = has.shaderSignedZeroInfNanPreserveFloat64 == VK_TRUE,
          .round_to_even_32 = independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE,
          .round_to_even_64 = independence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL};
}

void describe_compute(Chip& chip, const Features& has, const Properties& properties,
                      const runtime::Quirks& quirks, const Settings& settings) {
  Capabilities& can = chip.capabilities;
  const VkPhysicalDeviceLimits& limits = chip.limits;
  can.shared_bytes = static_cast<int>(limits.maxComputeSharedMemorySize);
  can.workgroup_size = static_cast<int>(
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]));
  can.compute_units = compute_units(chip, properties);
  can.buffers_per_kernel = kBuffersPerKernel;
  can.fp64 = has.head.features.shaderFloat64 && settings.enabled(Feature::Fp64);
  chip.glsl = float_controls(properties.v12);
  can.fp16 =
      has.v12.shaderFloat16 && properties.v12.shaderRoundingModeRTEFloat16 &&
      (!chip.glsl.round_to_even_32 || properties.v12.shaderRoundingModeRTEFloat32) &&
      (!chip.glsl.round_to_even_64 || !can.fp64 || properties.v12.shaderRoundingModeRTEFloat64);
  can.float_atomics = has.atomics.shaderBufferFloat32AtomicAdd;
  describe_subgroups(chip, has, properties, quirks, runtime::widest_subgroup(settings));

  if (has.matrices.cooperativeMatrix && has.v12.vulkanMemoryModel &&
      (properties.matrices.cooperativeMatrixSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT)) {
    can.matrix_units = matrix_units(chip, has);
  }
  bool spirv_1_6 = properties.head.properties.apiVersion >= VK_API_VERSION_1_3;
  can.matrix_row_operations = spirv_1_6 && has.matrices2.cooperativeMatrixReductions &&
                              has.matrices2.cooperativeMatrixConversions;
}

std::string identity_of(const Chip& chip, const VkPhysicalDeviceProperties& basic) {
  return text("{} {:x}:{:x} {} {:x} {:x}; {}", chip.info.name, basic.vendorID, basic.deviceID,
              chip.info.driver, basic.driverVersion,
              digest_of(std::as_bytes(std::span(basic.pipelineCacheUUID))).low,
              runtime::fingerprint(chip.capabilities));
}

}  // namespace

Chip inspect(VkPhysicalDevice handle, const Settings& settings) {
  VkPhysicalDeviceProperties basic{};
  instance().GetPhysicalDeviceProperties(handle, &basic);
  Chip chip{.handle = handle, .device_class = class_of(basic.deviceType), .limits = basic.limits};
  chip.info.name = basic.deviceName;
  chip.info.is_gpu = chip.device_class != DeviceClass::SoftwareRasteriser;
  if (basic.apiVersion < VK_API_VERSION_1_2) {
    chip.info.reason = text("its driver has Vulkan 1.{}, and 1.2 is needed; a newer one may help",
                            VK_API_VERSION_MINOR(basic.apiVersion));
    return chip;
  }

  Extensions offered = extensions_of(handle);
  Properties properties(handle, offered);
  Features has(offered);
  instance().GetPhysicalDeviceFeatures2(handle, &has.head);
  chip.info.driver = text("{} {}", properties.v12.driverName, properties.v12.driverInfo);
  chip.uuid.assign(std::begin(properties.v11.deviceUUID), std::end(properties.v11.deviceUUID));
  if (has_extension(offered, VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) {
    const auto& pci = properties.pci;
    chip.pci = runtime::pci_address(pci.pciDomain, pci.pciBus, pci.pciDevice, pci.pciFunction);
  }
  chip.reports_budget = has_extension(offered, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  describe_memory(chip, properties, settings);

  if (std::string missing = missing_features(has); !missing.empty()) {
    chip.info.reason = text("its driver lacks {}; a newer one may help", missing);
  } else if (!choose_queue(chip)) {
    chip.info.reason = "it has no compute queue";
  } else {
    chip.info.usable = true;
    chip.capabilities.family = family_of(has, properties);
    const runtime::Quirks quirks({"vulkan", properties.v12.driverName, properties.v12.driverInfo,
                                  basic.vendorID, chip.capabilities.family,
                                  static_cast<int>(properties.v11.subgroupSize)});
    describe_compute(chip, has, properties, quirks, settings);
    runtime::apply_settings(settings, chip.info, chip.capabilities);
    quirks.apply(chip.info, chip.capabilities);
    chip.identity = identity_of(chip, basic);
  }
  return chip;
}

VkDevice create_device(const Chip& chip) {
  Extensions offered = extensions_of(chip.handle);
  Features has(offered), use(offered);
  instance().GetPhysicalDeviceFeatures2(chip.handle, &has.head);
  // Only these: others, such as robust buffer access, slow kernels down.
#define ANYDNN_USE(feature) use.feature = has.feature
  ANYDNN_USE(head.features.shaderFloat64);
  ANYDNN_USE(head.features.shaderInt16);
  ANYDNN_USE(head.features.shaderInt64);
  ANYDNN_USE(v11.storageBuffer16BitAccess);
  ANYDNN_USE(v12.bufferDeviceAddress);
  ANYDNN_USE(v12.scalarBlockLayout);
  ANYDNN_USE(v12.shaderBufferInt64Atomics);
  ANYDNN_USE(v12.shaderFloat16);
  ANYDNN_USE(v12.shaderInt8);
  ANYDNN_USE(v12.shaderSubgroupExtendedTypes);
  ANYDNN_USE(v12.storageBuffer8BitAccess);
  ANYDNN_USE(v12.timelineSemaphore);
  ANYDNN_USE(v12.vulkanMemoryModel);
  ANYDNN_USE(v12.vulkanMemoryModelDeviceScope);
  ANYDNN_USE(subgroups.computeFullSubgroups);
  ANYDNN_USE(subgroups.subgroupSizeControl);
  ANYDNN_USE(atomics.shaderBufferFloat32AtomicAdd);
  ANYDNN_USE(atomics.shaderBufferFloat32Atomics);
  ANYDNN_USE(matrices.cooperativeMatrix);
  ANYDNN_USE(matrices2.cooperativeMatrixConversions);
  ANYDNN_USE(matrices2.cooperativeMatrixReductions);
#ifdef VK_KHR_shader_bfloat16
  ANYDNN_USE(bfloat.shaderBFloat16CooperativeMatrix);
  ANYDNN_USE(bfloat.shaderBFloat16Type);
#endif
  if (chip.reports_executables) ANYDNN_USE(executables.pipelineExecutableInfo);
#undef ANYDNN_USE

  const float priority = 1;
  VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                .queueFamilyIndex = chip.queue_family,
                                .queueCount = 1,
                                .pQueuePriorities = &priority};
  VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                          .pNext = &use.head,
                          .queueCreateInfoCount = 1,
                          .pQueueCreateInfos = &queue,
                          .enabledExtensionCount = static_cast<uint32_t>(use.extensions.size()),
                          .ppEnabledExtensionNames = use.extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  check(instance().CreateDevice(chip.handle, &info, nullptr, &device), "vkCreateDevice");
  return device;
}

}  // namespace anydnn::vulkan
