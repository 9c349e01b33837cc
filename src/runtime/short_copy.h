// Short copies as a kernel. A copy engine takes longer to get its turn than such a kernel to run.
#pragma once

#include <array>
#include <optional>

#include "runtime/gpu.h"

namespace anydnn::runtime {

/// The arguments of one run.
class ShortCopy {
 public:
  static constexpr uint64_t kMostBytes = 64 << 10;

  /// Nothing if the driver refuses the kernel.
  static std::optional<Dispatch> compile(Gpu& gpu);
  /// Nothing if the kernel cannot serve. It moves whole aligned words, and so may bring a few bytes
  /// from around the source. `page` holds at least kMostBytes.
  static std::optional<ShortCopy> fetch(Address source, uint64_t bytes, Memory& page);

  Bindings bindings() const { return {buffers_, {&words_, 1}}; }
  /// Where the source's first byte arrives.
  const std::byte* fetched() const { return buffers_[1].host() + skipped_; }

 private:
  std::array<Address, 2> buffers_;
  uint64_t words_ = 0, skipped_ = 0;
};

}  // namespace anydnn::runtime
