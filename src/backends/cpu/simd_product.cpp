#include <algorithm>

#include "backends/cpu/simd.h"
#include "backends/cpu/simd_targets.h"
#include "core/integers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_product.cpp"
#include <hwy/foreach_target.h>
// This must follow foreach_target.h.
#include "backends/cpu/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace anydnn::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr bool kHas32Registers = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3;  // else 16
// A tile of sums takes three quarters of the vector registers.
constexpr int kTileRows = kHas32Registers ? 8 : 6;
constexpr int kTileVectors = kHas32Registers ? 3 : 2;
constexpr int kDepthwiseTileRows = 3;

template <typename T, int kRows, int kVectors, bool kDepthwise>
HWY_NOINLINE void multiply_tile(const PackedProduct& product, int64_t row, int64_t column) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const int64_t rows = std::min<int64_t>(kRows, product.rows - row);
  const T* a[kRows];
  hn::Vec<decltype(d)> sums[kRows][kVectors];
  HWY_UNROLL(8)
  for (int i = 0; i < kRows; ++i) {
    // Rows past the end repeat the last one.
    a[i] = static_cast<const T*>(product.a) + product.a_rows[row + std::min<int64_t>(i, rows - 1)] +
           (kDepthwise ? column : 0);
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(d);
  }

  const T* b = static_cast<const T*>(product.b) + column * product.depth;
  const int64_t* const end = product.a_depth + product.depth;
  for (const int64_t* k = product.a_depth; k != end; ++k, b += product.panel_width) {
    hn::Vec<decltype(d)> right[kVectors];
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) right[j] = hn::Load(d, b + j * kLanes);
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) {
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j) {
        const auto left = kDepthwise ? hn::LoadU(d, a[i] + *k + j * kLanes) : hn::Set(d, a[i][*k]);
        sums[i][j] = hn::MulAdd(left, right[j], sums[i][j]);
      }
    }
  }

  T* const c = static_cast<T*>(product.c) + column;
  const int64_t* const c_rows = product.c_rows + row;
  const int64_t last_lanes = product.columns - column - (kVectors - 1) * kLanes;
  const bool accumulate = product.accumulate;
  HWY_UNROLL(8)
  for (int i = 0; i < kRows; ++i) {
    if (i >= rows) break;
    T* target = c + c_rows[i];
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j, target += kLanes) {
      const auto sum = sums[i][j];
      if (j < kVectors - 1 || last_lanes >= kLanes) {
        hn::StoreU(accumulate ? hn::Add(sum, hn::LoadU(d, target)) : sum, d, target);
      } else {
        store(accumulate ? hn::Add(sum, load(d, target, last_lanes)) : sum, target, last_lanes);
      }
    }
  }
}

/// A few rows of `a` stay in the first cache while the panels stream past from the second.
template <typename T, int kRows, bool kDepthwise>
void multiply_band(const PackedProduct& product, int64_t row) {
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  for (int64_t column = 0; column < product.columns; column += product.panel_width) {
    const int64_t width = std::min(product.panel_width, product.columns - column);
    if (width <= kLanes) {
      multiply_tile<T, kRows, 1, kDepthwise>(product, row, column);
    } else if (width <= 2 * kLanes) {
      multiply_tile<T, kRows, 2, kDepthwise>(product, row, column);
    } else {
      multiply_tile<T, kRows, kTileVectors, kDepthwise>(product, row, column);
    }
  }
}

template <typename T>
void multiply_as(const PackedProduct& product) {
  const int height = product.depthwise ? kDepthwiseTileRows : kTileRows;
  for (int64_t row = 0; row < product.rows; row += height) {
    if (product.depthwise) {
      multiply_band<T, kDepthwiseTileRows, true>(product, row);
    } else if (product.rows - row <= kTileRows / 2) {
      multiply_band<T, kTileRows / 2, false>(product, row);
    } else {
      multiply_band<T, kTileRows, false>(product, row);
    }
  }
}

