// AMD's chips under ROCm's compiler.
#include "backends/hip/hiprtc.h"

#include <elf.h>

#include <map>
#include <nlohmann/json.hpp>

#include "backends/hip/chips.h"
#include "core/integers.h"
#include "ir/cuda.h"
#include "ir/hip.h"
#include "targets/amd_code.h"
#include "targets/programs.h"

namespace anydnn::targets {
namespace {

constexpr int kRocm = 6;

/// Of the RX 580, RX Vega 64, RX 6900 XT, RX 7900 XTX, RX 9070 XT, MI210 and MI300X.
const std::map<std::string, int> kComputeUnits = {{"gfx803", 36},  {"gfx900", 64},  {"gfx1030", 80},
                                                  {"gfx1100", 96}, {"gfx1201", 64}, {"gfx90a", 104},
                                                  {"gfx942", 304}};

/// The parts of a code object, which is an ELF file.
struct CodeObject {
  explicit CodeObject(std::string_view file) {
    const auto header = at<Elf64_Ehdr>(file, 0);
    auto section = [&](int index) {
      return at<Elf64_Shdr>(file, header.e_shoff + index * sizeof(Elf64_Shdr));
    };
    for (int i = 0; i < header.e_shnum; ++i) {
      const std::string_view content = file.substr(section(i).sh_offset, section(i).sh_size);
      if (section(i).sh_type == SHT_NOTE) {
        const auto note = at<Elf64_Nhdr>(content, 0);
        metadata = nlohmann::json::from_msgpack(
            content.substr(sizeof note + round_up(note.n_namesz, 4), note.n_descsz));
      }
      if (section(i).sh_type != SHT_SYMTAB) continue;
      for (size_t offset = 0; offset < content.size(); offset += sizeof(Elf64_Sym)) {
        const auto symbol = at<Elf64_Sym>(content, offset);
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
        const Elf64_Shdr home = section(symbol.st_shndx);
        const char* name = &file[section(section(i).sh_link).sh_offset + symbol.st_name];
        functions[name] =
            file.substr(home.sh_offset + symbol.st_value - home.sh_addr, symbol.st_size);
      }
    }
  }

  template <typename Part>
  static Part at(std::string_view bytes, size_t offset) {
    Part part;
    ensure(bytes.copy(reinterpret_cast<char*>(&part), sizeof part, offset) == sizeof part,
           "a code object is cut short");
    return part;
  }

  nlohmann::json metadata;
  std::map<std::string, std::string_view> functions;
};

class Disassembler {
 public:
  explicit Disassembler(const std::string& chip) {
    const runtime::Library comgr(installed("hiprtc/lib/libamd_comgr.so.2"));
    int (*create)(const char*, decltype(&read), decltype(&print), void (*)(uint64_t, void*),
                  uint64_t*) = nullptr;
    comgr.need(create, "amd_comgr_create_disassembly_info");
    comgr.need(disassemble_, "amd_comgr_disassemble_instruction");
    const std::string target = "amdgcn-amd-amdhsa--" + chip;
    ensure(create(
               target.c_str(), read, print, [](uint64_t, void*) {}, &handle_) == 0,
           "comgr cannot disassemble for {}", chip);
  }

  /// As count_instructions() takes it. Labels are addresses.
  std::string operator()(std::string_view code) const {
    std::map<uint64_t, std::string> lines, labels;
    for (uint64_t address = 0, size = 0; address < code.size(); address += size) {
      Reading reading{code};
      ensure(disassemble_(handle_, address, &reading, &size) == 0, "an instruction is unknown");
      std::string& line = lines[address] = reading.line;
      if (!line.starts_with("\ts_branch") && !line.starts_with("\ts_cbranch")) continue;
      // A branch counts words from the next instruction, in its low 16 bits.
      const uint64_t target = address + size + 4 * int64_t{CodeObject::at<int16_t>(code, address)};
      line = text("{} {}", line.substr(0, line.find(' ')), target);
      labels[target] = text("{}:\n", target);
    }
    std::string listing;
    for (const auto& [address, line] : lines) listing += labels[address] + line + "\n";
    return listing;
  }

 private:
  struct Reading {
    std::string_view code;
    std::string line;
  };
  static uint64_t read(uint64_t from, char* to, uint64_t size, void* reading) {
    return static_cast<Reading*>(reading)->code.copy(to, size, from);
  }
  static void print(const char* line, void* reading) {
    static_cast<Reading*>(reading)->line = line;
  }

  int (*disassemble_)(uint64_t handle, uint64_t address, void* reading, uint64_t* size) = nullptr;
  uint64_t handle_ = 0;
};

/// A compute unit of Polaris or Vega has 64 KiB of shared memory, and four SIMDs. Each has 256
/// registers for each lane, and room for ten waves.
int waves_on_gcn(int registers, const ir::Kernel& kernel) {
  const int64_t groups = (64 << 10) / round_up(std::max(1, kernel.shared_bytes()), 512);
  return static_cast<int>(std::min<int64_t>(
      {10, 256 / round_up(std::max(1, registers), 4), groups * ceil_div(kernel.threads, 64) / 4}));
}

class Hiprtc : public Target {
 public:
  explicit Hiprtc(const std::string& chip)
      : rtc_(hip::Hiprtc::find(chip, kRocm)), disassembler_(chip) {
    capabilities = hip::capabilities_of(chip, kComputeUnits.at(chip));
    compiler = rtc_.description();
    batch = 32;
  }

  std::string print(const ir::Kernel& kernel) const override {
    return ir::print_hip(kernel, capabilities.matrix_layout);
  }

  std::vector<Compiled> compile(std::span<const Source> sources) const override {
    const std::string file = rtc_.compile(in_one_unit(sources, ir::kCudaEntryPoint));
    const CodeObject object(file);
    std::map<std::string, Figures> figures;
    for (const nlohmann::json& kernel : object.metadata.at("amdhsa.kernels")) {
      const int scratch_bytes = kernel.at(".private_segment_fixed_size");
      figures[kernel.at(".name")] = {
          .registers = kernel.at(".vgpr_count"),
          .spills = std::max(kernel.at(".vgpr_spill_count").get<int>(), scratch_bytes / 4),
          .scalar_spills = kernel.at(".sgpr_spill_count")};
    }
    std::vector<Compiled> results;
    for (const Source& source : sources) {
      const std::string name = text("kernel{}", results.size());
      Compiled& compiled = results.emplace_back(figures.at(name));
      if (capabilities.family == ChipFamily::Polaris || capabilities.family == ChipFamily::Vega)
        compiled.figures.waves = waves_on_gcn(compiled.figures.registers, source.collected->kernel);
      if (!source.collected->is_heavy()) continue;
      compiled.listing = disassembler_(object.functions.at(name));
      count_instructions(compiled.listing, compiled.figures);
    }
    return results;
  }

 private:
  const hip::Hiprtc rtc_;
  const Disassembler disassembler_;
};

}  // namespace

std::unique_ptr<Target> make_hiprtc(const std::string& chip) {
  return std::make_unique<Hiprtc>(chip);
}

}  // namespace anydnn::targets
