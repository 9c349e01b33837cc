// Indexing with tensors and masks, searching, counting, distances and order statistics.
#include <cmath>

#include "table.h"

namespace anydnn_torch {
namespace {

Array flat(const Array& x) { return op<"reshape">(x, Dims{x.numel()}); }
Array shaped_like(const Array& x, const Array& model) { return op<"reshape">(x, model.shape()); }
Array at_least_1d(const Array& x) { return x.rank() == 0 ? flat(x) : x; }

Array run_indexed(const Op& operation, std::vector<Argument> arguments, const Arrays& indices) {
  arguments.insert(arguments.end(), indices.begin(), indices.end());
  return operation.run(arguments);
}

/// The call's "dim", in [0, the rank of x).
int64_t dim_of(Call& call, const Array& x) {
  const int64_t dim = call.integer("dim");
  x.size(dim);  // refuses one that is out of range
  return dim < 0 ? dim + x.rank() : dim;
}

/// Writes `values` to the slices of "self" that "index" names along "dim". In place, that touches
/// nothing else, which matters for a large cache.
template <bool InPlace>
Results write_slices(Call& call, const Array& values) {
  const Array target = InPlace ? call.array("self") : op<"clone">(call["self"]);
  const Array x = at_least_1d(target), index = call.array("index");
  require(index.rank() <= 1 && index.dtype() >= ANYDNN_INT32,
          "the index must be a vector of integers");
  Arrays indices(dim_of(call, x));
  indices.push_back(flat(index));
  run_indexed(op<"index_put_">, {x, values, false}, indices);
  return InPlace ? Value() : call.like("self", target);
}

template <bool InPlace>
Results index_copy(Call& call) {
  const Array source = at_least_1d(call.array("source")), x = at_least_1d(call.array("self"));
  Dims expected(x.shape().begin(), x.shape().end());
  expected[dim_of(call, x)] = call.array("index").numel();
  require(std::ranges::equal(source.shape(), expected),
          "index_copy: the source has the wrong shape");
  return write_slices<InPlace>(call, source);
}

template <bool InPlace>
Results index_fill(Call& call) {
  const Array value = call.array("value");
  require(value.rank() == 0, "index_fill: the value must have no dimensions");
  call.require_fit("value", call.dtype("self"));
  return write_slices<InPlace>(call, cast(value, call.dtype("self")));
}

int combination_of(std::string_view word) {
  if (word == "sum" || word == "add") return 0;
  if (word == "prod" || word == "multiply") return 1;
  if (word == "mean") return 2;
  if (word == "amax" || word == "max") return 3;
  require(word == "amin" || word == "min", "reduce must be sum, prod, mean, amax or amin");
  return 4;
}

/// The corner of x that `index` covers, but for one dimension.
Array corner(Array x, const Array& index, int64_t whole_dim = -1) {
  require(x.rank() == index.rank(), "the index must have the rank of the tensors");
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (dim != whole_dim) x = op<"slice">(x, dim, 0, index.size(dim), 1);
  }
  return x;
}

Results scatter_reduce(Call& call) {
  const Array index = at_least_1d(call.array("index")), result = op<"clone">(call["self"]);
  if (index.numel() == 0) return result;
  const int64_t dim = dim_of(call, at_least_1d(result));
  const Array target = corner(at_least_1d(result), index, dim);
  const Array source =
      call.has("src") ? corner(at_least_1d(call.array("src")), index)
                      : op<"full">(index.shape(), call["value"], result.dtype(), call.device());
  op<"copy_">(target,
              op<"scatter_reduce">(target, dim, index, source, combination_of(call.text("reduce")),
                                   !call.has("include_self") || call.flag("include_self")));
  return result;
}

Results index_reduce(Call& call) {
  const Array x = at_least_1d(call.array("self"));
  Dims along(x.rank(), 1);
  along[dim_of(call, x)] = call.array("index").numel();
  const Array result = op<"scatter_reduce">(
      x, call["dim"], op<"reshape">(call["index"], along), at_least_1d(call.array("source")),
      combination_of(call.text("reduce")), call["include_self"]);
  return shaped_like(result, call.array("self"));
}

Results roll(Call& call) {
  const Array x = call.array("self");
  if (!call.dims("dims").empty()) return op<"roll">(x, call["shifts"], call["dims"]);
  return shaped_like(op<"roll">(flat(x), call["shifts"], Dims{0}), x);
}

Array search(Call& call, Array line) {
  bool right = call.flag("right");
  if (call.has("side")) {
    require(call.text("side") == "right" || (call.text("side") == "left" && !right),
            "searchsorted: side must be 'left' or 'right', and agree with right");
    right = call.text("side") == "right";
  }
  if (call.has("sorter")) line = op<"gather">(line, -1, call["sorter"]);
  const Array found = op<"searchsorted">(line, call.array("self"), right);
  return call.flag("out_int32") ? cast(found, ANYDNN_INT32) : found;
}

template <bool Consecutive>
Results unique(Call& call) {
  const bool only_values =
      !call.flag("return_inverse") && !(call.has("return_counts") && call.flag("return_counts"));
  return op<"unique">.all(
      {call["self"], call.has("dim") ? call["dim"] : Value(), Consecutive, only_values}, 3);
}

template <bool IgnoresNan>
Results median(Call& call) {
  const Array x = call.array("self");
  if (call.has("dim")) return op<"median">.all({x, call["dim"], call["keepdim"], IgnoresNan}, 2);
  if (x.numel() == 0) return op<"full">(Dims{}, NAN, x.dtype(), call.device());
  return op<"median">(flat(x), 0, false, IgnoresNan);
}

/// Where the pairs of pdist lie in the flattened square of all distances.
Array upper_triangle(const Array& x) {
  const int64_t rows = x.size(0);
  const Array all = op<"ones">(Dims{rows, rows}, ANYDNN_BOOL, x.device());
  return flat(op<"nonzero">(flat(op<"triu">(all, 1)), rows * (rows - 1) / 2, 0));
}

Results pdist_backward(Call& call) {
  const Array x = call.array("self");
  const Array none = op<"zeros">(Dims{x.size(0) * x.size(0)}, x.dtype(), x.device());
  const Array square = op<"index_put">(none, call["grad"], false, upper_triangle(x));
  const Arrays both = op<"cdist">.backward({x, x, call["p"]}, {true, true}, {},
                                           {op<"reshape">(square, Dims{x.size(0), x.size(0)})});
  return op<"add">(both[0], both[1]);
}

const Table kSelection = {
    {"index.Tensor",
     [](Call& call) { return run_indexed(op<"index">, {call["self"]}, call.arrays("indices")); }},
    {"_index_put_impl_",
     [](Call& call) {
       return run_indexed(op<"index_put_">,
                          {call["self"], call.array("values"), call["accumulate"]},
                          call.arrays("indices"));
     }},
    {"index_copy", index_copy<false>},
    {"index_copy_", index_copy<true>},
    {"index_fill.int_Scalar index_fill.int_Tensor", index_fill<false>},
    {"index_fill_.int_Scalar index_fill_.int_Tensor", index_fill<true>},
    {"take", [](Call& call) { return op<"index">(flat(call.array("self")), call["index"]); }},
    {"put",
     [](Call& call) {
       const Array x = call.array("self"), index = flat(call.array("index"));
       const Array source = op<"reshape">(call["source"], index.shape());
       return shaped_like(op<"index_put">(flat(x), source, call["accumulate"], index), x);
     }},
    {"masked_select", "masked_select"},
    {"masked_scatter", "masked_scatter"},
    {"nonzero", [](Call& call) { return op<"nonzero">(call["self"], nullptr, 0); }},
    {"nonzero_static", "nonzero"},
    {"roll", roll},
    {"scatter_reduce.two scatter.reduce scatter.value_reduce", scatter_reduce},
    {"index_reduce", index_reduce},

    {"searchsorted.Tensor searchsorted.Scalar",
     [](Call& call) { return search(call, call.array("sorted_sequence")); }},
    {"bucketize.Tensor bucketize.Scalar",
     [](Call& call) {
       require(call.array("boundaries").rank() == 1, "bucketize: the boundaries must be a vector");
       return search(call, call.array("boundaries"));
     }},
    {"isin.Tensor_Tensor isin.Tensor_Scalar isin.Scalar_Tensor",
     [](Call& call) {
       const Array found = op<"isin">(call.array(0), call.array(1));
       return call.flag("invert") ? op<"logical_not">(found) : found;
     }},
    {"repeat_interleave.Tensor", "repeat_interleave"},
    {"bincount",
     [](Call& call) {
       Array weights = call.array("weights");
       if (weights.defined() && weights.dtype() != ANYDNN_FLOAT32)
         weights = cast(weights, ANYDNN_FLOAT64);
       return op<"bincount">(call["self"], weights, call["minlength"]);
     }},
    {"histc", "histc"},
    {"_unique _unique2 unique_dim", unique<false>},
    {"unique_consecutive unique_dim_consecutive", unique<true>},

    {"_cdist_forward", [](Call& call) { return op<"cdist">(call["x1"], call["x2"], call["p"]); }},
    {"_cdist_backward",
     [](Call& call) {
       return op<"cdist">.gradient(call.array("grad"), {call["x1"], call["x2"], call["p"]});
     }},
    {"_pdist_forward",
     [](Call& call) {
       const Array x = call.array("self");
       return op<"index">(flat(op<"cdist">(x, x, call["p"])), upper_triangle(x));
     }},
    {"_pdist_backward", pdist_backward},

    {"kthvalue",
     [](Call& call) {
       return op<"kthvalue">.all({call["self"], call["dim"], call["keepdim"], call["k"]}, 2);
     }},
    {"median median.dim", median<false>},
    {"nanmedian nanmedian.dim", median<true>},
    {"mode", "mode"},
    {"cummax", "cummax"},
    {"cummin", "cummin"},
    {"logcumsumexp _logcumsumexp", "logcumsumexp"},
};

}  // namespace
}  // namespace anydnn_torch
