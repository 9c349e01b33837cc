// One parameter's step under an optimiser whose state the caller keeps, as PyTorch's fused ones do.
// Each takes (parameter, gradient, skip, rate, weight_decay, ...), and fuses into one kernel.
#include "ops/optimizers/updates.h"

#include <cmath>
#include <utility>

#include "ops/common/lowering.h"
#include "tensor/history.h"

namespace anydnn::ops {
namespace {

constexpr Saved kRate = in(3);

class Update {
 public:
  explicit Update(const Arguments& call)
      : call_(call), parameter_(writable(0)), type_(compute_type(parameter_.dtype)) {
    if (call.has(2)) require(single(2).dtype == DType::Bool, "'skip' must be bool");
    if (call.term(3).array) single(3);
  }

  const Array& writable(int i) const {
    check_writable(call_.tensor(i), false);
    return matching(i);
  }

  Array parameter() const { return cast(parameter_, type_); }
  Term rate() const { return call_.term(3); }
  double weight_decay() const { return call_.real(4); }

  Array gradient(bool with_decay) const {
    const Array plain = cast(matching(1), type_);
    return with_decay ? decayed(plain) : plain;
  }
  Array decayed(const Array& direction) const {
    return weight_decay() != 0 ? direction + parameter_ * weight_decay() : direction;
  }

  Array number(int i) const { return cast(single(i), type_); }

  void store(const Array& target, const Array& value) const {
    assign(target, call_.has(2) ? where(call_.array(2), target, value) : value);
  }
  std::vector<Tensor> finish(const Array& value) const {
    store(parameter_, value);
    return {};
  }

 private:
  const Array& beside_parameter(int i) const {
    require(call_.array(i).device == call_.array(0).device, "the tensors are on different devices");
    return call_.array(i);
  }
  const Array& matching(int i) const {
    check_parameter(call_.array(i), call_.array(0).shape(), "each gradient and state");
    return beside_parameter(i);
  }
  const Array& single(int i) const {
    require(call_.array(i).rank() == 0, "expected a 0-d tensor, got the shape {}",
            call_.array(i).shape());
    return beside_parameter(i);
  }

