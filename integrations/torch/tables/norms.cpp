// Normalisation. The backward overloads lack the bias and most options, which it does not read.
#include <limits>

#include "table.h"

namespace anydnn_torch {
namespace {

/// A parameter whose gradient is wanted though it is not passed, or passed as None.
Array or_ones(const Array& given, bool wanted, Ints shape, const Array& x) {
  return given.defined() || !wanted ? given : op<"ones">(shape, x.dtype(), x.device());
}

/// The weight, and a stand-in for the bias, that the mask of a backward overload calls for.
struct Affine {
  Affine(Call& call, const Array& x, Ints shape) {
    const Dims mask = call.dims("output_mask");
    for (size_t i = 0; i < mask.size(); ++i) needs[i] = mask[i] != 0;
    weight = or_ones(call.array("weight"), needs[1], shape, x);
    if (needs[2]) bias = stand_in(shape, weight.defined() ? weight : x);
  }

  bool needs[3] = {};
  Array weight, bias;
};

Results batch_norm(Call& call) {
  const Array x = call.array("input");
  const auto running = [&](Parameter name) { return call.has(name) ? call.array(name) : Array(); };
  if (call.flag("training")) {
    return op<"batch_norm_training">.all({x, call["weight"], call["bias"], running("running_mean"),
                                          running("running_var"), call["momentum"], call["eps"]},
                                         3);
  }
  const Array y =
      op<"batch_norm_inference">(x, call["weight"], call["bias"], running("running_mean"),
                                 running("running_var"), call["eps"]);
  return {y, stand_in(Dims{0}, x), stand_in(Dims{0}, x)};
}

Results batch_norm_backward(Call& call) {
  const Array x = call.array("input"), g = call.array("grad_out");
  const auto [needs, weight, bias] = Affine(call, x, Dims{x.size(1)});
  const Arrays found =
      call.flag("train")
          ? op<"batch_norm_training">.backward(
                {x, weight, bias, nullptr, nullptr, 0.0, call["eps"]},
                {needs[0], needs[1], needs[2]},
                {Array(), call.array("save_mean"), call.array("save_invstd")}, {g})
          : op<"batch_norm_inference">.backward(
                {x, weight, bias, call["running_mean"], call["running_var"], call["eps"]},
                {needs[0], needs[1], needs[2]}, {}, {g});
  return {call.like("input", found[0]), found[1], found[2]};
}

Results layer_norm_backward(Call& call) {
  const Array x = call.array("input");
  const Dims shape = call.dims("normalized_shape");
  const auto [needs, weight, bias] = Affine(call, x, shape);
  const Arrays found = op<"layer_norm">.backward(
      {x, shape, weight, call.has("bias") ? call.array("bias") : bias, 0.0},
      {needs[0], false, needs[1], needs[2]}, {Array(), call.array("mean"), call.array("rstd")},
      {call.array("grad_out")});
  return {found[0], found[2], found[3]};
}

Results rms_norm(Call& call) {
  const Array x = call.array("input");
  const double epsilon = x.dtype() == ANYDNN_FLOAT64 ? std::numeric_limits<double>::epsilon()
                                                     : std::numeric_limits<float>::epsilon();
  return op<"rms_norm">.all(
      {x, call["normalized_shape"], call["weight"], call.has("eps") ? call.real("eps") : epsilon},
      2);
}

Results rms_norm_backward(Call& call) {
  const Array x = call.array("input");
  const Dims shape = call.dims("normalized_shape");
  const auto [needs, weight, bias] = Affine(call, x, shape);
  const Arrays found =
      op<"rms_norm">.backward({x, shape, weight, 0.0}, {needs[0], false, needs[1]},
                              {Array(), call.array("rstd")}, {call.array("grad_out")});
  return {found[0], found[2]};
}

Results group_norm(Call& call) {
  return op<"group_norm">.all(
      {call["input"], call["weight"], call["bias"], call["group"], call["eps"]}, 3);
}

Results group_norm_backward(Call& call) {
  const Array x = call.array("input");
  const auto [needs, weight, bias] = Affine(call, x, Dims{x.size(1)});
  const Arrays found = op<"group_norm">.backward(
      {x, weight, bias, call["group"], 0.0}, {needs[0], needs[1], needs[2]},
      {Array(), call.array("mean"), call.array("rstd")}, {call.array("grad_out")});
  return {call.like("input", found[0]), found[1], found[2]};
}

const Table kNorms = {
    {"native_batch_norm _native_batch_norm_legit _native_batch_norm_legit.no_stats "
     "_native_batch_norm_legit_no_training",
     batch_norm, Strides::Format},
    {"native_batch_norm_backward", batch_norm_backward},
    {"native_layer_norm", "layer_norm"},
    {"native_layer_norm_backward", layer_norm_backward},
    {"_fused_rms_norm", rms_norm},
    {"_fused_rms_norm_backward", rms_norm_backward},
    {"native_group_norm", group_norm, Strides::Format},
    {"native_group_norm_backward", group_norm_backward},
};

}  // namespace
}  // namespace anydnn_torch
