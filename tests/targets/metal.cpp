// Apple's GPUs, as far as the translation from SPIR-V to Metal source that MoltenVK runs.
#include "backends/vulkan/spirv.h"
#include "ir/glsl.h"
#include "targets/programs.h"
#include "targets/target.h"

namespace anydnn::targets {
namespace {

constexpr const char* kOptions = "--msl --msl-version 30100";

class Metal : public Target {
 public:
  Metal() {
    // An M1. The matrices are Metal's own, whether or not a MoltenVK offers them.
    capabilities = {.largest_allocation = uint64_t{2} << 30,
                    .unified_memory = true,
                    .shared_bytes = 32 << 10,
                    .workgroup_size = 1024,
                    .subgroup_size = 32,
                    .compute_units = 8,
                    .buffers_per_kernel = 128,
                    .fp16 = true,
                    .float_atomics = true,
                    .matrix_units = {{DType::Float16, 8, 8, 8}}};
    capabilities.family = ChipFamily::Apple;
    compiler = "spirv-cross " + version_of("spirv-cross") + " " + kOptions;
  }

  std::string print(const ir::Kernel& kernel) const override {
    return ir::print_glsl(kernel, {.preserve_specials_32 = true, .preserve_specials_16 = true});
  }

  std::vector<Compiled> compile(std::span<const Source> sources) const override {
    const std::vector<uint32_t> spirv = vulkan::to_spirv(sources[0].text);
    write_file(workshop_.path("kernel.spv"),
               {reinterpret_cast<const char*>(spirv.data()), std::span(spirv).size_bytes()});
    const std::string metal = workshop_.run("spirv-cross", std::string(kOptions) + " kernel.spv");
    return {{{.matrix_instructions = count_in(metal, "simdgroup_multiply_accumulate")}, metal}};
  }

 private:
  const Workshop workshop_;
};

}  // namespace

std::unique_ptr<Target> make_metal(const std::string& /*chip*/) {
  return std::make_unique<Metal>();
}

}  // namespace anydnn::targets
