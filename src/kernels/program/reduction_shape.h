#pragma once

#include "kernels/program/ragged.h"

namespace anydnn::kernels {

/// How a reduction's work is dealt out to threads.
struct ReductionShape {
  /// Neighbouring threads, and a thread's lanes, take different rows. Else they share one.
  bool across_rows = false;
  int width = 1;
  int threads = 1;
  int team = 1;        // threads that share a row
  int64_t splits = 1;  // workgroups that share a row; a second launch merges their states
  int64_t chunk = 0;   // the part of a row that one workgroup takes
  /// Places that a thread takes per round of its loop. If `in_registers`, there is one round.
  int repeats = 1;
  bool in_registers = false;
  std::optional<Raggedness> raggedness;

  int rows_per_group() const { return threads / team * (across_rows ? width : 1); }
};

/// `revisits` says that rows are walked again after a reduction, so they cannot be split.
ReductionShape shape_reduction(const Program& program, bool revisits,
                               const Capabilities& capabilities);

/// The shape of the launch that merges `splits` states for each of `rows`.
ReductionShape shape_merge(int64_t rows, int64_t splits, const Capabilities& capabilities);

}  // namespace anydnn::kernels
