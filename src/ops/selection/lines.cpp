#include "ops/selection/lines.h"

#include <algorithm>
#include <bit>

#include "tensor/history.h"

namespace anydnn::ops {
namespace {

Arrays every_other(Arrays arrays, int dim, int64_t start, int64_t count, int64_t step = 2) {
  for (Array& array : arrays) array = array.narrow(dim, start, count, step);
  return arrays;
}

/// Whether each element differs from its neighbour before or after it, or has none.
Array differs(const Array& x, int dim, bool from_next) {
  Array result = spread(true, x, DType::Bool);
  if (const int64_t pairs = x.size(dim) - 1; pairs > 0) {
    map_into(result.narrow(dim, from_next ? 0 : 1, pairs), MapOp::NotEqual, x.dtype,
             {x.narrow(dim, 0, pairs), x.narrow(dim, 1, pairs)});
  }
  return result;
}

}  // namespace

Array in_runs(Array x, int dim, int64_t length) {
  x.layout.sizes.insert(dim + 1, length);
  x.layout.strides.insert(dim + 1, x.stride(dim));
  x.layout.sizes[dim] /= length;
  x.layout.strides[dim] *= length;
  return x;
}

Array gathered(const Array& table, int dim, const Array& index, uint16_t label) {
  const Dims shape = broadcast_shapes(with_size(table.shape(), dim, 1), index.shape());
  Array result = allocate_beside(table, shape, table.dtype);
  gather_into(result, cast(table, table.dtype), dim, index, label);
  return result;
}

Array compacted(const Array& source, const Array& kept, int dim, const Array& index, int64_t size,
                Scalar fill) {
  // The others go to spare places, of which there are many because writes to one go in turn.
  const auto spares = static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(source.size(dim) / 64, 1, 4096)));
  const Array result =
      allocate_beside(source, with_size(source.shape(), dim, size + spares), source.dtype);
  const Array spare = cast(coordinates(kept, dim) & (spares - 1),
                           size + spares > INT32_MAX ? DType::Int64 : index.dtype) +
                      size;
  assign(result, fill);
  scatter_into(PrimitiveKind::Scatter, result, dim, where(kept, index, spare), source, 0);
  return result.narrow(dim, 0, size);
}

Array occurrences(const Array& index, int dim, int64_t size, uint16_t label) {
  // Only a GPU adds 32 bits faster, and most callers would have to widen them.
  const bool is_narrow = index.device->gpu() && index.size(dim) <= INT32_MAX;
  const DType type = is_narrow ? DType::Int32 : DType::Int64;
  Array result = allocate_beside(index, with_size(index.shape(), dim, size), type);
  assign(result, 0);
  const Array one = allocate_beside(index, {}, type);
  assign(one, 1);
  scatter_add_into(result, dim, index, one.expand(index.shape()), label);
  return result;
}

Array checked_index(const Array& index, int64_t size, uint16_t label) {
  const Array zero = allocate_beside(index, {}, index.dtype), line = at_least_1d(index);
  assign(zero, 0);
  const Array zeros = gathered(zero.expand(with_size(line.shape(), 0, size)), 0, line, label);
  return index + zeros.reshape(index.shape());
}

Scalar awaited(const Array& x) { return wrap(cast(x, x.dtype)).scalar(); }

Array run_starts(const Array& x, int dim) { return differs(x, dim, false); }
Array run_ends(const Array& x, int dim) { return differs(x, dim, true); }

/// The steps and comparisons are PyTorch's, which matters for NaN and for lines out of order.
Array bisected(const Array& sorted, const Array& values, bool right) {
  const int64_t size = sorted.size(-1);
  const DType type = size <= INT32_MAX / 2 ? DType::Int32 : DType::Int64;
  Array start = spread(0, values, type), end = spread(size, values, type);
  for (int steps = std::bit_width<uint64_t>(size); steps > 0; --steps) {
    const Array middle = map(MapOp::ShiftRight, {start + end, 1});
    const Array probe = gathered(sorted, sorted.rank() - 1, min(middle, size - 1));
    const Array before = right ? probe > values : probe >= values;
    start = where(before, start, min(middle + 1, end));
    end = where(before, middle, end);
  }
  return start;
}

/// Pairs are combined and scanned, which settles the odd places. Each even one follows an odd one.
Arrays running(const Arrays& states, int dim, const Combine& combine) {
  const int64_t size = states[0].size(dim), odd_count = size / 2, even_count = (size - 1) / 2;
  if (size < 2) return states;
  const Arrays odd = running(
      combine(every_other(states, dim, 0, odd_count), every_other(states, dim, 1, odd_count)), dim,
      combine);
  const Arrays even =
      combine(every_other(odd, dim, 0, even_count, 1), every_other(states, dim, 2, even_count));
  Arrays results;
  for (size_t i = 0; i < states.size(); ++i) {
    const Array& result = results.emplace_back(allocate_like(states[i], odd[i].dtype));
    assign(result.narrow(dim, 0, 1), states[i].narrow(dim, 0, 1));
    assign(result.narrow(dim, 1, odd_count, 2), odd[i]);
    assign(result.narrow(dim, 2, even_count, 2), even[i]);
  }
  return results;
}

}  // namespace anydnn::ops
