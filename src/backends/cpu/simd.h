// The inner loops, each built for several instruction sets. The processor's best one is called.
// In them a Bool is an int32 that holds 0 or 1.
#pragma once

#include <cstdint>

#include "core/primitive.h"

namespace anydnn::cpu::simd {

inline constexpr int kWidestVectorBytes = 64;

struct Strides {
  int64_t row, column;
};

/// out[i] = f(a[i], b[i], c[i]). `out` may be an argument whose elements have its size.
using MapKernel = void (*)(void* out, const void* a, const void* b, const void* c, int64_t count);

/// An argument that may repeat along either axis of a block. Its column stride is 0 or 1.
struct Broadcast {
  const void* data;
  Strides steps;
  bool is_listed = false;  // `data` holds the address of each row
};
/// A MapKernel that spreads its arguments over the dense rows of `out` as it reads them.
using BroadcastKernel = void (*)(void* out, const Broadcast* arguments, int64_t rows,
                                 int64_t columns);

struct MapLoops {
  MapLoops(MapKernel dense = nullptr, BroadcastKernel broadcast = nullptr)
      : dense(dense), broadcast(broadcast) {}

  MapKernel dense;
  BroadcastKernel broadcast;  // only for quick functions of several arguments
};

/// Null where only a scalar loop exists: elementwise.h has every function and cast.
MapLoops map_loops(MapOp op, DType type);
/// a * b + c in float32. The product is rounded, so the bits are those of the two maps.
MapLoops multiply_add_loops();
MapKernel cast_kernel(DType from, DType to);
/// From a type as memory holds it to its compute type, and back. Null where the two are the same.
MapKernel widen_kernel(DType type);
MapKernel narrow_kernel(DType type);

/// Folds a dense matrix into running totals, which are double or int64.
using ReduceKernel = void (*)(void* totals, const void* values, int64_t rows, int64_t columns);

/// For Sum, Prod, Min and Max. There is a total for each column, or else for each row.
ReduceKernel reduce_kernel(ReduceOp op, DType type, bool per_column);

using CopyKernel = void (*)(void* target, Strides to, const void* source, Strides from,
                            int64_t rows, int64_t columns);
CopyKernel copy_kernel(int element_bytes);

/// out[i] = first + i * step, as integers of 4 or 8 bytes.
using CountKernel = void (*)(void* out, int64_t first, int64_t step, int64_t count);
CountKernel count_kernel(int element_bytes);

/// out(i, j) = table(i, indices[j]), for elements of 4 bytes and rows that lie a pitch apart.
struct RowGather {
  void* out;
  const void* table;
  const void* indices;
  int64_t out_pitch, table_pitch;
  int64_t rows, columns, limit;
};
/// Stops before a vector that has an index outside [0, limit). Returns how many columns are done.
using GatherKernel = int64_t (*)(const RowGather& gather);
GatherKernel gather_kernel(int index_bytes);
/// With an index for each row instead: out(i, j) = table(i, indices[i] * stride + j). Stops at an
/// index outside [0, limit). Returns how many rows are done.
using PickKernel = int64_t (*)(const RowGather& gather, int64_t stride);
PickKernel pick_kernel(int index_bytes);

/// For each channel, the greatest of the pixels of `image` at `positions`, and its position.
using MaxPoolKernel = void (*)(void* greatest, int32_t* where, const void* image,
                               const int32_t* positions, int64_t count, int64_t channels);
MaxPoolKernel max_pool_kernel(DType type);

/// x = (x + shift) * scale.
void shift_and_scale(float* values, int64_t count, float shift, float scale);
/// x = exp(x + shift). Returns the sum of the results.
float shift_and_exp(float* values, int64_t count, float shift);

/// c[c_rows[i] + j] (+)= the sum over k of a[a_rows[i] + a_depth[k]] * b(k, j).
struct PackedProduct {
  const void* a;
  const int64_t* a_rows;
  const int64_t* a_depth;
  const void* b;  // aligned panels of [depth, panel_width], one after another
  void* c;
  const int64_t* c_rows;
  int64_t rows, columns, depth;
  int64_t panel_width;
  bool accumulate;
  /// Column j reads `a` j elements further on, and may read a vector past the last column.
  bool depthwise;
};

/// These take Float32 or Float64.
int64_t panel_width(DType type, int64_t columns);
void multiply(DType type, const PackedProduct& product);

/// c = a times b, where packing b would cost more than the product. `a` and `c` are dense.
struct ThinProduct {
  static constexpr int64_t kMostRows = 4;

  const float* a;
  const float* b;
  Strides b_strides;  // one of them is 1
  float* c;
  int64_t rows, columns, depth;
};
void multiply(const ThinProduct& product);

}  // namespace anydnn::cpu::simd
