#include <sys/utsname.h>

#include "checks.h"
#include "commands.h"
#include "core/fail.h"
#include "libraries/catalog.h"
#include "runtime/device.h"
#include "runtime/family.h"

extern "C" char** environ;  // macOS declares it in no header

namespace anydnn::cli {
namespace {

constexpr DType kTypes[] = {DType::Float32, DType::Float16, DType::BFloat16};

void print_system() {
  utsname system{};
  uname(&system);
  fmt::println("anydnn {} on {} {} {}", ANYDNN_VERSION, system.sysname, system.release,
               system.machine);
  for (char** entry = environ; *entry; ++entry) {
    std::string_view variable = *entry;
    for (const char* prefix : {"ANYDNN_", "VK_", "MVK_", "OCL_", "RUSTICL_", "HSA_"}) {
      if (variable.starts_with(prefix)) fmt::println("{}", variable);
    }
  }
  fmt::println("");
  print_devices();
}

void print_capabilities(Device device) {
  const Capabilities& can = device.impl().capabilities();
  auto line = [](const char* name, const auto& value) { fmt::println("  {:24}{}", name, value); };
  fmt::println("\n{} ({})", device.id(), device.info().name);
  line("largest allocation", runtime::byte_count(can.largest_allocation));
  line("unified memory", can.unified_memory);
  line("compute units", can.compute_units);
  line("float64", can.fp64);
  for (const auto& [name, status] : libraries::Catalog::of(device.impl()).report()) {
    line(name.c_str(), status);
  }
  if (!device.impl().gpu()) return;
  line("family", runtime::name_of(can.family));
  line("shared memory", runtime::byte_count(can.shared_bytes));
  line("workgroup size", can.workgroup_size);
  line("subgroup size", can.subgroup_size);
  line("float16 conversion", can.fp16);
  line("float atomics", can.float_atomics);
  if (can.matrix_units.empty()) line("matrix unit", "none");
  for (const MatrixUnit& unit : can.matrix_units) {
    line("matrix unit", text("{}x{}x{} {}", unit.m, unit.n, unit.k, unit.input));
  }
  line("matrix row operations", can.matrix_row_operations);
}

}  // namespace

int doctor(Device device) {
  print_system();
  print_capabilities(device);
  fmt::println("\n  {:24}{:10}{:10}{}", "check", name_of(kTypes[0]), name_of(kTypes[1]),
               name_of(kTypes[2]));
  std::vector<std::string> failures;
  for (const Check& check : checks()) {
    fmt::print("  {:24}", check.name);
    for (DType type : kTypes) {
      std::fflush(stdout);  // if the driver crashes, the report shows where
      const char* mark = "ok";
      try {
        check.run({device, type});
      } catch (const Error& error) {
        failures.push_back(text("{}, {}: {}", check.name, type, error.what()));
        mark = "FAILED";
      }
      fmt::print("{:{}}", mark, type == kTypes[2] ? 0 : 10);
    }
    fmt::println("");
  }
  fmt::println("");
  for (const std::string& failure : failures) fmt::println("{}", failure);
  const size_t total = checks().size() * std::size(kTypes);
  fmt::println("{} of {} checks passed", total - failures.size(), total);
  return failures.empty() ? 0 : 1;
}

}  // namespace anydnn::cli
