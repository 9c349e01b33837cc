// Intel's GPUs under the offline form of their OpenCL compiler.
#include "core/fail.h"
#include "ir/dpas.h"
#include "ir/opencl.h"
#include "targets/programs.h"
#include "targets/target.h"

namespace anydnn::targets {
namespace {

/// A number in the description that a binary holds as text, or 0.
int field_of(const std::string& binary, const std::string& name) {
  const size_t at = binary.find(" " + name + ":");
  return at == binary.npos ? 0 : std::stoi(binary.substr(at + name.size() + 2, 32));
}

class Ocloc : public Target {
 public:
  /// The integrated GPU of Tiger Lake, the Arc A770 or the Arc B580.
  explicit Ocloc(const std::string& chip) : chip_(chip) {
    capabilities = {.largest_allocation = uint64_t{2} << 30,
                    .shared_bytes = 64 << 10,
                    .workgroup_size = chip == "tgllp" ? 512 : 1024,
                    .subgroup_size = 16,
                    .compute_units = chip == "tgllp" ? 12
                                     : chip == "dg2" ? 64
                                                     : 20,
                    .buffers_per_kernel = 64,
                    .fp16 = true,
                    .family = ChipFamily::Intel};
    if (chip != "tgllp") ir::add_dpas_capabilities(chip == "dg2" ? 8 : 16, capabilities);
    compiler = text("ocloc {} (IGC {}) for {} {}", version_of("intel-ocloc"), version_of("libigc2"),
                    chip, dialect_.build_options());
  }

  std::string print(const ir::Kernel& kernel) const override {
    return ir::print_opencl(kernel, dialect_);
  }

  std::vector<Compiled> compile(std::span<const Source> sources) const override {
    const Workshop workshop;
    const Collected& collected = *sources[0].collected;
    write_file(workshop.path("kernel.cl"), sources[0].text);
    workshop.run("ocloc", text("compile -q -file kernel.cl -device {} -options '{}' -o kernel.bin",
                               chip_, dialect_.build_options()));
    const std::string binary = read_file(workshop.path("kernel.bin"));
    const int lanes = field_of(binary, "simd_size");
    ensure(lanes > 0, "ocloc made no kernel");
    const int register_bytes = chip_ == "bmg" ? 64 : 32;  // which all lanes share
    Compiled compiled{{.registers = field_of(binary, "grf_count") * register_bytes / 4 / lanes,
                       .spills = field_of(binary, "spill_size") / 4 / lanes}};
    if (collected.is_tiled() && !capabilities.matrix_units.empty()) {
      workshop.run("ocloc", text("disasm -file kernel.bin -device {} -dump parts", chip_));
      compiled.listing =
          read_file(workshop.path(text("parts/.text.{}.asm", ir::kOpenclEntryPoint)));
      compiled.figures.matrix_instructions = count_in(compiled.listing, " dpas.");
    }
    return {compiled};
  }

 private:
  const std::string chip_;
  const ir::OpenclOptions dialect_ = {.large_registers = chip_ == "bmg"};
};

}  // namespace

std::unique_ptr<Target> make_ocloc(const std::string& chip) {
  return std::make_unique<Ocloc>(chip);
}

}  // namespace anydnn::targets
