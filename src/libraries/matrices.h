#pragma once

#include "core/task.h"

namespace anydnn::libraries {

/// A matmul in the terms of a BLAS: a row-major [m, n] result for each of `batches`.
struct Matrices {
  struct Factor {
    bool transposed = false;  // its columns are contiguous, instead of its rows
    int64_t leading = 0;      // the other stride
    int64_t batch_stride = 0;
  };

  /// Nothing if the strides do not allow it, or a number does not fit 32 bits.
  static std::optional<Matrices> of(const Node& matmul);

  int64_t batches = 1, m = 0, n = 0, k = 0;
  Factor a, b;
};

}  // namespace anydnn::libraries
