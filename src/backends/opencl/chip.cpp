#include "backends/opencl/chip.h"

#include <algorithm>
#include <bit>

#include "core/fail.h"
#include "ir/dpas.h"
#include "ir/ptx.h"
#include "runtime/family.h"
#include "runtime/limits.h"

namespace anydnn::opencl {
namespace {

using ir::OpenclSubgroups;
using runtime::DeviceClass;

/// Intel's GPUs count execution units, of which a core has about this many.
constexpr int kIntelUnitsPerCore = 8;
/// Processors offer far more of these than any kernel is written to use.
constexpr uint64_t kMostSharedBytes = 64 << 10, kMostThreads = 1024;
/// Their handles leave half of OpenclArguments::kPortableBytes for the block.
constexpr int kBuffersPerKernel = 64;
constexpr int kWarpSize = 32;
constexpr int kFirstWithShuffles = 30;  // compute capability, times ten
/// CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, which the headers keep for OpenCL 3.0.
constexpr cl_device_info kPreferredMultiple = 0x1067;

/// The answer to CL_DEVICE_TOPOLOGY_AMD, which only AMD's own headers declare.
struct AmdTopology {
  cl_uint type;
  cl_uchar unused[17], bus, device, function;
};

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

/// On Intel's GPUs, wider subgroups than 16 leave a thread too few registers. On a processor,
/// kernels have no use for more than AMD's 64.
int pinned_width(const Chip& chip, const Properties& device, int widest) {
  widest = std::min(widest, chip.capabilities.family == ChipFamily::Intel ? 16 : 64);
  int best = 0;
  for (size_t width : device.sizes(CL_DEVICE_SUB_GROUP_SIZES_INTEL)) {
    if (width <= widest) best = std::max(best, static_cast<int>(width));
  }
  return best;
}

/// A driver may choose a width for each kernel. So subgroups are used only where the width can be
/// pinned, or the chip has but one.
void describe_subgroups(Chip& chip, const Properties& device, const Settings& settings) {
  const int widest = runtime::widest_subgroup(settings);
  ir::OpenclOptions& dialect = chip.dialect;
  int& width = chip.capabilities.subgroup_size;
  const bool pins = device.has("cl_intel_required_subgroup_size");
  const bool is_version_3 = device.words(CL_DEVICE_VERSION).starts_with("OpenCL 3.");
  if (pins && device.has("cl_intel_subgroups")) {
    width = pinned_width(chip, device, widest);
    if (width > 0 && settings.enabled(Feature::MatrixUnits) &&
        device.has("cl_intel_subgroup_matrix_multiply_accumulate")) {
      const size_t narrowest = std::ranges::min(device.sizes(CL_DEVICE_SUB_GROUP_SIZES_INTEL));
      ir::add_dpas_capabilities(static_cast<int>(narrowest), chip.capabilities);
      // It does nothing for the chips before, whose drivers may not know the option.
      dialect.large_registers = chip.info.is_gpu && narrowest == 16;
    }
  } else if (device.has("cl_amd_assembly_program") && device.has("cl_amd_device_attribute_query")) {
    dialect.subgroups = OpenclSubgroups::Amd;
    width = static_cast<int>(device.get<cl_uint>(CL_DEVICE_WAVEFRONT_WIDTH_AMD));
  } else if (is_version_3 && device.has("cl_khr_subgroup_shuffle")) {
    if (pins) {
      dialect.subgroups = OpenclSubgroups::KhronosPinned;
      width = pinned_width(chip, device, widest);
    } else if (chip.capabilities.family == ChipFamily::Mali) {
      dialect.subgroups = OpenclSubgroups::Khronos;
      width = static_cast<int>(device.get<size_t>(kPreferredMultiple));
    }
  }
  if (width < 2 || !std::has_single_bit<unsigned>(width)) width = 0;
}

void identify(Chip& chip, const Properties& device) {
  if (device.has("cl_khr_device_uuid")) {
    const auto uuid = device.get<std::array<char, CL_UUID_SIZE_KHR>>(CL_DEVICE_UUID_KHR);
    chip.uuid.assign(uuid.begin(), uuid.end());
  }
  if (!chip.info.is_gpu) return;
  if (device.has("cl_khr_pci_bus_info")) {
    const auto at = device.get<cl_device_pci_bus_info_khr>(CL_DEVICE_PCI_BUS_INFO_KHR);
    chip.pci = runtime::pci_address(at.pci_domain, at.pci_bus, at.pci_device, at.pci_function);
  } else if (device.has("cl_amd_device_attribute_query")) {
    const auto at = device.get<AmdTopology>(CL_DEVICE_TOPOLOGY_AMD);
    chip.pci = runtime::pci_address(0, at.bus, at.device, at.function);
  }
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
  if (can.family == ChipFamily::Intel) {
    can.compute_units = std::max(1, can.compute_units / kIntelUnitsPerCore);
  }
  can.buffers_per_kernel = kBuffersPerKernel;
  can.fp64 = device.has("cl_khr_fp64");
  can.fp16 = device.has("cl_khr_fp16");
}

}  // namespace

Chip inspect(cl_platform_id platform, cl_device_id handle, const Settings& settings) {
  const Properties device(handle);
  Chip chip{.platform = platform, .handle = handle, .device_class = class_of(device)};
  chip.info.name = device.words(CL_DEVICE_NAME);
  const std::string driver = query_text(api().GetPlatformInfo, platform, CL_PLATFORM_NAME);
  const std::string version = device.words(CL_DRIVER_VERSION);
  chip.info.driver = text("{} {}", driver, version);
  chip.info.is_gpu = chip.device_class != DeviceClass::SoftwareRasteriser;
  chip.info.reason = shortcoming(device);
  if (!chip.info.reason.empty()) return chip;

  chip.info.usable = true;
  Capabilities& can = chip.capabilities;
  const auto vendor = device.get<cl_uint>(CL_DEVICE_VENDOR_ID);
  if (chip.info.is_gpu) can.family = runtime::family_of(vendor, chip.info.name);
  identify(chip, device);
  describe(chip, device);
  // By name, because other drivers answer NVIDIA's queries too.
  if (driver == "NVIDIA CUDA") {
    describe_nvidia(chip, device);
  } else {
    describe_subgroups(chip, device, settings);
  }
  runtime::apply_settings(settings, chip.info, can);
  chip.quirks = runtime::Quirks({"opencl", driver, version, vendor, can.family});
  chip.quirks.apply(chip.info, can);
  chip.identity = text("{} {} {} {}; {}", chip.info.name, chip.info.driver,
                       query_text(api().GetPlatformInfo, platform, CL_PLATFORM_VERSION),
                       device.words(CL_DEVICE_VERSION), runtime::fingerprint(can));
  return chip;
}

}  // namespace anydnn::opencl
