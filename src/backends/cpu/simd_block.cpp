// Loops over a block of rows: copies, gathers, reductions and pooling.
#include <algorithm>
#include <limits>
#include <utility>

#include "backends/cpu/simd.h"
#include "backends/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_block.cpp"
#include <hwy/foreach_target.h>
// This must follow foreach_target.h.
#include "backends/cpu/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace anydnn::cpu::simd::HWY_NAMESPACE {
namespace {

/// As for_each_vector, where work may be done twice: the last vector overlaps the one before it.
template <class D, class Body>
HWY_INLINE void cover_with_vectors(D d, int64_t count, const Body& body) {
  const int64_t last = count - hn::MaxLanes(d);
  if (last < 0) return for_each_vector(d, count, body);
  for (int64_t first = 0; first < last; first += hn::MaxLanes(d)) body(first, Whole{});
  body(last, Whole{});
}

template <typename T>
void copy_elements(T* target, Strides to, const T* source, Strides from, int64_t rows,
                   int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      hwy::CopySameSize(source + i * from.row + j * from.column,
                        target + i * to.row + j * to.column);
    }
  }
}

/// Writes four rows of the target, a vector wide, from as many columns of the source.
template <class D>
HWY_INLINE void transpose_four_rows(D d, uint32_t* target, int64_t pitch, const uint32_t* source,
                                    int64_t stride) {
  // Each 128-bit block of the vectors holds a 4 x 4 transpose of its own.
  const auto gather = [&](auto self, auto tag, const uint32_t* first) HWY_ATTR {
    constexpr int64_t kLanes = hn::MaxLanes(decltype(tag)());
    if constexpr (kLanes == 4) {
      return hn::LoadU(tag, first);
    } else {
      const hn::Half<decltype(tag)> half;
      return hn::Combine(tag, self(self, half, first + kLanes / 2 * stride),
                         self(self, half, first));
    }
  };
  const hn::Repartition<uint64_t, D> pairs;
  const auto a = gather(gather, d, source);
  const auto b = gather(gather, d, source + stride);
  const auto c = gather(gather, d, source + 2 * stride);
  const auto e = gather(gather, d, source + 3 * stride);
  const auto write = [&](auto left, auto right, uint32_t* row) INLINE_LAMBDA {
    const auto x = hn::BitCast(pairs, left), y = hn::BitCast(pairs, right);
    hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, x, y)), d, row);
    hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, x, y)), d, row + pitch);
  };
  write(hn::InterleaveLower(d, a, b), hn::InterleaveLower(d, c, e), target);
  write(hn::InterleaveUpper(d, a, b), hn::InterleaveUpper(d, c, e), target + 2 * pitch);
}

template <class D>
void transpose(D d, uint32_t* target, int64_t pitch, const uint32_t* source, int64_t stride,
               int64_t rows, int64_t columns) {
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const int64_t height = rows / 4 * 4, width = columns / kLanes * kLanes;
  for (int64_t j = 0; j < width; j += kLanes) {
    for (int64_t i = 0; i < height; i += 4) {
      transpose_four_rows(d, target + i * pitch + j, pitch, source + j * stride + i, stride);
    }
  }
  copy_elements(target + height * pitch, {pitch, 1}, source + height, {1, stride}, rows - height,
                width);
  if (width == columns) return;
  target += width;
  source += width * stride;
  if constexpr (kLanes > 4) {
    transpose(hn::Half<D>(), target, pitch, source, stride, rows, columns - width);
  } else {
    copy_elements(target, {1, pitch}, source, {stride, 1}, columns - width, rows);
  }
}

template <typename T>
void copy(void* target_memory, Strides to, const void* source_memory, Strides from, int64_t rows,
          int64_t columns) {
  const hn::ScalableTag<T> d;
  auto* target = static_cast<T*>(target_memory);
  const auto* source = static_cast<const T*>(source_memory);
  if (columns == 1 || (rows > 1 && to.row == 1)) {
    std::swap(rows, columns);
    std::swap(to.row, to.column);
    std::swap(from.row, from.column);
  }
  if (to.row == columns * to.column && from.row == columns * from.column) {
    columns *= std::exchange(rows, 1);
  }
  if (to.column == 1 && from.column == 1) {
    for (; rows > 0; --rows, target += to.row, source += from.row) {
      cover_with_vectors(d, columns, [=](int64_t j, auto lanes) INLINE_LAMBDA {
        store(load(d, source + j, lanes), target + j, lanes);
      });
    }
  } else if (to.column == 1 && from.column == 0) {
    for (; rows > 0; --rows, target += to.row, source += from.row) {
      T element;
      hwy::CopySameSize(source, &element);
      const auto value = hn::Set(d, element);
      cover_with_vectors(d, columns, [=](int64_t j, auto lanes) INLINE_LAMBDA {
        store(value, target + j, lanes);
      });
    }
  } else if (sizeof(T) == 4 && to.column == 1 && from.row == 1) {
    transpose(hn::ScalableTag<uint32_t>(), static_cast<uint32_t*>(target_memory), to.row,
              static_cast<const uint32_t*>(source_memory), from.column, rows, columns);
  } else {
    copy_elements(target, to, source, from, rows, columns);
  }
}

