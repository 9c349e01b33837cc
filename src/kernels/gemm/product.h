#pragma once

#include "kernels/tile/matrix_view.h"

namespace anydnn::kernels {

/// A batch of matrix products, in the terms that the one matmul kernel takes.
struct Product {
  MatrixView left;    // [m, depth]
  MatrixView right;   // [n, depth]
  MatrixView result;  // [m, n], giving the row-major index in the anchor's output
  int64_t depth = 0;  // 0 if the result is all zeros

  int64_t batches() const { return size_of(result.batch); }
  int64_t m() const { return size_of(result.rows); }
  int64_t n() const { return size_of(result.columns); }
};

/// The products that together give every element of a matmul's or a convolution's output once.
std::vector<Product> products_of(const Node& node);

}  // namespace anydnn::kernels
