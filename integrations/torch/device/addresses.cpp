#include "device/addresses.h"

#include <c10/util/Exception.h>

#include <mutex>
#include <vector>

#include "device/spin_lock.h"

namespace anydnn_torch {
namespace {

constexpr uintptr_t kBase = uintptr_t{1} << 62, kSlotBytes = uintptr_t{1} << 38;

SpinLock mutex;
// Never destroyed, since tensors may outlive every static object.
auto& slots = *new std::vector<Buffer*>;
auto& free_slots = *new std::vector<size_t>;

uintptr_t from_base(const void* address) { return reinterpret_cast<uintptr_t>(address) - kBase; }

}  // namespace

void* claim_address(Buffer& buffer, size_t bytes) {
  const std::scoped_lock lock(mutex);
  TORCH_CHECK_WITH(
      OutOfMemoryError,
      bytes <= kSlotBytes && (!free_slots.empty() || slots.size() < kBase / kSlotBytes),
      "anydnn holds up to 2^24 storages of up to 256 GiB; tried to add one of ", bytes, " bytes");
  if (free_slots.empty()) {
    free_slots.push_back(slots.size());
    slots.push_back(nullptr);
  }
  const size_t slot = free_slots.back();
  free_slots.pop_back();
  slots[slot] = &buffer;
  return reinterpret_cast<void*>(kBase + slot * kSlotBytes);  // NOLINT(performance-no-int-to-ptr)
}

void release_address(const void* start) {
  const std::scoped_lock lock(mutex);
  slots[free_slots.emplace_back(from_base(start) / kSlotBytes)] = nullptr;
}

Place find_address(const void* address) {
  const std::scoped_lock lock(mutex);
  const size_t slot = from_base(address) / kSlotBytes;
  TORCH_CHECK(slot < slots.size() && slots[slot] != nullptr, "no anydnn storage has the address ",
              address);
  return {*slots[slot], from_base(address) % kSlotBytes};
}

}  // namespace anydnn_torch
