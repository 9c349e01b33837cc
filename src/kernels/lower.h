// Turns tasks into GPU launches. Every kernel is written once, in the language of src/ir.
#pragma once

#include <array>
#include <vector>

#include "core/capabilities.h"
#include "core/task.h"
#include "ir/kernel.h"

namespace anydnn::kernels {

struct Launch {
  ir::Kernel kernel;
  std::vector<ir::Argument> arguments;
  uint32_t groups = 1;
  double flops = 0;  // estimates
  double bytes = 0;
  bool waits = true;  // for the task's launches before it
};

/// One way to run a task. Only the task's own kernel knows what the numbers mean.
using Candidate = std::array<int32_t, 8>;

/// The launches of one task, and what building them needs.
class Lowering {
 public:
  Lowering(const Capabilities& capabilities, int fault_slot, int first_scratch_slot)
      : capabilities(capabilities),
        fault_slot(fault_slot),
        first_scratch_slot(first_scratch_slot) {}

  /// A contiguous buffer that lasts as long as the task.
  Operand scratch(DType type, const Dims& sizes);

  const Capabilities& capabilities;
  const int fault_slot;
  const int first_scratch_slot;
  std::vector<Launch> launches;
  std::vector<uint64_t> scratch_bytes;
};

/// Every candidate gives the right result, and the first is the best guess. Never empty.
std::vector<Candidate> candidates(const Task& task, const Capabilities& capabilities);

void lower(const Task& task, const Candidate& candidate, Lowering& lowering);

/// Whether the attention kernels fit the device for this type and these head sizes.
bool fits_attention(const Capabilities& capabilities, DType type, int64_t key_size,
                    int64_t value_size);

}  // namespace anydnn::kernels
