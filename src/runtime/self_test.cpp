#include "runtime/self_test.h"

#include "core/fail.h"
#include "runtime/disk_cache.h"
#include "runtime/limits.h"
#include "runtime/probes.h"

namespace anydnn::runtime {
namespace {

constexpr std::string_view kCacheKind = "passed-tests";
constexpr size_t kLongestRefusal = 300;

std::vector<uint32_t> run(Gpu& gpu, const CompiledKernel* kernel, std::vector<uint32_t> words) {
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(words));
  const std::unique_ptr<Memory> memory = gpu.allocate(bytes.size());
  if (!memory) fail(ErrorKind::OutOfMemory, "{} has no free memory", gpu.info().id);
  const Address start{memory.get()};
  gpu.upload(start, bytes);
  gpu.time(*gpu.record({{.kernel = kernel, .arguments = {{ir::Argument::Kind::Buffer, 0}}}}),
           {{&start, 1}});
  gpu.download(start, bytes);
  return words;
}

/// What is wrong, or nothing. Only a pass is kept: a newer compiler or library may cure a fault.
std::string fault_in(Gpu& gpu, const Probe& probe) {
  const Digest key =
      digest_of(text("{}\n{:x}\n{:x}", driver_in(gpu.identity()), probe.kernel.digest.low,
                     digest_of(std::as_bytes(std::span(probe.after))).low));
  if (read_cache(kCacheKind, key)) return {};

  std::string refusal;
  const ir::Kernel* const kernels[] = {&probe.kernel};
  const CompiledKernel* compiled = gpu.compile(kernels, refusal)[0];
  if (!compiled) return text("a test did not compile ({})", refusal.substr(0, kLongestRefusal));
  if (run(gpu, compiled, probe.before) != probe.after) return "a test gave wrong answers";
  write_cache(kCacheKind, key, "passed");
  return {};
}

}  // namespace

void self_test(Gpu& gpu, DeviceInfo& info, Capabilities& can) {
  if (const std::string fault = fault_in(gpu, basic_probe(can)); !fault.empty()) {
    fail(ErrorKind::Device,
         "its driver is faulty or does not know this chip, and a newer one may help: {}", fault);
  }
  auto fails = [&](std::string_view feature, const Probe& probe) {
    const std::string fault = fault_in(gpu, probe);
    if (!fault.empty()) note_withheld(info, feature, fault);
    return !fault.empty();
  };
  if (can.subgroup_size > 0 && fails("subgroups", subgroup_probe(can))) can.subgroup_size = 0;
  if (can.fp16 && fails("float16 conversion", half_probe())) can.fp16 = false;
  if (can.bf16 && fails("bfloat16 conversion", bfloat_probe())) can.bf16 = false;
  if (can.float_atomics && fails("float atomics", atomic_probe(can))) can.float_atomics = false;
  if (can.fp64 && fails("float64", double_probe())) can.fp64 = false;
  drop_dependent_features(can);

  std::vector<MatrixUnit> working;
  for (const MatrixUnit& unit : can.matrix_units) {
    const std::string name =
        text("the {}x{}x{} {} matrix unit", unit.m, unit.n, unit.k, unit.input);
    if (!fails(name, matrix_probe(unit, can))) working.push_back(unit);
  }
  can.matrix_units = working;
  drop_dependent_features(can);
}

}  // namespace anydnn::runtime