template <typename T>
void count_up(void* out, int64_t first, int64_t step, int64_t count) {
  const hn::ScalableTag<T> d;
  auto next = hn::MulAdd(hn::Iota(d, 0), hn::Set(d, step), hn::Set(d, first));
  const auto advance = hn::Set(d, static_cast<T>(step) * hn::MaxLanes(d));
  for_each_vector(d, count, [&](int64_t i, auto lanes) INLINE_LAMBDA {
    store(next, static_cast<T*>(out) + i, lanes);
    next = hn::Add(next, advance);
  });
}

/// Copies the stretch from `column` on whose indices count up, or down, if it fills a vector.
/// Returns the column after it.
template <class DI>
HWY_INLINE int64_t copy_stretch(DI di, const RowGather& job, int64_t column, int64_t bound) {
  const hn::Rebind<int32_t, DI> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const auto* indices = static_cast<const hn::TFromD<DI>*>(job.indices);
  const int64_t first = indices[column];
  if (first < 0 || first >= bound) return column;
  const int64_t last = indices[column + kLanes - 1];
  if (last != first + kLanes - 1 && last != first - kLanes + 1) return column;
  const int64_t step = last < first ? -1 : 1;
  const int64_t end = std::min(job.columns, column + (step > 0 ? bound - first : first + 1));
  auto expected = hn::MulAdd(hn::Iota(di, 0), hn::Set(di, step), hn::Set(di, first));
  int64_t length = 0;
  while (column + length + kLanes <= end &&
         hn::AllTrue(di, hn::Eq(hn::LoadU(di, indices + column + length), expected))) {
    expected = hn::Add(expected, hn::Set(di, step * kLanes));
    length += kLanes;
  }
  if (length == 0) return column;
  while (column + length < end && indices[column + length] == first + step * length) ++length;
  for (int64_t i = 0; i < job.rows; ++i) {
    const auto* source = static_cast<const int32_t*>(job.table) + i * job.table_pitch + first;
    auto* target = static_cast<int32_t*>(job.out) + i * job.out_pitch + column;
    cover_with_vectors(d, length, [=](int64_t j, auto) INLINE_LAMBDA {
      hn::StoreU(step > 0 ? hn::LoadU(d, source + j)
                          : hn::Reverse(d, hn::LoadU(d, source - j - (kLanes - 1))),
                 d, target + j);
    });
  }
  return column + length;
}

/// Where the indices at `column` lie far apart, copies a stretch element by element, which beats
/// AVX2's gather. Returns the column after it.
template <typename Index, int64_t kLanes>
HWY_INLINE int64_t copy_scattered(const RowGather& job, int64_t column) {
  constexpr int64_t kLongestStretch = 128;
  constexpr uint64_t kNear = 4 * kLanes;
  const auto* indices = static_cast<const Index*>(job.indices);
  const uint64_t gap = static_cast<uint64_t>(indices[column + kLanes - 1]) - indices[column];
  if (HWY_MAX_BYTES > 32 || job.rows > 1 || gap + kNear < 2 * kNear) return column;
  const auto* table = static_cast<const int32_t*>(job.table);
  auto* out = static_cast<int32_t*>(job.out);
  const int64_t end = std::min(job.columns, column + kLongestStretch);
  for (; column < end && static_cast<uint64_t>(indices[column]) < job.limit; ++column) {
    hwy::CopySameSize(table + indices[column], out + column);
  }
  return column;
}

