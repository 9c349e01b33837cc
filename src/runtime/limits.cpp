#include "runtime/limits.h"

#include "core/fail.h"

namespace anydnn::runtime {
namespace {

constexpr int kWidestSubgroup = 128;

template <typename Number>
void cap(Number& value, std::optional<uint64_t> limit) {
  if (limit && std::cmp_less(*limit, value)) value = static_cast<Number>(*limit);
}

}  // namespace

void apply_settings(const Settings& settings, DeviceInfo& info, Capabilities& can) {
  cap(info.memory_bytes, settings.memory_limit);
  cap(can.largest_allocation, settings.allocation_limit);
  can.largest_allocation -= can.largest_allocation % kBlockAlignment;
  cap(can.shared_bytes, settings.shared_limit);
  cap(can.workgroup_size, settings.workgroup_limit);

  can.fp16 &= settings.enabled(Feature::Fp16);
  can.fp64 &= settings.enabled(Feature::Fp64);
  can.float_atomics &= settings.enabled(Feature::FloatAtomics);
  can.unified_memory &= settings.enabled(Feature::UnifiedMemory);
  if (can.subgroup_size > widest_subgroup(settings)) can.subgroup_size = 0;
  if (!settings.enabled(Feature::MatrixUnits)) can.matrix_units.clear();
  can.matrix_row_operations &= settings.enabled(Feature::MatrixRowOperations);
  drop_dependent_features(can);
}

int widest_subgroup(const Settings& settings) {
  int widest = settings.enabled(Feature::Subgroups) ? kWidestSubgroup : 0;
  cap(widest, settings.subgroup_limit);
  cap(widest, settings.workgroup_limit);
  return widest;
}

void drop_dependent_features(Capabilities& can) {
  can.bf16 &= can.fp16;
  if (can.subgroup_size > can.workgroup_size) can.subgroup_size = 0;
  if (!can.fp16 || can.subgroup_size == 0) can.matrix_units.clear();
  can.matrix_row_operations &= !can.matrix_units.empty();
}

void note_withheld(DeviceInfo& info, std::string_view feature, std::string_view why) {
  const std::string note = text("not using {}: {}", feature, why);
  log(LogLevel::Warning, text("{}: {}", info.name, note));
  info.reason += info.reason.empty() ? note : "; " + note;
}

std::string_view driver_in(std::string_view identity) {
  return identity.substr(0, identity.rfind(';'));
}

std::string fingerprint(const Capabilities& can) {
  return text("{} {} {} {:d}{:d}{:d}{:d} {}", can.shared_bytes, can.workgroup_size,
              can.subgroup_size, can.fp16, can.fp64, can.float_atomics, can.matrix_row_operations,
              can.matrix_units.size());
}

void check_limits(const ir::Kernel& kernel, const Capabilities& can) {
  check_limit(kernel.threads, can.workgroup_size, "threads per workgroup");
  check_limit(kernel.shared_bytes(), can.shared_bytes, "bytes of shared memory");
  int width = kernel.subgroup_size;
  ensure(width == 0 || (width == can.subgroup_size && kernel.threads % width == 0),
         "a kernel has {} threads in subgroups of {}, and the device's are {} wide", kernel.threads,
         width, can.subgroup_size);
}

void check_limit(int64_t needed, int64_t limit, const char* what) {
  if (needed <= limit) return;
  fail(ErrorKind::Unsupported, "a kernel needs {} {}, and the device has {}", needed, what, limit);
}

void check_range(Address address, uint64_t bytes) {
  ensure(address.memory && address.offset + bytes <= address.memory->size,
         "a transfer of {} bytes at offset {} leaves its allocation", bytes, address.offset);
}

}  // namespace anydnn::runtime
