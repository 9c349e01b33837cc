#include "backends/opencl/chip.h"

#include <algorithm>

#include "core/fail.h"
#include "ir/ptx.h"
#include "runtime/limits.h"

namespace anydnn::opencl {
namespace {

using runtime::DeviceClass;

constexpr cl_uint kIntel = 0x8086;
/// Intel's GPUs count execution units, of which a core has about this many.
constexpr int kIntelUnitsPerCore = 8;
/// Processors offer far more of these than any kernel is written to use.
constexpr uint64_t kMostSharedBytes = 64 << 10, kMostThreads = 1024;
/// Their handles leave half of OpenclArguments::kPortableBytes for the block.
constexpr int kBuffersPerKernel = 64;
constexpr int kWarpSize = 32;
constexpr int kFirstWithShuffles = 30;  // compute capability, times ten

class Properties {
 public:
  explicit Properties(cl_device_id handle) : handle_(handle) {}

  template <typename Answer>
  Answer get(cl_device_info name) const {
    return query<Answer>(api().GetDeviceInfo, handle_, name);
  }
  std::vector<size_t> sizes(cl_device_info name) const {
    return query_list<size_t>(api().GetDeviceInfo, handle_, name);
  }
  std::string words(cl_device_info name) const {
    return query_text(api().GetDeviceInfo, handle_, name);
  }
  bool has(std::string_view extension) const {
    return extensions_.find(text(" {} ", extension)) != std::string::npos;
  }

 private:
  cl_device_id handle_;
  const std::string extensions_ = " " + words(CL_DEVICE_EXTENSIONS) + " ";
};

DeviceClass class_of(const Properties& device) {
  // Simulators claim every type at once, and accelerators take hours over a kernel.
  const auto type = device.get<cl_device_type>(CL_DEVICE_TYPE);
  if (type & CL_DEVICE_TYPE_CPU || !(type & CL_DEVICE_TYPE_GPU))
    return DeviceClass::SoftwareRasteriser;
  return device.get<cl_bool>(CL_DEVICE_HOST_UNIFIED_MEMORY) ? DeviceClass::IntegratedGpu
                                                            : DeviceClass::DiscreteGpu;
}

/// Why the device cannot be used, or nothing.
std::string shortcoming(const Properties& device) {
  // "OpenCL <major>.<minor> <the vendor's words>"
  const std::string version = device.words(CL_DEVICE_VERSION);
  if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) {
    return text(
        "its driver has {}, and 1.2 is needed; a newer one may help, such as Mesa's Rusticl in "
        "place of Clover",
        version);
  }
  if (!device.get<cl_bool>(CL_DEVICE_AVAILABLE)) return "its driver says that it is not available";
  if (!device.get<cl_bool>(CL_DEVICE_COMPILER_AVAILABLE)) return "its driver has no compiler";
  if (!device.get<cl_bool>(CL_DEVICE_ENDIAN_LITTLE)) return "it is big-endian";
  if (device.words(CL_DEVICE_PROFILE) != "FULL_PROFILE" && !device.has("cles_khr_int64"))
    return "its driver lacks 64-bit integers";
  return {};
}

void describe_nvidia(Chip& chip, const Properties& device) {
  const int generation =
      static_cast<int>(10 * device.get<cl_uint>(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) +
                       device.get<cl_uint>(CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
  chip.dialect.compute_capability = generation;
  Capabilities& can = chip.capabilities;
  ir::add_ptx_capabilities(generation, can);
  can.float_atomics = true;
  if (generation >= kFirstWithShuffles) can.subgroup_size = kWarpSize;
}

/// Only Intel's extensions can pin a width. On its GPUs, wider subgroups than 16 leave a thread
/// too few registers; on a processor, kernels have no use for more than AMD's 64.
int intel_subgroup_size(const Chip& chip, const Properties& device) {
  if (!device.has("cl_intel_subgroups") || !device.has("cl_intel_required_subgroup_size")) return 0;
  const size_t widest = chip.info.is_gpu ? 16 : 64;
  size_t best = 0;
  for (size_t width : device.sizes(CL_DEVICE_SUB_GROUP_SIZES_INTEL)) {
    if (width <= widest) best = std::max(best, width);
  }
  return static_cast<int>(best);
}

void describe(Chip& chip, const Properties& device) {
  Capabilities& can = chip.capabilities;
  chip.info.memory_bytes = device.get<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE);
  // OpenCL does not tell what is free, and some drivers overcommit into host memory.
  chip.memory_budget = chip.info.memory_bytes / 10 * 9;
  can.largest_allocation = device.get<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  can.shared_bytes = static_cast<int>(
      std::min<uint64_t>(device.get<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE), kMostSharedBytes));
  can.workgroup_size = static_cast<int>(
      std::min<uint64_t>({device.get<size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE),
                          device.sizes(CL_DEVICE_MAX_WORK_ITEM_SIZES).at(0), kMostThreads}));
  can.compute_units = static_cast<int>(device.get<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS));
  if (chip.info.is_gpu && device.get<cl_uint>(CL_DEVICE_VENDOR_ID) == kIntel) {
    can.compute_units = std::max(1, can.compute_units / kIntelUnitsPerCore);
  }
  can.buffers_per_kernel = kBuffersPerKernel;
  can.fp64 = device.has("cl_khr_fp64");
  can.fp16 = device.has("cl_khr_fp16");
  can.subgroup_size = intel_subgroup_size(chip, device);
  const std::string platform = query_text(api().GetPlatformInfo, chip.platform, CL_PLATFORM_NAME);
  // By name, because other drivers answer NVIDIA's queries too.
  if (platform == "NVIDIA CUDA") describe_nvidia(chip, device);
  chip.builds_in_parallel = platform != "Oclgrind";  // it crashes
  // NVIDIA's answers 256, and older Rusticl 32, for kernels that run with more.
  chip.knows_kernel_threads = platform != "NVIDIA CUDA" && platform != "rusticl";
  if (device.has("cl_khr_device_uuid")) {
    const auto uuid = device.get<std::array<char, CL_UUID_SIZE_KHR>>(CL_DEVICE_UUID_KHR);
    chip.uuid.assign(uuid.begin(), uuid.end());
  }
}

}  // namespace

Chip inspect(cl_platform_id platform, cl_device_id handle, const Settings& settings) {
  const Properties device(handle);
  Chip chip{.platform = platform, .handle = handle, .device_class = class_of(device)};
  chip.info.name = device.words(CL_DEVICE_NAME);
  chip.info.driver = text("{} {}", query_text(api().GetPlatformInfo, platform, CL_PLATFORM_NAME),
                          device.words(CL_DRIVER_VERSION));
  chip.info.is_gpu = chip.device_class != DeviceClass::SoftwareRasteriser;
  chip.info.reason = shortcoming(device);
  if (!chip.info.reason.empty()) return chip;

  describe(chip, device);
  runtime::apply_settings(settings, chip.info, chip.capabilities);
  chip.identity = text("{} {} {} {}; {}", chip.info.name, chip.info.driver,
                       query_text(api().GetPlatformInfo, platform, CL_PLATFORM_VERSION),
                       device.words(CL_DEVICE_VERSION), runtime::fingerprint(chip.capabilities));
  chip.info.usable = true;
  return chip;
}

}  // namespace anydnn::opencl
