#pragma once

#include "kernels/tile/tiles.h"

namespace anydnn::kernels {

/// The three attention kernels. Each keeps a block of one sequence, its "own" rows, and streams the
/// other sequence past it, so that scores never leave registers and no sum needs atomics.
enum class AttentionPass {
  Forward,        // owns queries
  QueryGradient,  // owns queries
  KeyGradient,    // owns keys and values
};

/// A Candidate, by name.
struct AttentionConfig {
  int32_t teams;
  int32_t team_rows;
  int32_t streamed_rows;
  int32_t holds_own = 0;  // in registers, which leaves their shared memory to the streamed rows
  int32_t matrix_units = 0;
  /// If nonzero, a plain team has this many threads, 64 or 128, each with fewer rows. Shared memory
  /// limits the rows of a workgroup, and this fills a compute unit all the same.
  int32_t team_threads = 0;
  std::array<int32_t, 2> unused = {};
};

/// Sizes and shared memory of one pass. Every sequence has two matrices: queries and output
/// gradients, or keys and values. The first is as wide as a key, the second as a value.
struct AttentionLayout {
  AttentionLayout(const AttentionConfig& config, AttentionPass pass, DType type, int64_t key_size,
                  int64_t value_size, const Capabilities& capabilities);

  bool fits(const Capabilities& capabilities) const;
  // For each thread.
  int accumulators() const;
  int held_elements() const;
  int registers() const;  // an estimate

  AttentionConfig config;
  AttentionPass pass;
  TileFormat format;
  int threads;
  int own_rows;
  std::array<int, 2> widths;  // padded to whole fragments

  // Starts in shared memory, in packs.
  std::array<int, 2> own, streamed;
  std::array<int, 3> statistics;  // per query: log-sum-exp, its remainder, sum(dout * out)
  int counting;                   // the numbers 0, 1, 2 ...
  int scratch, scratch_packs;     // per team
  int weights, weights_packs;     // per team
  int end;

  int counted() const { return std::max(config.team_rows, config.streamed_rows); }
  int queries() const {
    return pass == AttentionPass::KeyGradient ? config.streamed_rows : own_rows;
  }
};

}  // namespace anydnn::kernels
