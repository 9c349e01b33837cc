// Losses. ATen numbers its reductions as the library does.
#include "table.h"

namespace anydnn_torch {
namespace {

enum Reduction { kNone, kMean, kSum };

/// For a backward overload that takes the gradient, and then the forward's own arguments.
template <OpName Name>
Results backward(Call& call) {
  const Array g = call.array(0);
  if (!call.has("delta") && !call.has("beta"))
    return op<Name>.gradient(g, {call[1], call[2], call[3]});
  return op<Name>.gradient(g, {call[1], call[2], call[3], call[4]});
}

Results binary_cross_entropy(Call& call) {
  const Op& loss = op<"binary_cross_entropy">;
  if (!call.has("weight")) return loss(call["self"], call["target"], call["reduction"]);
  const Array x = call.array("self");
  Array terms = op<"mul">(loss(widened(x), call["target"], kNone), call["weight"]);
  if (call.integer("reduction") != kNone) {
    terms = (call.integer("reduction") == kMean ? op<"mean"> : op<"sum">)(terms, Dims{}, false);
  }
  return cast(terms, x.dtype());
}

Results binary_cross_entropy_backward(Call& call) {
  const Array slope = op<"binary_cross_entropy">.gradient(
      call.array(0), {call["self"], call["target"], call["reduction"]});
  return call.has("weight") ? op<"mul">(slope, call["weight"]) : slope;
}

Array classes(Call& call) {
  const Array target = call.array("target");
  return target.dtype() == ANYDNN_UINT8 ? cast(target, ANYDNN_INT64) : target;
}

Results nll(Call& call) {
  const Arrays outputs = op<"nll_loss">.all(
      {call["self"], classes(call), call["reduction"], call["weight"], call["ignore_index"]}, 2);
  return {outputs[0], cast(outputs[1], outputs[0].dtype())};
}

Results nll_backward(Call& call) {
  return op<"nll_loss">.gradient(
      call.array(0),
      {call["self"], classes(call), call["reduction"], call["weight"], call["ignore_index"]},
      {Array(), call.array("total_weight")});
}

/// Whole, it keeps the logits and not their softmax, and reads them once in each direction.
Results cross_entropy(Call& call) {
  const Array logits = call.array("self"), weight = call.array("weight");
  if (logits.numel() == 0 || (weight.defined() && weight.info().requires_grad)) {
    decline("no logits, or a weight that needs a gradient");
  }
  const LibraryAutocast autocast(Call::autocast_type());
  return op<"cross_entropy">(logits, classes(call), call["reduction"], weight, call["ignore_index"],
                             call["label_smoothing"]);
}

const Table kLosses = {
    {"mse_loss", "mse_loss", Strides::Elementwise},
    {"mse_loss_backward", backward<"mse_loss">},
    {"huber_loss", "huber_loss", Strides::Elementwise},
    {"huber_loss_backward", backward<"huber_loss">},
    {"smooth_l1_loss", "smooth_l1_loss", Strides::Elementwise},
    {"smooth_l1_loss_backward", backward<"smooth_l1_loss">},
    {"binary_cross_entropy", binary_cross_entropy, Strides::Elementwise},
    {"binary_cross_entropy_backward", binary_cross_entropy_backward},
    {"nll_loss_forward nll_loss2d_forward", nll},
    {"nll_loss_backward nll_loss2d_backward", nll_backward},
    {"cross_entropy_loss", cross_entropy},
};

}  // namespace
}  // namespace anydnn_torch
