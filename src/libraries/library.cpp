#include "libraries/library.h"

#include <algorithm>
#include <bit>

#include "libraries/tasks.h"

namespace anydnn::libraries {

Operand Recipe::scratch(DType type, const Dims& sizes) {
  const int slot = kFirstScratchSlot + static_cast<int>(scratch_bytes.size());
  scratch_bytes.push_back(sizes.product() * size_of(type));
  return {.dtype = type, .slot = slot, .layout = Layout::contiguous(sizes)};
}

Operand Recipe::workspace(uint64_t bytes) {
  return scratch(DType::UInt8, {std::max<int64_t>(static_cast<int64_t>(bytes), 1)});
}

int alignment_of(const Operand& operand) {
  return 1 << std::countr_zero(operand.layout.offset * size_of(operand.dtype) | kSlotAlignment);
}

uint64_t workspace_limit(const Problem& problem) {
  constexpr double kAlwaysAllowed = 32 << 20;  // what cuBLAS recommends for its largest chips
  return static_cast<uint64_t>(std::max(kAlwaysAllowed, 2 * bytes_of(problem.task)));
}

}  // namespace anydnn::libraries
