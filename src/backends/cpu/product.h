// The one matrix product behind matmul, convolution and attention.
#pragma once

#include "backends/cpu/interpreter.h"

namespace anydnn::cpu {

/// Element (i, j) is at data + rows.offset(i) + columns.offset(j), in elements of `type`.
struct Matrix {
  const std::byte* data;
  DType type;
  Walk rows, columns;

  Matrix transposed() const { return {data, type, columns, rows}; }
};

/// Which part of a times b to compute. At most kTallestTile rows.
struct ProductTile {
  Range rows, depth, columns;
};

inline constexpr int64_t kTallestTile = 512;

/// Computes a tile on the calling thread, into rows of the compute type `pitch` elements apart.
void multiply_tile(const Matrix& a, const Matrix& b, const ProductTile& tile, void* out,
                   int64_t pitch, bool accumulate = false);

/// A batch of products a times b. Element (i, j) of product p has the position
/// out_offset + out_batch.offset(p) + out_rows.offset(i) + j in the result.
struct Product {
  Matrix a, b;
  Walk a_batch, b_batch, out_batch;
  Walk out_rows;
  int64_t out_offset = 0;
  /// Column j takes `a` from j elements further on. Then `a` has its compute type, and memory for
  /// one more vector after its end.
  bool depthwise = false;
};

/// Computes on all threads into `result`, which has the compute type.
void multiply(const Product& product, std::byte* result, bool accumulate = false);

/// The same into an epilogue. The rows of one product must be consecutive rows of the result.
void multiply(const Product& product, const Epilogue& epilogue, const Arguments& arguments);

}  // namespace anydnn::cpu
