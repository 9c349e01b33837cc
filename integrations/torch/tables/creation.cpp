// Filling tensors with constants, ranges and random numbers.
#include "table.h"

namespace anydnn_torch {
namespace {

Results fill(Call& call) {
  const Value value = call["value"];
  if (value.is_number()) return value;
  require(value.array.rank() == 0, "fill_ only supports a 0-dimension value tensor");
  return op<"expand">(cast(value.array, call.dtype("self")), call.array("self").shape());
}

Results arange(Call& call) {
  const double span = call.real("end") - call.real("start"), step = call.real("step");
  require(step != 0 && span / step >= 0, "arange: the step must lead from start to end");
  const bool truncates = call.dtype("out") == ANYDNN_INT64;
  const auto number = [&](Parameter name) { return truncates ? call.integer(name) : call[name]; };
  return op<"arange">(number("start"), number("end"), number("step"), call.dtype("out"),
                      call.device());
}

Results eye(Call& call) {
  const auto counting = [&](Parameter count) {
    return op<"arange">(0, call[count], 1, ANYDNN_INT64, call.device());
  };
  return op<"eq">(op<"unsqueeze">(counting("n"), 1), counting(call.has("m") ? "m" : "n"));
}

Results uniform(Call& call) {
  const Array x = call.array("self");
  const double low = call.real("from"), high = call.real("to");
  require(low <= high, "uniform_ expects to return a [from, to) range, but found from > to");
  const Array unit = op<"rand">(x.shape(), x.dtype(), x.device(), call.key());
  if (low == 0 && high == 1) return unit;
  const Array values = cast(op<"add_scaled">(low, widened(unit), high - low), x.dtype());
  return op<"where">(op<"ge">(values, high), low, values);  // rounding can reach the end
}

Results normal(Call& call) {
  const Array x = call.array("self");
  require(call.real("std") >= 0, "normal expects std >= 0.0");
  const Array unit = op<"randn">(x.shape(), widened(x).dtype(), x.device(), call.key());
  if (call.real("mean") == 0 && call.real("std") == 1) return unit;
  return op<"add_scaled">(call["mean"], unit, call["std"]);
}

/// One past the largest integer that random_() gives by default, as far as int64 reaches.
int64_t default_end(anydnn_dtype type) {
  constexpr int kBits[] = {1, 8, 7, 15, 31, 63, 11, 8, 24, 53};
  return type == ANYDNN_INT64 ? INT64_MAX : (int64_t{1} << kBits[type]) + is_floating(type);
}

Results random(Call& call) {
  const Array x = call.array("self");
  const int64_t low = call.has("from") ? call.integer("from") : 0;
  const int64_t high = call.has("to") ? call.integer("to") : default_end(x.dtype());
  if (low < 0 && high > INT64_MAX + low) decline("a range of 2^63 or more");
  return op<"randint">(low, high, x.shape(), x.dtype(), x.device(), call.key());
}

/// True with a probability, in the shape of `like` and its order in memory.
Array chance(Call& call, const Array& like, double probability) {
  require(probability >= 0 && probability <= 1, "a probability has to be between 0 and 1");
  const Array odds = op<"full_like">(cast(op<"empty_like">(like), ANYDNN_FLOAT32), probability);
  return cast(op<"bernoulli">(odds, call.key()), ANYDNN_BOOL);
}

Results bernoulli(Call& call) {
  const Array x = call.array("self");
  const Value odds = call["p"];
  if (odds.is_number()) return chance(call, x, odds.real());
  return cast(op<"bernoulli">(op<"expand">(odds, x.shape()), call.key()), ANYDNN_BOOL);
}

Array keep(const Array& x, const Array& mask, double scale) {
  return op<"mul">(op<"mul">(x, mask), scale);
}

Results dropout(Call& call) {
  const Array x = call.array("input");
  const double kept = call.has("train") && !call.flag("train") ? 1 : 1 - call.real("p");
  const Array mask = chance(call, x, kept);
  return {kept == 1 ? x : keep(x, mask, kept > 0 ? 1 / kept : 0), mask};
}

const Table kCreation = {
    {"fill_.Scalar fill_.Tensor", fill},
    {"zero_", [](Call&) { return Value(0); }},
    {"arange.start_out", arange},
    {"eye.out eye.m_out", eye},
    {"uniform_", uniform},
    {"normal_", normal},
    {"random_ random_.to random_.from", random},
    {"bernoulli_.float bernoulli_.Tensor", bernoulli},
    {"bernoulli.out", [](Call& call) { return op<"bernoulli">(call["self"], call.key()); }},
    {"randperm.generator_out",
     [](Call& call) { return op<"randperm">(call["n"], call.device(), call.key()); }},
    {"native_dropout", dropout, Strides::Elementwise},
    {"native_dropout_backward",
     [](Call& call) { return keep(call.array(0), call.array("mask"), call.real("scale")); },
     Strides::Elementwise},
};

}  // namespace
}  // namespace anydnn_torch
