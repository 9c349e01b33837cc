#pragma once

#include "backends/cpu/cpu.h"
#include "backends/cpu/values.h"

namespace anydnn::cpu {

/// The indices for a block, which are int32 or int64.
struct BlockIndices {
  const void* data;
  int bytes;
  simd::Strides steps;
};

/// Computes a block of a Gather into dense rows, or into the list of its rows if it has
/// `lists_rows`.
void gather_block(const Value& gather, const Block& block, const BlockIndices& indices,
                  const Arguments& arguments, std::byte* out);

}  // namespace anydnn::cpu
