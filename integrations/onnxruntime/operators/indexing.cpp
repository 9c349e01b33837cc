// Operators that read or write where a tensor of indices says.
#include "operators/operator.h"

namespace anydnn_ort {
namespace {

/// An index that is too negative stays so, for the device to report.
Tensor from_start(const Tensor& index, int64_t size) {
  const Tensor counts_back = run("logical_and", {run("lt", {index, 0}), run("ge", {index, -size})});
  return where(counts_back, index + size, index);
}

Tensor gather(Call& call) {
  const Tensor& index = call[1];
  const int dim = call.axis(0);
  const bool is_view = index.is_constant() && index.rank() == 0;
  return is_view ? select(call[0], dim, index.integer()) : take(call[0], dim, index);
}

Tensor gather_elements(const Tensor& x, int dim, const Tensor& index) {
  return run("gather", {x, dim, from_start(index, x.size(dim))});
}

/// The index into each dimension, from tuples that lie along the last dimension of `tuples`.
std::vector<Tensor> coordinates(const Tensor& x, const Tensor& tuples, int64_t batch_dims = 0) {
  if (batch_dims >= tuples.rank() || batch_dims + tuples.size(-1) > x.rank()) {
    fail("indices of shape " + text(tuples.shape()) + " do not fit " + text(x.shape()));
  }
  std::vector<Tensor> result;
  result.reserve(x.rank());
  for (int dim = 0; dim < batch_dims; ++dim) {
    result.push_back(along(counting(tuples.size(dim)), dim, tuples.rank() - 1));
  }
  for (int64_t i = 0; i < tuples.size(-1); ++i) result.push_back(select(tuples, -1, i));
  return result;
}

Tensor run_indexed(const char* operation, std::vector<Argument> arguments,
                   const std::vector<Tensor>& indices) {
  arguments.insert(arguments.end(), indices.begin(), indices.end());
  return run(operation, arguments);
}

Tensor gather_nd(Call& call) {
  return run_indexed("index", {call[0]},
                     coordinates(call[0], call[1], call.node.integer("batch_dims")));
}

/// The row-major position of each element.
Tensor positions(const Tensor& x) { return reshape(counting(x.numel()), x.shape()); }

/// The reductions "mul", "max" and "min", which the library has along one dimension.
Tensor combine_at(const Call& call, const Tensor& places) {
  const std::string_view reduction = call.node.text("reduction");
  const int combination = reduction == "mul" ? 1 : reduction == "max" ? 3 : 4;
  const auto flat = [](const Tensor& x) { return reshape(x, {x.numel()}); };
  return reshape(
      run("scatter_reduce", {flat(call[0]), 0, flat(places), flat(call[2]), combination, true}),
      call[0].shape());
}

Tensor scatter_elements(Call& call) {
  const Tensor& x = call[0];
  const int dim = call.axis(0);
  const std::string_view reduction = call.node.text("reduction", "none");
  if (reduction != "none" && reduction != "add") {
    return combine_at(call, gather_elements(positions(x), dim, call[1]));
  }
  return run(reduction == "add" ? "scatter_add" : "scatter",
             {x, dim, from_start(call[1], x.size(dim)), call[2]});
}

Tensor scatter_nd(Call& call) {
  const std::vector<Tensor> indices = coordinates(call[0], call[1]);
  const std::string_view reduction = call.node.text("reduction", "none");
  if (reduction != "none" && reduction != "add") {
    return combine_at(call, run_indexed("index", {positions(call[0])}, indices));
  }
  return run_indexed("index_put", {call[0], call[2], reduction == "add"}, indices);
}

/// Updates a cache of keys or values.
Tensor tensor_scatter(Call& call) {
  const Tensor &cache = call[0], &update = call[1];
  const int dim = call.axis(-2);
  Tensor places = along(counting(update.size(dim)), dim, update.rank());
  if (call[2]) places = places + along(call[2], 0, update.rank());
  if (call.node.text("mode") == "circular") places = run("remainder", {places, cache.size(dim)});
  return run("scatter", {cache, dim, run("expand", {places, update.shape()}), update});
}

Tensor one_hot(Call& call) {
  const int dim = call[0].axis(call.node.integer("axis", -1), 1);
  const int64_t depth = call[1].integer();
  const Tensor index = unsqueeze(from_start(cast(call[0], ANYDNN_INT64), depth), dim);
  return where(run("eq", {index, along(counting(depth), dim, index.rank())}), select(call[2], 0, 1),
               select(call[2], 0, 0));
}

Tensor reverse_sequence(Call& call) {
  const Tensor& x = call[0];
  const int time = x.axis(call.node.integer("time_axis", 0));
  const Tensor lengths = along(call[1], x.axis(call.node.integer("batch_axis", 1)), x.rank());
  const Tensor steps = along(counting(x.size(time)), time, x.rank());
  const Tensor sources = where(run("lt", {steps, lengths}), lengths - 1 - steps, steps);
  return run("gather", {x, time, run("expand", {sources, x.shape()})});
}

/// The places of the elements that are not zero, as rows. How many there are must be read first.
Tensor nonzero(const Tensor& x) {
  const int64_t count = run("sum", {run("ne", {x, 0}), Ints(), false}).integer();
  return run("nonzero", {x.rank() == 0 ? unsqueeze(x, 0) : x, count, 0});
}

Tensor compress(Call& call) {
  const bool is_flat = !call.node.find("axis");
  const Tensor x = is_flat ? reshape(call[0], {call[0].numel()}) : call[0];
  const int dim = is_flat ? 0 : call.axis(0);
  return take(x, dim, select(nonzero(slice(call[1], 0, 0, x.size(dim))), 1, 0));
}

const Family kIndexing = {
    {"Compress", 9, compress, kKeepsHalf},
    {"Gather", 1, gather, kKeepsHalf},
    {"GatherElements", 11,
     [](Call& call) { return gather_elements(call[0], call.axis(0), call[1]); }, kKeepsHalf},
    {"GatherND", 11, gather_nd, kKeepsHalf},
    {"NonZero", 9, [](Call& call) { return transpose(nonzero(call[0])); }},
    {"OneHot", 11, one_hot},
    {"ReverseSequence", 10, reverse_sequence, kKeepsHalf},
    {"Scatter", 9, scatter_elements},
    {"ScatterElements", 11, scatter_elements},
    {"ScatterND", 11, scatter_nd},
    {"TensorScatter", 24, tensor_scatter},
};

}  // namespace
}  // namespace anydnn_ort