/// Paddings and resizings pick from a narrow window. Loading that and shuffling it is several
/// times quicker than the processor's gather.
template <typename Index>
int64_t gather(const RowGather& given) {
  const RowGather job = given;  // stores cannot alias a copy
  const hn::ScalableTag<Index> di;
  const hn::Rebind<int32_t, decltype(di)> d;
  constexpr int64_t kLanes = hn::MaxLanes(d), kWidestWindow = 4 * kLanes;
  const int64_t bound = std::min<int64_t>(job.limit, INT32_MAX);
  const auto* indices = static_cast<const Index*>(job.indices);
  const auto gather_vector = [&](int64_t column, auto index, auto lanes) INLINE_LAMBDA {
    const auto all_below = [&](auto values, int64_t end) INLINE_LAMBDA {
      const hn::RebindToUnsigned<decltype(d)> du;
      return hn::AllTrue(du, hn::Lt(hn::BitCast(du, values), hn::Set(du, end)));
    };
    if (!all_below(index, bound)) return false;
    int64_t low = 0, span = bound;
    const auto near_start = hn::Sub(hn::BroadcastLane<0>(index), hn::Set(d, kWidestWindow));
    if ((span > kWidestWindow || job.rows > 1) &&
        all_below(hn::Sub(index, near_start), 2 * kWidestWindow)) {
      low = hn::ReduceMin(d, index);
      span = hn::ReduceMax(d, index) - low + 1;
    }
    const auto for_each_row = [&](int64_t start, const auto& pick) INLINE_LAMBDA {
      const auto* source = static_cast<const int32_t*>(job.table) + start;
      auto* target = static_cast<int32_t*>(job.out) + column;
      for (int64_t i = 0; i < job.rows; ++i) {
        store(pick(source + i * job.table_pitch), target + i * job.out_pitch, lanes);
      }
    };
    const auto place = hn::Sub(index, hn::Set(d, low));
    const auto from_pair = [&](const int32_t* window, int64_t count) INLINE_LAMBDA {
      const auto within = hn::IndicesFromVec(d, hn::And(place, hn::Set(d, 2 * kLanes - 1)));
      const auto upper = load(d, window + kLanes, std::max<int64_t>(count - kLanes, 0));
      return hn::TwoTablesLookupLanes(d, load(d, window, count), upper, within);
    };
    if (span <= kLanes) {
      for_each_row(low, [&](const int32_t* window) INLINE_LAMBDA {
        return hn::TableLookupLanes(load(d, window, span), hn::IndicesFromVec(d, place));
      });
    } else if (span <= 2 * kLanes) {
      for_each_row(low,
                   [&](const int32_t* window) INLINE_LAMBDA { return from_pair(window, span); });
    } else if (span <= kWidestWindow) {
      for_each_row(low, [&](const int32_t* window) INLINE_LAMBDA {
        return hn::IfThenElse(hn::Lt(place, hn::Set(d, 2 * kLanes)), from_pair(window, 2 * kLanes),
                              from_pair(window + 2 * kLanes, span - 2 * kLanes));
      });
    } else {
      for_each_row(
          0, [&](const int32_t* row) INLINE_LAMBDA { return hn::GatherIndex(d, row, index); });
    }
    return true;
  };
  // Narrowing saturates, so an index that is out of range stays so.
  int64_t done = 0;
  while (done + kLanes <= job.columns) {
    if (const int64_t end = copy_scattered<Index, kLanes>(job, done); end > done) {
      done = end;
      continue;
    }
    if (const int64_t end = copy_stretch(di, job, done, bound); end > done) {
      done = end;
      continue;
    }
    if (!gather_vector(done, resize<int32_t>(hn::LoadU(di, indices + done)), Whole{})) return done;
    done += kLanes;
  }
  const int64_t rest = job.columns - done;
  if (rest == 0) return done;
  const auto last = hn::LoadNOr(hn::Set(di, indices[done]), di, indices + done, rest);
  return gather_vector(done, resize<int32_t>(last), rest) ? job.columns : done;
}

template <typename Index>
int64_t pick_rows(const RowGather& given, int64_t stride) {
  const RowGather job = given;
  const hn::ScalableTag<int32_t> d;
  for (int64_t i = 0; i < job.rows; ++i) {
    const int64_t index = static_cast<const Index*>(job.indices)[i];
    if (index < 0 || index >= job.limit) return i;
    const auto* source =
        static_cast<const int32_t*>(job.table) + i * job.table_pitch + index * stride;
    auto* target = static_cast<int32_t*>(job.out) + i * job.out_pitch;
    cover_with_vectors(d, job.columns, [=](int64_t j, auto lanes) INLINE_LAMBDA {
      store(load(d, source + j, lanes), target + j, lanes);
    });
  }
  return job.rows;
}

template <ReduceOp kOp, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (kOp == ReduceOp::Sum) return hn::Add(a, b);
  if constexpr (kOp == ReduceOp::Prod) return hn::Mul(a, b);
  if constexpr (kOp == ReduceOp::Min) return least(a, b);
  if constexpr (kOp == ReduceOp::Max) return greatest(a, b);
}