  const Arguments& call_;
  const Array& parameter_;
  const DType type_;
};

std::vector<Tensor> sgd(const Arguments& call) {
  const Update update(call);
  Array direction = update.gradient(true);
  if (call.has(5)) {
    const Array& velocity = update.writable(5);
    const double momentum = call.real(6);
    const Array next =
        call.flag(9) ? direction : velocity * momentum + direction * (1 - call.real(7));
    direction = call.flag(8) ? direction + next * momentum : next;
    update.store(velocity, next);
  }
  return update.finish(update.parameter() - direction * update.rate());
}

/// Folds both bias corrections into a scale and epsilon, for any number of step counts at once.
Array adam_corrections(Forward& call) {
  check_floating(call.array(0));
  // 1 - beta^count, without cancellation.
  const auto bias = [&](double beta) { return -expm1(call.array(0) * std::log(beta)); };
  const Array root = sqrt(bias(call.real(2)));
  call.more_outputs = {root * call.real(3)};
  return root / bias(call.real(1));
}

/// Advances Adam's two moments, and returns them.
std::pair<Array, Array> advance_moments(const Update& update, const Array& mean,
                                        const Array& mean_square, const Array& gradient,
                                        double beta1, double beta2) {
  Array first = mean + (gradient - mean) * (1 - beta1);
  // In this form an overflow stays infinite, and never turns into NaN.
  Array second = mean_square * beta2 + square(gradient) * (1 - beta2);
  update.store(mean, first);
  update.store(mean_square, second);
  return {std::move(first), std::move(second)};
}

std::vector<Tensor> adam(const Arguments& call) {
  const Update update(call);
  const Array &mean = update.writable(5), &mean_square = update.writable(6);
  const Array peak = call.has(7) ? update.writable(7) : Array();
  const Array scale = update.number(10), floor = call.term(11).array ? update.number(11) : Array();
  const Term eps = floor.defined() ? floor : call.term(11);
  const bool decoupled = call.flag(12);

  auto [first, second] = advance_moments(update, mean, mean_square, update.gradient(!decoupled),
                                         call.real(8), call.real(9));
  if (peak.defined()) {
    second = max(second, peak);
    update.store(peak, second);
  }
  Array change = first / (sqrt(second) + eps) * scale;
  if (decoupled) change = change + update.parameter() * update.weight_decay();
  return update.finish(update.parameter() - change * update.rate());
}

std::vector<Tensor> adagrad(const Arguments& call) {
  const Update update(call);
  const Array& total = update.writable(5);
  const Array gradient = update.gradient(true), next = total + square(gradient);
  const Array slowing = (update.number(6) - 1) * call.real(7) + 1;
  const Array change = gradient / ((sqrt(next) + call.real(8)) * slowing);
  update.store(total, next);
  return update.finish(update.parameter() - change * update.rate());
}

// MXNet's rules. After the weight decay each takes a factor for the gradient, and a limit for its
// elements or 0.

Array mxnet_gradient(const Update& update, const Arguments& call, bool with_decay) {
  const Array scaled = update.gradient(false) * call.real(5);
  const Array gradient = with_decay ? update.decayed(scaled) : scaled;
  const double limit = call.real(6);
  return limit > 0 ? min(max(gradient, -limit), limit) : gradient;
}

/// The velocity sums the changes to the parameter, as MXNet's own state does.
std::vector<Tensor> mxnet_sgd(const Arguments& call) {
  const Update update(call);
  const Array before = update.parameter();
  const Array step = update.decayed(mxnet_gradient(update, call, false)) * update.rate();
  if (!call.has(7)) return update.finish(before - step);

  const Array& velocity = update.writable(7);
  const Array next = velocity * call.real(8) - step;
  const bool nesterov = call.flag(9);
  const Array change = nesterov ? next * call.real(8) - step : next;
  // Nesterov's velocity takes the decay of the new parameter, in place of the old one's.
  update.store(velocity, nesterov && update.weight_decay() != 0
                             ? next - change * update.weight_decay() * update.rate()
                             : next);
  return update.finish(before + change);
}

/// Only this one clips the decay too. Its epsilon is not corrected for bias.
std::vector<Tensor> mxnet_adam(const Arguments& call) {
  const Update update(call);
  const Array &mean = update.writable(7), &mean_square = update.writable(8);
  const Array scale = update.number(11), gradient = mxnet_gradient(update, call, true);
  const auto [first, second] =
      advance_moments(update, mean, mean_square, gradient, call.real(9), call.real(10));
  const Array change = first / (sqrt(second) + call.real(12)) * scale;
  return update.finish(update.parameter() - change * update.rate());
}

/// Epsilon goes under the root, and the decay stays out of the total.
std::vector<Tensor> mxnet_adagrad(const Arguments& call) {
  const Update update(call);
  const Array& total = update.writable(7);
  const Array gradient = mxnet_gradient(update, call, false);
  const Array next = total + square(gradient);
  const Array change = update.decayed(gradient / sqrt(next + call.real(8)));
  update.store(total, next);
  return update.finish(update.parameter() - change * update.rate());
}

const Operation kMxnetSgd({
    .name = "mxnet_sgd_step_",
    .signature = "tensor parameter, tensor gradient, tensor? skip, operand rate, "
                 "real weight_decay, real rescale, real limit, tensor? velocity, real momentum, "
                 "bool nesterov ->",
    .differentiable_outputs = 0,
    .open_numbers = kRate,
    .compose = mxnet_sgd,
});

const Operation kMxnetAdam({
    .name = "mxnet_adam_step_",
    .signature =
        "tensor parameter, tensor gradient, tensor? skip, operand rate, "
        "real weight_decay, real rescale, real limit, tensor mean, tensor mean_square, real beta1, "
        "real beta2, tensor scale, real eps ->",
    .differentiable_outputs = 0,
    .open_numbers = kRate,
    .compose = mxnet_adam,
});

const Operation kMxnetAdagrad({
    .name = "mxnet_adagrad_step_",
    .signature = "tensor parameter, tensor gradient, tensor? skip, operand rate, "
                 "real weight_decay, real rescale, real limit, tensor total_square, real eps ->",
    .differentiable_outputs = 0,
    .open_numbers = kRate,
    .compose = mxnet_adagrad,
});

}  // namespace

const Operation kSgd({
    .name = "sgd_step_",
    .signature = "tensor parameter, tensor gradient, tensor? skip, operand rate, "
                 "real weight_decay, tensor? velocity, real momentum, real dampening, "
                 "bool nesterov, bool is_first ->",
    .differentiable_outputs = 0,
    .open_numbers = kRate,
    .compose = sgd,
});

const Operation kAdamCorrections({
    .name = "adam_corrections",
    .signature = "tensor steps, real beta1, real beta2, real eps -> scale, floor",
    .forward = adam_corrections,
});

const Operation kAdam({
    .name = "adam_step_",
    .signature = "tensor parameter, tensor gradient, tensor? skip, operand rate, "
                 "real weight_decay, tensor mean, tensor mean_square, tensor? peak_square, "
                 "real beta1, real beta2, tensor scale, operand floor, bool decoupled ->",
    .differentiable_outputs = 0,
    .open_numbers = kRate,
    .compose = adam,
});

const Operation kAdagrad({
    .name = "adagrad_step_",
    .signature =
        "tensor parameter, tensor gradient, tensor? skip, operand rate, "
        "real weight_decay, tensor total_square, tensor step, real rate_decay, real eps ->",
    .differentiable_outputs = 0,
    .open_numbers = kRate,
    .compose = adagrad,
});

}  // namespace anydnn::ops
