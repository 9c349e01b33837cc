// A tensor seen as a batch of matrices. This is all that sets a convolution apart from a product.
#pragma once

#include <array>
#include <vector>

#include "kernels/common/kernel_builder.h"

namespace anydnn::kernels {

/// One digit of a mixed-radix index, and how far a step of it moves.
struct Digit {
  int64_t size = 1;
  int64_t stride = 0;  // in elements of memory; may be negative
  int axis = -1;       // the spatial axis that it moves along, if any
  int64_t step = 0;    // how far along that axis
};

/// Outermost first.
using Digits = std::vector<Digit>;

int64_t size_of(const Digits& digits);

/// An element is at the sum of its row's, column's and batch's moves. It reads as zero if that
/// leaves [0, extent) on a spatial axis.
struct MatrixView {
  Operand operand;
  Digits batch, rows, columns;
  int64_t offset = 0;
  std::array<int64_t, 3> origin = {};
  std::array<int64_t, 3> extent = {};

  /// The same view without bounds that cannot be crossed, and with as few digits as will do.
  MatrixView simplified() const;
  MatrixView transposed() const;
  /// How many elements of a row, up to `limit`, one aligned access can take.
  int run_length(int limit) const;
};

/// Turns an index into its moves, in a kernel.
class Indexer {
 public:
  struct Moves {
    Value offset;
    std::array<Value, 3> spatial;
  };

  Indexer(KernelBuilder& b, const Digits& digits);
  Moves operator()(Value index) const;

 private:
  Digits digits_;
  Unraveller unravel_;
  Values strides_, steps_;
};

}  // namespace anydnn::kernels
