// AMD's chips under Mesa's Vulkan driver, which can pose as any of them.
#include <cstdlib>
#include <map>

#include "backends/vulkan/context.h"
#include "backends/vulkan/spirv.h"
#include "core/fail.h"
#include "targets/amd_code.h"
#include "targets/programs.h"

namespace anydnn::targets {
namespace {

using vulkan::check;
using vulkan::enumerate;

/// Of the RX 560, RX Vega 64, RX 6900 XT and RX 7900 XTX.
const std::map<std::string, int> kComputeUnits = {
    {"polaris11", 16}, {"vega10", 64}, {"navi21", 80}, {"navi31", 96}};

vulkan::Chip pose_as(const std::string& name) {
  setenv("VK_DRIVER_FILES", installed("radv/usr/share/vulkan/icd.d/radeon_icd.json").c_str(), 1);
  setenv("RADV_FORCE_FAMILY", name.c_str(), 1);
  setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
  const vulkan::Instance& instance = vulkan::instance();
  ensure(instance.handle, "{} {}", instance.failure, instance.complaints);
  const auto handles =
      enumerate(VkPhysicalDevice{}, instance.EnumeratePhysicalDevices, instance.handle);
  vulkan::Chip chip = vulkan::inspect(handles.at(0), settings());
  ensure(chip.info.usable, "{}", chip.info.reason);
  ensure(strcasestr(chip.info.name.c_str(), name.c_str()),
         "RADV already poses as {}; run each of its chips in a process of its own", chip.info.name);
  // The driver knows these only from a real card.
  chip.capabilities.compute_units = kComputeUnits.at(name);
  chip.capabilities.largest_allocation = uint64_t{2} << 30;
  chip.reports_executables = true;
  return chip;
}

class Radv : public Target {
 public:
  explicit Radv(const std::string& name) : context_(pose_as(name)) {
    capabilities = context_.chip.capabilities;
    compiler = text("{}, {}, {}", context_.chip.info.name, context_.chip.info.driver,
                    vulkan::spirv_compiler());
  }

  std::string print(const ir::Kernel& kernel) const override {
    return ir::print_glsl(kernel, context_.chip.glsl);
  }

  std::vector<Compiled> compile(std::span<const Source> sources) const override {
    const Source& source = sources[0];
    VkPipelineCreateFlags flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
    if (source.collected->is_heavy())
      flags |= VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;
    const VkPipelineExecutableInfoKHR executable{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
        .pipeline = create_pipeline(source, flags)};
    Compiled compiled{statistics(executable)};
    if (source.collected->is_heavy()) {
      compiled.listing = assembly(executable);
      count_instructions(compiled.listing, compiled.figures);
    }
    return {compiled};
  }

 private:
#define ANYDNN_CALL(name) \
  reinterpret_cast<PFN_##name>(vulkan::instance().GetDeviceProcAddr(context_.device, #name))

  VkPipeline create_pipeline(const Source& source, VkPipelineCreateFlags flags) const {
    const std::vector<uint32_t> spirv = vulkan::to_spirv(source.text);
    const VkShaderModuleCreateInfo code{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = spirv.size() * sizeof(uint32_t),
                                        .pCode = spirv.data()};
    VkComputePipelineCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = flags,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main"},
        .layout = context_.pipeline_layout};
    check(context_.vk.CreateShaderModule(context_.device, &code, nullptr, &info.stage.module),
          "vkCreateShaderModule");
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo width{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = static_cast<uint32_t>(source.collected->kernel.subgroup_size)};
    if (width.requiredSubgroupSize > 0) {
      info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
      if (context_.chip.pins_subgroups) vulkan::chain(info.stage, width);
    }
    VkPipeline pipeline = VK_NULL_HANDLE;
    check(context_.vk.CreateComputePipelines(context_.device, VK_NULL_HANDLE, 1, &info, nullptr,
                                             &pipeline),
          "vkCreateComputePipelines");
    context_.vk.DestroyShaderModule(context_.device, info.stage.module, nullptr);
    return pipeline;
  }

  Figures statistics(const VkPipelineExecutableInfoKHR& executable) const {
    std::map<std::string, int> values;
    for (const auto& statistic : enumerate(
             VkPipelineExecutableStatisticKHR{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR},
             ANYDNN_CALL(vkGetPipelineExecutableStatisticsKHR), context_.device, &executable)) {
      values[statistic.name] = static_cast<int>(statistic.value.u64);
    }
    const int scratch_words = values.at("Scratch size") / 4 / 64;  // it counts a wave's bytes
    return {.registers = values.at("VGPRs"),
            .spills = std::max(values.at("Spilled VGPRs"), scratch_words),
            .scalar_spills = values.at("Spilled SGPRs"),
            .waves = values.at("Subgroups per SIMD")};
  }

  std::string assembly(const VkPipelineExecutableInfoKHR& executable) const {
    const auto get = ANYDNN_CALL(vkGetPipelineExecutableInternalRepresentationsKHR);
    auto forms = enumerate(
        VkPipelineExecutableInternalRepresentationKHR{
            VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR},
        get, context_.device, &executable);
    ensure(std::string_view(forms.back().name) == "Assembly", "RADV gives no assembly");
    std::string listing(forms.back().dataSize, '\0');
    forms.back().pData = listing.data();
    auto count = static_cast<uint32_t>(forms.size());
    check(get(context_.device, &executable, &count, forms.data()), "getting the assembly");
    return listing.c_str();
  }
#undef ANYDNN_CALL

  const vulkan::Context context_;
};

}  // namespace

std::unique_ptr<Target> make_radv(const std::string& chip) { return std::make_unique<Radv>(chip); }

}  // namespace anydnn::targets
