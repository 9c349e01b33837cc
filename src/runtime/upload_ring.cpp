#include "runtime/upload_ring.h"

#include <algorithm>
#include <cstring>

#include "core/integers.h"
#include "runtime/memory.h"

namespace anydnn::runtime {
namespace {

/// Twice this stays in the processor's cache.
constexpr uint64_t kCachedBytes = 384 << 10;

}  // namespace

UploadRing::Staged UploadRing::stage(std::span<const std::byte> source) {
  // While the device keeps up, small uploads take turns in the beginnings of two pages.
  const int other = page_ == 0 ? 1 : 0;
  if (used_ == kPageBytes) {
    turn_to((page_ + 1) % kPages);
  } else if (used_ >= kCachedBytes && (!pages_[other].was_left || is_copied(other))) {
    turn_to(other);
  }
  std::byte*& memory = pages_[page_].memory;
  if (!memory) memory = pin(page_);
  const uint64_t bytes = std::min<uint64_t>(source.size(), kPageBytes - used_);
  const Staged staged{page_, used_, {memory + used_, bytes}};
  std::memcpy(memory + used_, source.data(), bytes);
  used_ += round_up(static_cast<int64_t>(bytes), kBlockAlignment);
  return staged;
}

void UploadRing::rewind() {
  page_ = 0;
  used_ = 0;
}

void UploadRing::turn_to(int page) {
  leave(page_, used_ == kPageBytes);
  pages_[page_].was_left = true;
  if (pages_[page].was_left) await_copies(page);
  page_ = page;
  used_ = 0;
}

}  // namespace anydnn::runtime
