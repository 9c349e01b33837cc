// Searching sorted lines, and counting values.
#include <algorithm>
#include <cmath>

#include "ops/selection/lines.h"

namespace anydnn {
namespace ops {
namespace {

using X = const Array&;

const uint16_t kBincountLabel = label_for("bincount");
const uint16_t kNegativeCountLabel = label_for("repeat_interleave (a count is negative)");
const uint16_t kWrongTotalLabel = label_for("repeat_interleave (the total is not the counts' sum)");

Array flat(X x) { return x.reshape({x.numel()}); }
Array extreme(ReduceOp op, X x) { return reduce(op, x, axes_between(0, x.rank()), x.dtype); }

void check_counts(X x) {
  require(x.rank() == 1 && !is_floating(x.dtype) && x.dtype != DType::Bool,
          "expected a vector of integers, got {} in the shape {}", x.dtype, x.shape());
}

Array searchsorted(Forward& call) {
  const Array &line = call.array(0), &values = call.array(1);
  const int last = line.rank() - 1;
  require(last == 0 || (last > 0 && values.rank() == line.rank() &&
                        with_size(values.shape(), last, line.size(last)) == line.shape()),
          "values of shape {} cannot be looked up in the shape {}", values.shape(), line.shape());
  const DType type = common_type({line, values});
  const Array found =
      bisected(cast(line, type), cast(last == 0 ? flat(values) : values, type), call.flag(2));
  return arrange(found.reshape(values.shape()), Layout::contiguous(values.shape()), DType::Int64);
}

Array isin(Forward& call) {
  const Array& x = call.array(0);
  if (call.array(1).empty()) return spread(false, x, DType::Bool);
  const DType type = common_type({x, call.array(1)});
  const Array values = cast(flat(x), type), choices = cast(flat(call.array(1)), type);
  // A search cannot pass NaN, so it moves to the far end and equals nothing once it is found.
  const Array line = sorted(choices, 0, false).first;
  const Array keys = is_floating(type) ? where(equal(line, line), line, kInfinity) : line;
  const Array place = min(bisected(keys, values, false), line.size(0) - 1);
  return equal(gathered(line, 0, place), values).reshape(x.shape());
}

Array repeat_interleave(Forward& call) {
  const Array& counts = call.array(0);
  check_counts(counts);
  if (counts.empty()) return allocate_beside(counts, {0}, counts.dtype);
  const Array wide = cast(counts, DType::Int64);
  const Array checked = wide + checked_index(min(wide, 0), 1, kNegativeCountLabel);
  const Array ends = scan(ReduceOp::Sum, checked, 0, DType::Int64);
  const Array last = ends.select(0, counts.size(0) - 1);
  const int64_t total = call.has(1) ? call.integer(1) : awaited(last).as<int64_t>();
  check_shape({total});
  const Array places = counting(counts, total) + checked_index(last - total, 1, kWrongTotalLabel);
  return cast(bisected(ends, places, true), counts.dtype);
}

Array bincount(Forward& call) {
  check_counts(call.array(0));
  const Array x = cast(call.array(0), compute_type(call.array(0).dtype));
  int64_t bins = call.integer(2);
  require(bins >= 0, "the least number of bins must not be negative, got {}", bins);
  if (!x.empty()) {
    const auto highest = awaited(extreme(ReduceOp::Max, x)).as<int64_t>();
    bins = std::max({bins, std::min(highest, INT64_MAX - 1) + 1, int64_t{1}});
  }
  if (!call.has(1)) return cast(occurrences(x, 0, bins, kBincountLabel), DType::Int64);
  const Array& weights = call.array(1);
  check_parameter(weights, x.shape(), "weights");
  return cast(untake(weights, 0, x, bins, kBincountLabel), weights.dtype);
}

Array histc(Forward& call) {
  const Array x = flat(call.array(0));
  const int64_t bins = call.integer(1);
  require(bins > 0 && bins < INT32_MAX, "the number of bins must be in [1, 2^31 - 2], got {}",
          bins);
  double low = call.real(2), high = call.real(3);
  if (low == high && !x.empty()) {
    low = awaited(extreme(ReduceOp::Min, x)).as<double>();
    high = awaited(extreme(ReduceOp::Max, x)).as<double>();
  }
  if (low == high) std::tie(low, high) = std::pair(low - 1, high + 1);
  require(std::isfinite(low) && std::isfinite(high) && low < high,
          "the range [{}, {}] must be finite and in order", low, high);
  const Array values = cast(x, compute_type(floating_type(x.dtype)));
  const Array bin = min(cast((values - low) * bins / (high - low), DType::Int32), bins - 1);
  const Array counts =
      occurrences(where((values >= low) & (values <= high), bin, bins), 0, bins + 1);
  return spread(counts.narrow(0, 0, bins), counts.narrow(0, 0, bins), x.dtype);
}

/// Numbers the runs that `starts` marks in each column, from 0.
Array run_numbers(X starts) { return scan(ReduceOp::Sum, starts, 0, DType::Int64) - 1; }

/// `values` back in the order that they had before a sort along dimension 0.
Array unsorted(X values, X order) {
  Array result = zeros_like(values);
  scatter_into(PrimitiveKind::Scatter, result, 0, order, values, 0);
  return result;
}

/// A number for each row, which orders and equates as the row does. Each round ranks every column,
/// and joins neighbouring ones.
Array row_keys(Array rows) {
  while (rows.size(1) > 1) {
    const auto [values, order] = sorted(rows, 0, false);
    const Array ranks = unsorted(run_numbers(run_starts(values, 0)), order);
    const int64_t pairs = rows.size(1) / 2;
    rows = ranks.narrow(1, 0, rows.size(1) - pairs, 2) * rows.size(0);
    const Array joined = rows.narrow(1, 0, pairs);
    assign(joined, joined + ranks.narrow(1, 1, pairs, 2));
  }
  return rows.select(1, 0);
}

/// Many Int64 keys, in half the width if they fit: a radix sort takes a pass for each byte.
Array narrowed(X keys) {
  constexpr int64_t kWorthAWait = 1 << 18;
  if (keys.dtype != DType::Int64 || keys.numel() < kWorthAWait) return keys;
  const Array fits = extreme(ReduceOp::Min, (keys >= INT32_MIN) & (keys <= INT32_MAX));
  return awaited(fits).as<bool>() ? cast(keys, DType::Int32) : keys;
}

/// With `only_values`, the other two results are empty.
Array unique(Forward& call) {
  const Array x = call.has(1) ? at_least_1d(call.array(0)) : flat(call.array(0));
  const int dim = call.has(1) ? call.dim(1) : 0;
  const int64_t size = x.size(dim);
  require(size == 0 || !x.empty(), "the slices of the shape {} along dimension {} are empty",
          x.shape(), dim);
  Array keys = allocate_beside(x, {0}, DType::Int64), order = counting(x, size);
  if (size > 0) {
    Dims first = {dim};
    for (int other = 0; other < x.rank(); ++other) {
      if (other != dim) first.push_back(other);
    }
    keys = row_keys(x.permute(first).reshape({size, x.numel() / size}));
  }
  if (!call.flag(2)) std::tie(keys, order) = sorted(narrowed(keys), 0, false);
  const Array starts = run_starts(keys, 0), runs = run_numbers(starts);
  const int64_t count = size == 0 ? 0 : awaited(runs.select(0, size - 1)).as<int64_t>() + 1;
  if (call.flag(3)) {
    call.more_outputs = {allocate_beside(x, {0}, DType::Int64),
                         allocate_beside(x, {0}, DType::Int64)};
  } else {
    const Array inverse = unsorted(runs, order);
    call.more_outputs = {call.has(1) ? inverse : inverse.reshape(call.array(0).shape()),
                         cast(occurrences(runs, 0, count), DType::Int64)};
  }
  return take(x, dim, compacted(order, starts, 0, runs, count, 0));
}

const Operation kSearchSorted({"searchsorted",
                               "tensor sorted, tensor values, bool right -> indices",
                               searchsorted});
const Operation kIsIn({"isin", "tensor x, tensor choices -> y", isin});
const Operation kRepeatInterleave({"repeat_interleave", "tensor counts, int? total -> indices",
                                   repeat_interleave});
const Operation kBincount({"bincount", "tensor x, tensor? weights, int least_bins -> counts",
                           bincount});
const Operation kHistc({"histc", "tensor x, int bins, real low, real high -> counts", histc});
const Operation kUnique(
    {"unique", "tensor x, int? dim, bool consecutive, bool only_values -> values, inverse, counts",
     unique});

}  // namespace
}  // namespace ops

Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right) {
  return ops::kSearchSorted(sorted, values, right);
}
Tensor isin(const Tensor& x, const Tensor& choices) { return ops::kIsIn(x, choices); }
Tensor repeat_interleave(const Tensor& counts, std::optional<int64_t> total) {
  return ops::kRepeatInterleave(counts, total);
}
Tensor bincount(const Tensor& x, const Tensor& weights, int64_t least_bins) {
  return ops::kBincount(x, weights, least_bins);
}
Tensor histc(const Tensor& x, int64_t bins, double low, double high) {
  return ops::kHistc(x, bins, low, high);
}
Unique unique(const Tensor& x, std::optional<int> dim, bool consecutive) {
  const std::vector<Tensor> outputs = ops::kUnique.all(x, dim, consecutive, false);
  return {outputs[0], outputs[1], outputs[2]};
}

}  // namespace anydnn