/// Each column of b is dense, and meets the rows of a in dot products. Rows and columns past the
/// end repeat the last one.
template <int kRows>
void multiply_by_columns(const ThinProduct product) {
  const hn::ScalableTag<float> d;
  constexpr int kColumns = kRows > 1 ? 2 : 4;  // at once, to hide the latency of the sums
  const float* a[kRows];
  for (int i = 0; i < kRows; ++i) {
    a[i] = product.a + std::min<int64_t>(i, product.rows - 1) * product.depth;
  }
  for (int64_t first = 0; first < product.columns; first += kColumns) {
    const float* b[kColumns];
    hn::Vec<decltype(d)> sums[kColumns * kRows];
    HWY_UNROLL(4)
    for (int j = 0; j < kColumns; ++j) {
      b[j] = product.b + std::min(first + j, product.columns - 1) * product.b_strides.column;
    }
    HWY_UNROLL(8)
    for (auto& sum : sums) sum = hn::Zero(d);
    for_each_vector(d, product.depth, [&](int64_t k, auto lanes) INLINE_LAMBDA {
      HWY_UNROLL(8)
      for (int n = 0; n < kColumns * kRows; ++n) {
        sums[n] =
            hn::MulAdd(load(d, a[n % kRows] + k, lanes), load(d, b[n / kRows] + k, lanes), sums[n]);
      }
    });
    HWY_UNROLL(8)
    for (int n = 0; n < kColumns * kRows; ++n) {
      const int64_t i = n % kRows, j = first + n / kRows;
      if (i < product.rows && j < product.columns) {
        product.c[i * product.columns + j] = hn::ReduceSum(d, sums[n]);
      }
    }
  }
}

/// Adds kDepth rows of b, from the row `first`, to each row of c.
template <int kDepth>
HWY_INLINE void add_rows(const ThinProduct& product, int64_t first) {
  const hn::ScalableTag<float> d;
  const int64_t pitch = product.b_strides.row;
  const float* const b = product.b + first * pitch;
  for (int64_t i = 0; i < product.rows; ++i) {
    hn::Vec<decltype(d)> factors[kDepth];
    HWY_UNROLL(8)
    for (int k = 0; k < kDepth; ++k)
      factors[k] = hn::Set(d, product.a[i * product.depth + first + k]);
    float* const c = product.c + i * product.columns;
    for_each_vector(d, product.columns, [&](int64_t j, auto lanes) INLINE_LAMBDA {
      auto sum = load(d, c + j, lanes);
      HWY_UNROLL(8)
      for (int k = 0; k < kDepth; ++k)
        sum = hn::MulAdd(factors[k], load(d, b + k * pitch + j, lanes), sum);
      store(sum, c + j, lanes);
    });
  }
}

/// Each row of b is dense.
void multiply_by_rows(const ThinProduct& product) {
  constexpr int kDepth = 8;
  std::fill_n(product.c, product.rows * product.columns, 0.0f);
  int64_t k = 0;
  for (; k + kDepth <= product.depth; k += kDepth) add_rows<kDepth>(product, k);
  for (; k < product.depth; ++k) add_rows<1>(product, k);
}

}  // namespace

void run_thin_product(const ThinProduct& product) {
  if (product.b_strides.row != 1) return multiply_by_rows(product);
  if (product.rows == 1) return multiply_by_columns<1>(product);
  multiply_by_columns<ThinProduct::kMostRows>(product);
}

int64_t choose_panel_width(DType type, int64_t columns) {
  const int64_t lanes = hn::MaxLanes(hn::ScalableTag<uint8_t>()) / size_of(type);
  const int64_t vectors = ceil_div(columns, lanes);
  return ceil_div(vectors, ceil_div(vectors, kTileVectors)) * lanes;
}

void run_multiply(DType type, const PackedProduct& product) {
  if (type == DType::Float64) return multiply_as<double>(product);
  multiply_as<float>(product);
}

}  // namespace anydnn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anydnn::cpu::simd {

HWY_EXPORT(choose_panel_width);
HWY_EXPORT(run_multiply);
HWY_EXPORT(run_thin_product);

int64_t panel_width(DType type, int64_t columns) {
  return HWY_DYNAMIC_DISPATCH(choose_panel_width)(type, columns);
}

void multiply(DType type, const PackedProduct& product) {
  HWY_DYNAMIC_DISPATCH(run_multiply)(type, product);
}

void multiply(const ThinProduct& product) { HWY_DYNAMIC_DISPATCH(run_thin_product)(product); }

}  // namespace anydnn::cpu::simd
#endif
