// Gathers and scatters.
#include "ops/common/lowering.h"
#include "ops/selection/scattering.h"

namespace anydnn {
namespace ops {
namespace {

const uint16_t kGatherLabel = label_for("gather");
const uint16_t kIndexSelectLabel = label_for("index_select");
const uint16_t kScatterLabel = label_for("scatter");
const uint16_t kScatterAddLabel = label_for("scatter_add");
const uint16_t kIndexAddLabel = label_for("index_add");
const uint16_t kOneHotLabel = label_for("one_hot");
const uint16_t kEmbeddingLabel = label_for("embedding");

/// The corner of x that `index` covers, but for `whole_dim`.
Array corner(const Array& x, const Array& index, int whole_dim = -1) {
  Array result = at_least_1d(x);
  bool fits = result.rank() == index.rank();
  for (int dim = 0; fits && dim < index.rank(); ++dim) {
    if (dim == whole_dim) continue;
    fits = index.size(dim) <= result.size(dim);
    result.layout.sizes[dim] = index.size(dim);
  }
  require(fits, "an index of shape {} does not fit a tensor of shape {}", index.shape(), x.shape());
  return result;
}

Array index_argument(const Arguments& call, int i) {
  check_index_type(call.array(i));
  return at_least_1d(call.array(i));
}

Array vector_argument(const Arguments& call, int i) {
  require(call.array(i).rank() <= 1, "the index must be a vector, got the shape {}",
          call.array(i).shape());
  return index_argument(call, i);
}

/// A copy of x in a type that ScatterAdd takes.
Array accumulator(Term start, const Array& x) {
  return spread(start, x, x.dtype == DType::Bool ? DType::Int32 : compute_type(x.dtype));
}

Array gather(Forward& call) {
  const Array index = index_argument(call, 2);
  Array result = allocate_beside(index, call.array(2).shape(), call.array(0).dtype);
  gather_into(at_least_1d(result), corner(call.array(0), index, call.dim(1)), call.dim(1), index,
              kGatherLabel);
  return result;
}

void gather_backward(Backward& call) {
  const Array index = index_argument(call, 2), total = accumulator(0, call.array(0));
  scatter_add_into(corner(total, index, call.dim(1)), call.dim(1), index,
                   at_least_1d(call.gradient()), kGatherLabel);
  call.give(0, total);
}

template <bool Adds>
Array scatter(Forward& call) {
  const Array &x = call.array(0), index = index_argument(call, 2);
  check_same_type(x, call.array(3));
  const Array result = Adds ? accumulator(x, x) : clone(x);
  scatter_into(Adds ? PrimitiveKind::ScatterAdd : PrimitiveKind::Scatter,
               corner(result, index, call.dim(1)), call.dim(1), index, corner(call.array(3), index),
               Adds ? kScatterAddLabel : kScatterLabel);
  return cast(result, x.dtype);
}

template <bool Adds>
void scatter_backward(Backward& call) {
  const Array &g = call.gradient(), index = index_argument(call, 2);
  const int dim = call.dim(1);
  const uint16_t label = Adds ? kScatterAddLabel : kScatterLabel;
  if (call.needs(0)) {
    const Array rest = Adds ? g : clone(g);
    if (!Adds) {
      scatter_into(PrimitiveKind::Scatter, corner(rest, index, dim), dim, index,
                   spread(0, index, g.dtype), label);
    }
    call.give(0, rest);
  }
  if (call.needs(3)) {
    const Array& source = call.array(3);
    const Array whole =
        source.numel() == index.numel() ? allocate_like(source, g.dtype) : zeros_like(source);
    gather_into(corner(whole, index), corner(g, index, dim), dim, index, label);
    call.give(3, whole);
  }
}

Array index_select(Forward& call) {
  const Array &x = call.array(0), index = vector_argument(call, 2);
  require(x.rank() > 0 || index.numel() == 1, "a 0-d tensor takes one index, got {}",
          index.numel());
  const Array result = take(at_least_1d(x), call.dim(1), index, kIndexSelectLabel);
  return x.rank() == 0 ? result.select(0, 0) : result;
}

void index_select_backward(Backward& call) {
  const int dim = call.dim(1);
  call.give(0, untake(at_least_1d(call.gradient()), dim, vector_argument(call, 2),
                      at_least_1d(call.array(0)).size(dim), kIndexSelectLabel));
}

Array index_add(Forward& call) {
  const Array &x = call.array(0), index = vector_argument(call, 2),
              source = at_least_1d(call.array(3));
  const int dim = call.dim(1);
  check_same_type(x, source);
  const Dims expected = with_size(at_least_1d(x).shape(), dim, index.numel());
  require(source.shape() == expected, "the source must have the shape {}, got {}", expected,
          source.shape());
  const Array total = accumulator(x, x);
  scatter_add_into(at_least_1d(total), dim, index.along(dim, source.rank()), source,
                   kIndexAddLabel);
  return cast(total, x.dtype);
}

void index_add_backward(Backward& call) {
  call.give(0, call.gradient());
  if (!call.needs(3)) return;
  call.give(
      3, take(at_least_1d(call.gradient()), call.dim(1), vector_argument(call, 2), kIndexAddLabel));
}

Array one_hot(Forward& call) {
  check_index_type(call.array(0));
  const Array index = call.array(0).unsqueeze(call.array(0).rank());
  const int last = index.rank() - 1;
  require(call.integer(1) > 0, "the number of classes must be positive, got {}", call.integer(1));
  Array result =
      allocate_beside(index, with_size(index.shape(), last, call.integer(1)), DType::Int64);
  assign(result, 0);
  scatter_into(PrimitiveKind::Scatter, result, last, index, spread(1, index, DType::Int64),
               kOneHotLabel);
  return result;
}

Array embedding(Forward& call) {
  const Array &index = call.array(0), &weight = call.array(1);
  check_index_type(index);
  require(weight.rank() == 2, "the weight must be a matrix, got the shape {}", weight.shape());
  if (call.has(2)) {
    require(call.integer(2) >= -weight.size(0) && call.integer(2) < weight.size(0),
            "the padding index {} is out of range for {} rows", call.integer(2), weight.size(0));
  }
  Dims shape = index.shape();
  shape.push_back(weight.size(1));
  Array result = allocate_beside(index, shape, weight.dtype);
  gather_into(result.reshape({index.numel(), weight.size(1)}), weight, 0,
              index.reshape({index.numel(), 1}), kEmbeddingLabel);
  return result;
}

void embedding_backward(Backward& call) {
  const Array &index = call.array(0), total = accumulator(0, call.array(1));
  scatter_add_into(total, 0, index.reshape({index.numel(), 1}),
                   call.gradient().reshape({index.numel(), total.size(1)}), kEmbeddingLabel);
  if (call.has(2)) assign(total.select(0, (call.integer(2) + total.size(0)) % total.size(0)), 0);
  call.give(1, total);
}

constexpr std::string_view kReads = "tensor x, int dim, tensor index -> y";
constexpr std::string_view kWrites = "tensor x, int dim, tensor index, tensor source -> y";

const Operation kGather({"gather", kReads, gather, always(in(2)), gather_backward});
const Operation kIndexSelect({"index_select", kReads, index_select, always(in(2)),
                              index_select_backward});
const Operation kScatter({"scatter", kWrites, scatter<false>, always(in(2)),
                          scatter_backward<false>});
const Operation kScatterAdd(
    {"scatter_add", kWrites, scatter<true>, {0, 0, in(2)}, scatter_backward<true>});
const Operation kIndexAdd({"index_add", kWrites, index_add, {0, 0, in(2)}, index_add_backward});
const Operation kOneHot({"one_hot", "tensor index, int classes -> y", one_hot});
const Operation kEmbedding({"embedding", "tensor index, tensor weight, int? padding_index -> y",
                            embedding, always(in(0)), embedding_backward});

}  // namespace

void gather_into(const Array& out, const Array& table, int dim, const Array& index,
                 uint16_t label) {
  if (out.empty()) return;
  check_indexable(table, dim);
  const Layout table_layout =
      broadcast_layout(table.layout, with_size(out.shape(), dim, table.size(dim)));
  const Layout index_layout = broadcast_layout(index.layout, out.shape());
  emit({.kind = PrimitiveKind::Gather,
        .type = compute_type(table.dtype),
        .axis = static_cast<uint8_t>(dim),
        .label = label},
       {out.argument()}, {table.argument(table_layout), index.argument(index_layout)});
}

Array take(const Array& x, int dim, const Array& index, uint16_t label) {
  Array result = allocate_like(x, with_size(x.shape(), dim, index.size(0)), x.dtype);
  gather_into(result, x, dim, index.along(dim, x.rank()), label);
  return result;
}

Array untake(const Array& g, int dim, const Array& index, int64_t size, uint16_t label) {
  Array total = allocate_like(g, with_size(g.shape(), dim, size), compute_type(g.dtype));
  assign(total, 0);
  scatter_add_into(total, dim, index.along(dim, g.rank()), g, label);
  return total;
}

Array reversed(const Array& x, int dim) {
  if (x.rank() == 0) return x;
  const Array places = coordinates(x, dim), index = allocate_like(x, places.dtype);
  Array result = allocate_like(x, x.dtype);
  map_into(index, MapOp::Sub, places.dtype, {x.size(dim) - 1, places});
  gather_into(result, x, dim, index, kInRange);
  return result;
}

}  // namespace ops

Tensor gather(const Tensor& x, int dim, const Tensor& index) { return ops::kGather(x, dim, index); }
Tensor index_select(const Tensor& x, int dim, const Tensor& index) {
  return ops::kIndexSelect(x, dim, index);
}
Tensor scatter(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  return ops::kScatter(x, dim, index, source);
}
Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  return ops::kScatterAdd(x, dim, index, source);
}
Tensor index_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  return ops::kIndexAdd(x, dim, index, source);
}
Tensor one_hot(const Tensor& index, int64_t classes) { return ops::kOneHot(index, classes); }
Tensor embedding(const Tensor& index, const Tensor& weight, std::optional<int64_t> padding_index) {
  return ops::kEmbedding(index, weight, padding_index);
}

}  // namespace anydnn
