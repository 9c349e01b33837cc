// More optimisers' rules, as ND4J defines them. Each takes (gradient, state..., numbers...),
// advances the state in place, and returns the direction of the step. Passed to sgd_step_ as its
// gradient, that fuses with it into one kernel.
#include "ops/common/lowering.h"
#include "tensor/history.h"

namespace anydnn::ops {
namespace {

using X = const Array&;

Array gradient_of(const Arguments& call) {
  check_floating(call.array(0));
  return cast(call.array(0), compute_type(call.array(0).dtype));
}

/// Apart from the rule, which runs only for the first of many calls that look alike.
Tensor check_state(const Tensor& argument, int position) {
  if (position > 0) check_writable(argument, false);
  return argument;
}

const Array& state_of(const Arguments& call, int i) {
  check_parameter(call.array(i), call.array(0).shape(), "each state");
  return call.array(i);
}

/// 1 / (1 - beta1^step). As a number, each step's would need a lowering of its own.
const Array& scale_of(const Arguments& call, int i) {
  require(call.array(i).rank() == 0, "expected a 0-d tensor, got the shape {}",
          call.array(i).shape());
  return call.array(i);
}

Array blend(X before, X value, double decay) { return before * decay + value * (1 - decay); }

Array stored(X state, X value) {
  assign(state, value);
  return value;
}

Array rmsprop(Forward& call) {
  const Array &g = gradient_of(call), &mean_square = state_of(call, 1);
  return g /
         (sqrt(stored(mean_square, blend(mean_square, square(g), call.real(2)))) + call.real(3));
}

Array adadelta(Forward& call) {
  const Array &g = gradient_of(call), &mean_square = state_of(call, 1), &steps = state_of(call, 2);
  const double rho = call.real(3), eps = call.real(4);
  const Array second = stored(mean_square, blend(mean_square, square(g), rho));
  Array direction = g * (sqrt(steps + eps) / sqrt(second + eps));
  assign(steps, blend(steps, square(direction), rho));
  return direction;
}

Array adamax(Forward& call) {
  constexpr double kLeastPeak = 1e-32;  // in place of an epsilon
  const Array &g = gradient_of(call), &mean = state_of(call, 1), &peak = state_of(call, 2);
  const Array& scale = scale_of(call, 5);
  const Array first = stored(mean, blend(mean, g, call.real(3)));
  return first / stored(peak, max(peak * call.real(4), abs(g)) + kLeastPeak) * scale;
}

/// Only the mean is corrected for its bias.
Array nadam(Forward& call) {
  const Array &g = gradient_of(call), &mean = state_of(call, 1), &mean_square = state_of(call, 2);
  const Array& scale = scale_of(call, 6);
  const Array first = stored(mean, blend(mean, g, call.real(3)));
  const Array second = stored(mean_square, blend(mean_square, square(g), call.real(4)));
  return blend(first, g, call.real(3)) * scale / (sqrt(second) + call.real(5));
}

const Operation kRmsProp({
    .name = "rmsprop_direction_",
    .signature = "tensor gradient, tensor mean_square, real decay, real eps -> direction",
    .forward = rmsprop,
    .prepare = check_state,
});

const Operation kAdaDelta({
    .name = "adadelta_direction_",
    .signature = "tensor gradient, tensor mean_square, tensor mean_square_step, real rho, real eps "
                 "-> direction",
    .forward = adadelta,
    .prepare = check_state,
});

const Operation kAdaMax({
    .name = "adamax_direction_",
    .signature = "tensor gradient, tensor mean, tensor peak, real beta1, real beta2, tensor scale "
                 "-> direction",
    .forward = adamax,
    .prepare = check_state,
});

const Operation kNadam({
    .name = "nadam_direction_",
    .signature = "tensor gradient, tensor mean, tensor mean_square, real beta1, real beta2, "
                 "real eps, tensor scale -> direction",
    .forward = nadam,
    .prepare = check_state,
});

}  // namespace
}  // namespace anydnn::ops