/// Folds `count` vectors, `stride` apart, into `first`. Four chains hide the latency.
template <ReduceOp kOp, class V, class Lanes>
HWY_INLINE V fold(V first, const hn::TFromV<V>* values, int64_t stride, int64_t count,
                  Lanes lanes) {
  const auto at = [&](int64_t i)
                      INLINE_LAMBDA { return load(hn::DFromV<V>(), values + i * stride, lanes); };
  int64_t i = 0;
  if (count >= 3) {
    V second = at(0), third = at(1), fourth = at(2);
    for (i = 3; i + 4 <= count; i += 4) {
      first = combine<kOp>(first, at(i));
      second = combine<kOp>(second, at(i + 1));
      third = combine<kOp>(third, at(i + 2));
      fourth = combine<kOp>(fourth, at(i + 3));
    }
    first = combine<kOp>(combine<kOp>(first, second), combine<kOp>(third, fourth));
  }
  for (; i < count; ++i) first = combine<kOp>(first, at(i));
  return first;
}

template <ReduceOp kOp, class V>
HWY_INLINE auto fold_lanes(V value) {
  if constexpr (hn::MaxLanes(hn::DFromV<V>()) == 1) {
    return value;
  } else {
    const hn::Half<hn::DFromV<V>> half;
    return fold_lanes<kOp>(combine<kOp>(hn::LowerHalf(half, value), hn::UpperHalf(half, value)));
  }
}

/// How many vectors are folded in their own precision before they reach the totals.
constexpr int64_t kLongestFold = 128;

template <typename T>
using Total = hwy::If<hwy::IsFloat<T>(), double, int64_t>;

template <ReduceOp kOp, class V, class Lanes>
HWY_INLINE void add_to_totals(Total<hn::TFromV<V>>* totals, V value, Lanes lanes) {
  const auto wide = resize<Total<hn::TFromV<V>>>(value);
  store(combine<kOp>(load(hn::DFromV<decltype(wide)>(), totals, lanes), wide), totals, lanes);
}

template <ReduceOp kOp, typename T>
void reduce_rows(void* totals, const void* values, int64_t rows, int64_t columns) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t first = 0; first < columns; first += kLongestFold * kLanes) {
      const T* part = static_cast<const T*>(values) + i * columns + first;
      const int64_t count = std::min(columns - first, kLongestFold * kLanes);
      const int64_t whole = count / kLanes, rest = count % kLanes;
      auto total = hn::Set(d, kOp == ReduceOp::Sum ? T{0} : kOp == ReduceOp::Prod ? T{1} : part[0]);
      if (rest != 0) total = hn::LoadNOr(total, d, part + whole * kLanes, rest);
      total = fold<kOp>(total, part, kLanes, whole, Whole{});
      add_to_totals<kOp>(static_cast<Total<T>*>(totals) + i, fold_lanes<kOp>(total), Whole{});
    }
  }
}

template <ReduceOp kOp, typename T>
void reduce_columns(void* totals, const void* values, int64_t rows, int64_t columns) {
  const hn::Rebind<T, hn::ScalableTag<Total<T>>> d;
  for (int64_t first = 0; first < rows; first += kLongestFold) {
    const int64_t count = std::min(rows - first, kLongestFold);
    for_each_vector(d, columns, [=](int64_t j, auto lanes) INLINE_LAMBDA {
      const T* column = static_cast<const T*>(values) + first * columns + j;
      const auto total =
          fold<kOp>(load(d, column, lanes), column + columns, columns, count - 1, lanes);
      add_to_totals<kOp>(static_cast<Total<T>*>(totals) + j, total, lanes);
    });
  }
}

template <ReduceOp kOp>
ReduceKernel reduction(DType type, bool per_column) {
  switch (type) {
    case DType::Float32: return per_column ? reduce_columns<kOp, float> : reduce_rows<kOp, float>;
    case DType::Float64: return per_column ? reduce_columns<kOp, double> : reduce_rows<kOp, double>;
    case DType::Int64: return per_column ? reduce_columns<kOp, int64_t> : reduce_rows<kOp, int64_t>;
    default: return per_column ? reduce_columns<kOp, int32_t> : reduce_rows<kOp, int32_t>;
  }
}

