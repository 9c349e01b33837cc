// Reductions, and other operators along a dimension.
#include "operators/operator.h"

namespace anydnn_ort {
namespace {

/// The input and axes of a Reduce operator.
class Reduction {
 public:
  explicit Reduction(const Call& call)
      : x(call[0]),
        axes_(call.list("axes", 1).value_or(Ints())),
        keeps_(call.node.flag("keepdims", true)) {
    if (axes_.empty() && !call.node.flag("noop_with_empty_axes")) axes_ = range(0, x.rank());
    if (axes_.empty()) {  // the formula still applies, to each element alone
      axes_ = {x.rank()};
      keeps_ = false;
      x = unsqueeze(x, x.rank());
    }
  }

  Tensor of(const char* operation, const Tensor& terms) const {
    return run(operation, {terms, axes_, keeps_});
  }

  int64_t count() const {
    int64_t result = 1;
    for (int64_t axis : axes_) result *= x.size(axis);
    return result;
  }

  /// The library has no extreme of nothing. ONNX takes the other end of the type's range.
  Tensor extreme(bool largest) const {
    if (count() > 0) return of(largest ? "amax" : "amin", x);
    const Ints shape = of("sum", x).shape();
    const anydnn_dtype type = x.dtype();
    if (is_floating(type)) return full(shape, largest ? -kInfinity : kInfinity, type);
    if (type == ANYDNN_BOOL) return full(shape, !largest, type);
    if (type == ANYDNN_UINT8) return full(shape, largest ? 0 : 255, type);
    const int64_t most = INT64_MAX >> (64 - 8 * size_of(type));
    return full(shape, largest ? -most - 1 : most, type);
  }

  Tensor x;

 private:
  Ints axes_;
  bool keeps_;
};

Tensor sum_of(const Call& call, const char* term = nullptr) {
  const Reduction reduction(call);
  return reduction.of("sum", term ? run(term, {reduction.x}) : reduction.x);
}

Tensor plain(const Call& call, const char* operation) {
  const Reduction reduction(call);
  return reduction.of(operation, reduction.x);
}

Tensor log_sum_exp(Call& call) {
  return call[0].numel() == 0 ? run("log", {sum_of(call)}) : plain(call, "logsumexp");
}

Tensor position_of(const Call& call, const char* operation) {
  const int dim = call.axis(0);
  const bool keeps = call.node.flag("keepdims", true);
  if (!call.node.flag("select_last_index")) return run(operation, {call[0], dim, keeps});
  return call[0].size(dim) - 1 - run(operation, {run("flip", {call[0], Ints{dim}}), dim, keeps});
}

Tensor running(const Call& call, const char* operation, int identity) {
  const int dim = call[0].axis(call[1].integer());
  const auto turned = [&](const Tensor& x) {
    return call.node.flag("reverse") ? run("flip", {x, Ints{dim}}) : x;
  };
  Tensor x = turned(call[0]);
  if (call.node.flag("exclusive") && x.size(dim) > 0) {
    x = transpose(pad(transpose(x, dim), {1}, {-1}, identity), dim);
  }
  return turned(run(operation, {x, dim}));
}

Tensor top_k(Call& call) {
  const int64_t k = call[1] ? call[1].integer() : call.node.integer("k");
  const std::vector<Tensor> outputs =
      run_all("topk", {call[0], call.axis(-1), call.node.flag("largest", true), k}, 2);
  call.more_outputs = {outputs[1]};
  return outputs[0];
}

/// Before operator set 13, a row of these operators is all dimensions from the axis on.
Tensor on_rows(const Call& call, Tensor (*function)(const Tensor& x, int dim)) {
  const Tensor& x = call[0];
  if (x.numel() == 0) return x;
  if (call.node.version >= 13) return function(x, call.axis(-1));
  const int dim = call.axis(1);
  const Tensor rows = reshape(x, joined(part(x.shape(), 0, dim), {product(x.shape(), dim)}));
  return reshape(function(rows, dim), x.shape());
}

Tensor softmax(const Tensor& x, int dim) { return run("softmax", {x, dim}); }
Tensor log_softmax(const Tensor& x, int dim) { return run("log_softmax", {x, dim}); }

Tensor hardmax(const Tensor& x, int dim) {
  return run("eq", {run("argmax", {x, dim, true}), along(counting(x.size(dim)), dim, x.rank())});
}

Tensor class_loss(const Call& call, const Tensor& log_probabilities) {
  const std::string_view name = call.node.text("reduction", "mean");
  const int reduction = name == "none" ? 0 : name == "mean" ? 1 : 2;
  return run("nll_loss", {log_probabilities, cast(call[1], ANYDNN_INT64), reduction, call[2],
                          call.node.integer("ignore_index", INT64_MIN)});
}

Tensor cross_entropy(Call& call) {
  call.more_outputs = {log_softmax(call[0], 1)};
  return class_loss(call, call.more_outputs[0]);
}

const Family kReductions = {
    {"ArgMax", 1, [](Call& call) { return position_of(call, "argmax"); }},
    {"ArgMin", 1, [](Call& call) { return position_of(call, "argmin"); }},
    {"CumProd", 26, [](Call& call) { return running(call, "cumprod", 1); }},
    {"CumSum", 11, [](Call& call) { return running(call, "cumsum", 0); }},
    {"Hardmax", 1, [](Call& call) { return on_rows(call, hardmax); }},
    {"LogSoftmax", 1, [](Call& call) { return on_rows(call, log_softmax); }},
    {"NegativeLogLikelihoodLoss", 12, [](Call& call) { return class_loss(call, call[0]); }},
    {"ReduceL1", 1, [](Call& call) { return sum_of(call, "abs"); }},
    {"ReduceL2", 1, [](Call& call) { return run("sqrt", {sum_of(call, "square")}); }, kFloatsOnly},
    {"ReduceLogSum", 1, [](Call& call) { return run("log", {sum_of(call)}); }, kFloatsOnly},
    {"ReduceLogSumExp", 1, log_sum_exp, kFloatsOnly},
    {"ReduceMax", 1, [](Call& call) { return Reduction(call).extreme(true); }},
    {"ReduceMean", 1, [](Call& call) { return plain(call, "mean"); }, kFloatsOnly},
    {"ReduceMin", 1, [](Call& call) { return Reduction(call).extreme(false); }},
    {"ReduceProd", 1, [](Call& call) { return plain(call, "prod"); }},
    {"ReduceSum", 1, [](Call& call) { return sum_of(call); }},
    {"ReduceSumSquare", 1, [](Call& call) { return sum_of(call, "square"); }},
    {"Softmax", 1, [](Call& call) { return on_rows(call, softmax); }},
    {"SoftmaxCrossEntropyLoss", 12, cross_entropy},
    {"TopK", 1, top_k},
};

}  // namespace
}  // namespace anydnn_ort
