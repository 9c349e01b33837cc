#include "runtime/quirks.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "runtime/family.h"
#include "runtime/limits.h"

namespace anydnn::runtime {

using Version = std::array<int, 3>;

/// Conditions that are left out hold for every device of the API.
struct QuirkRow {
  std::string_view api;
  std::string_view driver;  // how its name begins
  uint32_t vendor = 0;
  std::optional<ChipFamily> up_to_family;  // AMD's families are in the order of their age
  int from_subgroup_size = 0;
  std::optional<Version> fixed_in;
  Quirk quirk;
  std::string_view reason;
  std::string_view source;
};

namespace {

constexpr QuirkRow kTable[] = {
    {.api = "vulkan",
     .quirk = Quirk::OffsetsWrapAt4GiB,
     .reason = "a shader's byte offsets may have only 32 bits",
     .source = "seen on an H100 with NVIDIA's driver 580; no other driver is known to be safe"},
    {.api = "vulkan",
     .driver = "AMD ",  // its proprietary and open-source drivers, not RADV
     .vendor = kAmd,
     .up_to_family = ChipFamily::Rdna2,
     .quirk = Quirk::BadMatrixUnits,
     .reason = "AMD's drivers advertise them on chips that have none",
     .source = "llama.cpp, ggml_vk_khr_cooperative_matrix_support()"},
    {.api = "vulkan",
     .driver = "MoltenVK",
     .fixed_in = Version{1, 2, 7},
     .quirk = Quirk::Unusable,
     .reason = "MoltenVK before 1.2.7 cannot be told to turn Metal's fast maths off; install a "
               "newer one (brew upgrade molten-vk)",
     .source = "MoltenVK's Whats_New.md, on VK_EXT_layer_settings"},
    {.api = "vulkan",
     .driver = "MoltenVK",
     .vendor = kAmd,
     .quirk = Quirk::BadSubgroups,
     .reason = "MoltenVK guesses their width on AMD's chips, and shuffles have gone wrong there",
     .source = "github.com/KhronosGroup/MoltenVK/issues/2750 and 2756: before 1.4.2 it says 64 "
               "where RDNA runs 32, and since then 32 for every chip"},
    {.api = "vulkan",
     .driver = "MoltenVK",
     .vendor = kApple,
     .quirk = Quirk::AlwaysWidestSubgroups,
     .reason = "it reports widths of 4 to 32 and cannot pin one, but compiles kernels for 32",
     .source =
         "MoltenVK's MVKDevice.mm (minSubgroupSize) and MVKPipeline.mm (fixed_subgroup_size)"},
    {.api = "vulkan",
     .driver = "llvmpipe",
     .from_subgroup_size = 16,
     .quirk = Quirk::Unusable,
     .reason = "lavapipe crashes on some kernels when its vectors are over 256 bits; set "
               "LP_NATIVE_VECTOR_WIDTH=256",
     .source = "seen with Mesa 26.2, in lp_build_pack() and lower_cmat_muladd()"},
    {.api = "vulkan",
     .driver = "llvmpipe",
     .quirk = Quirk::SubgroupsKeepInStep,
     .reason = "a subgroup's barrier counts as one of the workgroup's",
     .source = "Mesa's visit_barrier() in gallivm; seen with Mesa 26.2"},
    {.api = "opencl",
     .quirk = Quirk::SubgroupsKeepInStep,
     .reason = "some drivers cut a kernel into loops at every barrier",
     .source = "a precaution, after lavapipe's fault"},
    {.api = "opencl",
     .driver = "NVIDIA CUDA",
     .quirk = Quirk::UnderstatesKernelThreads,
     .reason = "CL_KERNEL_WORK_GROUP_SIZE is 256 for kernels that run with more",
     .source = "seen on an H100 with driver 580"},
    {.api = "opencl",
     .driver = "NVIDIA CUDA",
     .quirk = Quirk::BuildsOneAtATime,
     .reason = "builds from several threads wait for each other",
     .source = "seen on an H100 with driver 580"},
    {.api = "opencl",
     .driver = "rusticl",
     .quirk = Quirk::UnderstatesKernelThreads,
     .reason = "CL_KERNEL_WORK_GROUP_SIZE is 32 for kernels that run with more",
     .source = "seen with Mesa 22.3"},
    {.api = "opencl",
     .driver = "Oclgrind",
     .quirk = Quirk::CrashesInParallelBuilds,
     .reason = "its compiler is not safe from several threads",
     .source = "seen with Oclgrind 21.10"},
};

constexpr uint64_t kAlmost4GiB = (uint64_t{4} << 30) - (2 << 20);

/// A version that cannot be read is taken for a new one.
bool is_before(std::string_view version, const Version& bound) {
  Version numbers{};
  for (int& number : numbers) {
    const auto [end, error] =
        std::from_chars(version.data(), version.data() + version.size(), number);
    if (error != std::errc()) return false;
    version.remove_prefix(std::min<size_t>(end - version.data() + 1, version.size()));
  }
  return numbers < bound;
}

bool holds(const QuirkRow& row, const DriverFacts& facts) {
  return row.api == facts.api && facts.driver.starts_with(row.driver) &&
         (row.vendor == 0 || row.vendor == facts.vendor) &&
         (!row.up_to_family || facts.family <= *row.up_to_family) &&
         facts.subgroup_size >= row.from_subgroup_size &&
         (!row.fixed_in || is_before(facts.version, *row.fixed_in));
}

}  // namespace

Quirks::Quirks(const DriverFacts& facts) {
  for (const QuirkRow& row : kTable) {
    if (holds(row, facts)) rows_.push_back(&row);
  }
}

bool Quirks::has(Quirk quirk) const {
  return std::ranges::count(rows_, quirk, &QuirkRow::quirk) > 0;
}

void Quirks::apply(DeviceInfo& info, Capabilities& can) const {
  for (const QuirkRow* row : rows_) {
    if (row->quirk == Quirk::Unusable) {
      info.usable = false;
      info.reason = row->reason;
      return;
    }
    if (row->quirk == Quirk::BadSubgroups && std::exchange(can.subgroup_size, 0) > 0) {
      note_withheld(info, "subgroups", row->reason);
    } else if (row->quirk == Quirk::BadMatrixUnits && !can.matrix_units.empty()) {
      can.matrix_units.clear();
      note_withheld(info, "matrix units", row->reason);
    } else if (row->quirk == Quirk::SubgroupsKeepInStep) {
      can.independent_subgroups = false;
    } else if (row->quirk == Quirk::OffsetsWrapAt4GiB) {
      can.largest_allocation = std::min(can.largest_allocation, kAlmost4GiB);
    }
  }
  drop_dependent_features(can);
}

}  // namespace anydnn::runtime
