#include "graph/guards.h"

#include <algorithm>

namespace anydnn::graph {
namespace {

constexpr uint64_t kGuardBytes = runtime::kBlockAlignment;
// A guard is no NaN, so that a stray write of NaN shows too.
constexpr std::byte kGuard{0xA5}, kNotANumber{0xFF};

}  // namespace

runtime::Address Guards::allocate(uint64_t bytes, runtime::Block& block) {
  block = device_.pool().allocate(bytes + 2 * kGuardBytes);
  std::vector<std::byte> contents(bytes + 2 * kGuardBytes, kGuard);
  std::fill_n(contents.begin() + kGuardBytes, bytes, kNotANumber);
  device_.upload(block.address(), contents);
  guards_.push_back(block.address());
  guards_.push_back(block.address() + kGuardBytes + bytes);
  return block.address() + kGuardBytes;
}

bool Guards::intact() const {
  return std::ranges::all_of(guards_, [&](runtime::Address guard) {
    std::byte seen[kGuardBytes];
    device_.download(guard, seen);
    return std::ranges::count(seen, kGuard) == kGuardBytes;
  });
}

}  // namespace anydnn::graph