template <typename T>
void max_pool(void* greatest, int32_t* where, const void* image, const int32_t* positions,
              int64_t count, int64_t channels) {
  const hn::ScalableTag<T> d;
  const hn::RebindToSigned<decltype(d)> di;
  for_each_vector(d, channels, [=](int64_t channel, auto lanes) INLINE_LAMBDA {
    auto best = hn::Set(d, -std::numeric_limits<T>::infinity());
    auto best_position = hn::Set(di, count > 0 ? positions[0] : -1);
    for (int64_t i = 0; i < count; ++i) {
      const T* pixel = static_cast<const T*>(image) + positions[i] * channels;
      const auto value = load(d, pixel + channel, lanes);
      const auto stays = hn::Or(hn::Le(value, best), hn::IsNaN(best));
      best = hn::IfThenElse(stays, best, value);
      best_position =
          hn::IfThenElse(hn::RebindMask(di, stays), best_position, hn::Set(di, positions[i]));
    }
    store(best, static_cast<T*>(greatest) + channel, lanes);
    store(resize<int32_t>(best_position), where + channel, lanes);
  });
}

}  // namespace

CopyKernel find_copy(int element_bytes) {
  switch (element_bytes) {
    case 1: return copy<uint8_t>;
    case 2: return copy<uint16_t>;
    case 4: return copy<uint32_t>;
    default: return copy<uint64_t>;
  }
}

CountKernel find_count(int element_bytes) {
  return element_bytes == 4 ? count_up<uint32_t> : count_up<uint64_t>;
}

GatherKernel find_gather(int index_bytes) {
  return index_bytes == 4 ? gather<int32_t> : gather<int64_t>;
}

PickKernel find_pick(int index_bytes) {
  return index_bytes == 4 ? pick_rows<int32_t> : pick_rows<int64_t>;
}

ReduceKernel find_reduce(ReduceOp op, DType type, bool per_column) {
  switch (op) {
    case ReduceOp::Sum: return reduction<ReduceOp::Sum>(type, per_column);
    case ReduceOp::Prod: return reduction<ReduceOp::Prod>(type, per_column);
    case ReduceOp::Min: return reduction<ReduceOp::Min>(type, per_column);
    default: return reduction<ReduceOp::Max>(type, per_column);
  }
}

MaxPoolKernel find_max_pool(DType type) {
  return type == DType::Float64 ? max_pool<double> : max_pool<float>;
}

void run_shift_and_scale(float* values, int64_t count, float shift, float scale) {
  const hn::ScalableTag<float> d;
  for_each_vector(d, count, [=](int64_t i, auto lanes) INLINE_LAMBDA {
    const auto shifted = hn::Add(load(d, values + i, lanes), hn::Set(d, shift));
    store(hn::Mul(shifted, hn::Set(d, scale)), values + i, lanes);
  });
}

float run_shift_and_exp(float* values, int64_t count, float shift) {
  const hn::ScalableTag<float> d;
  auto sum = hn::Zero(d);
  for_each_vector(d, count, [&](int64_t i, auto lanes) INLINE_LAMBDA {
    store(exp(hn::Add(load(d, values + i, lanes), hn::Set(d, shift))), values + i, lanes);
    sum = hn::Add(sum, load(d, values + i, lanes));  // the lanes past the end load as 0
  });
  return hn::ReduceSum(d, sum);
}

}  // namespace anydnn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anydnn::cpu::simd {

HWY_EXPORT(find_copy);
HWY_EXPORT(find_count);
HWY_EXPORT(find_gather);
HWY_EXPORT(find_pick);
HWY_EXPORT(find_reduce);
HWY_EXPORT(find_max_pool);
HWY_EXPORT(run_shift_and_scale);
HWY_EXPORT(run_shift_and_exp);

CopyKernel copy_kernel(int element_bytes) { return HWY_DYNAMIC_DISPATCH(find_copy)(element_bytes); }

CountKernel count_kernel(int element_bytes) {
  return HWY_DYNAMIC_DISPATCH(find_count)(element_bytes);
}

GatherKernel gather_kernel(int index_bytes) {
  return HWY_DYNAMIC_DISPATCH(find_gather)(index_bytes);
}

PickKernel pick_kernel(int index_bytes) { return HWY_DYNAMIC_DISPATCH(find_pick)(index_bytes); }

ReduceKernel reduce_kernel(ReduceOp op, DType type, bool per_column) {
  return HWY_DYNAMIC_DISPATCH(find_reduce)(op, type, per_column);
}

MaxPoolKernel max_pool_kernel(DType type) { return HWY_DYNAMIC_DISPATCH(find_max_pool)(type); }

void shift_and_scale(float* values, int64_t count, float shift, float scale) {
  HWY_DYNAMIC_DISPATCH(run_shift_and_scale)(values, count, shift, scale);
}

float shift_and_exp(float* values, int64_t count, float shift) {
  return HWY_DYNAMIC_DISPATCH(run_shift_and_exp)(values, count, shift);
}

}  // namespace anydnn::cpu::simd
#endif
