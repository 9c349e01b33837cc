// Normalisation, losses, attention and recurrent layers.
#include "conformance/reference/layers.h"

#include <cmath>

namespace reference {
namespace {

using anydnn::RnnCell;

Array typed_like(const Array& like, const Array& x) {
  return {x.shape(), like.dtype(), x.values()};
}

/// One value per channel, shaped to broadcast over x [N, C, ...].
Array per_channel(const Array& values, const Array& x) {
  if (!values.defined()) return {};
  Dims shape = Dims::filled(x.rank(), 1);
  shape[x.rank() > 1 ? 1 : 0] = values.numel();
  return values.with_shape(shape);
}

Array root(const Array& x) {
  return map(x, [](Number value) { return sqrt(value); });
}

Array standardised(const Array& x, const Dims& dims, double eps) {
  return (x - mean(x, dims, true)) / root(var(x, dims, true, 0) + eps);
}

Array affine(const Array& x, const Array& weight, const Array& bias) {
  Array scaled = weight.defined() ? x * weight : x;
  return typed_like(x, bias.defined() ? scaled + bias : scaled);
}

Dims last_dims(int count) {
  Dims dims;
  for (int d = -count; d < 0; ++d) dims.push_back(d);
  return dims;
}

Array reduced(const Array& losses, Reduction reduction) {
  if (reduction == Reduction::None) return losses;
  return reduction == Reduction::Sum ? sum(losses) : mean(losses);
}

Array class_loss(const Array& log_probabilities, const Array& target,
                 const ClassLossArrays& options) {
  int dim = log_probabilities.rank() > 1 ? 1 : 0;
  int64_t classes = log_probabilities.size(dim);
  double smoothing = options.label_smoothing;
  Array costs = affine(0 - log_probabilities, per_channel(options.weight, log_probabilities), {});
  if (is_floating(target.dtype())) {
    Array smoothed = target * (1 - smoothing) + smoothing / classes;
    return reduced(sum(costs * smoothed, {dim}), options.reduction);
  }
  Array spread = mean(costs, {dim});
  Number total_weight;
  Array losses = generate(target.shape(), costs.dtype(), [&](Dims at) -> Number {
    auto label = static_cast<int64_t>(target.at(at).value);
    if (label == options.ignore_index) return 0;
    total_weight = total_weight + (options.weight.defined() ? options.weight[label] : 1);
    Number smoothed = smoothing == 0 ? 0 : smoothing * spread.at(at);
    at.insert(dim, label);
    return (1 - smoothing) * costs.at(at) + smoothed;
  });
  if (options.reduction != Reduction::Mean) return reduced(losses, options.reduction);
  return map(sum(losses), [&](Number total) { return total / total_weight; });
}

struct RnnState {
  Array hidden, cell;
};

RnnState rnn_step(RnnCell kind, const Array& x, const RnnState& state, const RnnArrays& weights) {
  Array from_input = linear(x, weights.input_weight, weights.input_bias);
  Array from_hidden = linear(state.hidden, weights.hidden_weight, weights.hidden_bias);
  if (kind == RnnCell::Tanh) return {tanh(from_input + from_hidden), state.cell};
  if (kind == RnnCell::Relu) return {relu(from_input + from_hidden), state.cell};
  if (kind == RnnCell::Lstm) {
    Arrays gates = chunk(from_input + from_hidden, 4, 1);  // input, forget, candidate, output
    Array cell = sigmoid(gates[1]) * state.cell + sigmoid(gates[0]) * tanh(gates[2]);
    return {sigmoid(gates[3]) * tanh(cell), cell};
  }
  Arrays input = chunk(from_input, 3, 1);
  Arrays hidden = chunk(from_hidden, 3, 1);
  Array reset = sigmoid(input[0] + hidden[0]);
  Array update = sigmoid(input[1] + hidden[1]);
  return {lerp(tanh(input[2] + reset * hidden[2]), state.hidden, update), state.cell};
}

}  // namespace

Array prelu(const Array& x, const Array& weight) {
  return where(lt(0, x), x, x * per_channel(weight, x));
}

Array log_softmax(const Array& x, int dim) { return x - logsumexp(x, {dim}, true); }

Array softmax(const Array& x, int dim) {
  Array powers = exp(x - amax(x.detach(), {dim}, true));
  return powers / sum(powers, {dim}, true);
}

Array linear(const Array& x, const Array& weight, const Array& bias) {
  return affine(matmul(x, transpose(weight)), {}, bias);
}

Array embedding(const Array& index, const Array& weight, std::optional<int64_t> padding_index) {
  Dims shape = index.shape();
  shape.push_back(weight.size(1));
  return generate(shape, weight.dtype(), [&](Dims at) {
    auto row = static_cast<int64_t>(index[flat_index(shape, at) / shape.back()].value);
    Number value = weight.at({row, at.back()});
    return row == padding_index ? value.constant() : value;
  });
}

Array add_channel_bias(const Array& x, const Array& bias) {
  return affine(x, {}, per_channel(bias, x));
}

Array batch_norm(const Array& x, const Array& running_mean, const Array& running_var,
                 const Array& weight, const Array& bias, bool training, double momentum,
                 double eps) {
  Dims dims = {0};
  for (int d = 2; d < x.rank(); ++d) dims.push_back(d);
  if (training && running_mean.defined()) {
    copy_(running_mean, lerp(running_mean, mean(x.detach(), dims), momentum));
    copy_(running_var, lerp(running_var, var(x.detach(), dims), momentum));
  }
  Array normal = training
                     ? standardised(x, dims, eps)
                     : (x - per_channel(running_mean, x)) / root(per_channel(running_var, x) + eps);
  return affine(typed_like(x, normal), per_channel(weight, x), per_channel(bias, x));
}

Array layer_norm(const Array& x, const Dims& normalized_shape, const Array& weight,
                 const Array& bias, double eps) {
  return affine(standardised(x, last_dims(normalized_shape.size()), eps), weight, bias);
}

Array group_norm(const Array& x, int64_t groups, const Array& weight, const Array& bias,
                 double eps) {
  Array normal = reshape(standardised(reshape(x, {x.size(0), groups, -1}), {2}, eps), x.shape());
  return affine(normal, per_channel(weight, x), per_channel(bias, x));
}

Array rms_norm(const Array& x, const Dims& normalized_shape, const Array& weight, double eps) {
  return affine(x / root(mean(x * x, last_dims(normalized_shape.size()), true) + eps), weight, {});
}

Array cross_entropy(const Array& logits, const Array& target, const ClassLossArrays& options) {
  return class_loss(log_softmax(logits, logits.rank() > 1 ? 1 : 0), target, options);
}

Array nll_loss(const Array& log_probabilities, const Array& target,
               const ClassLossArrays& options) {
  return class_loss(log_probabilities, target, options);
}

Array mse_loss(const Array& x, const Array& target, Reduction reduction) {
  return reduced((x - target) * (x - target), reduction);
}

Array l1_loss(const Array& x, const Array& target, Reduction reduction) {
  return reduced(abs(x - target), reduction);
}

Array huber_loss(const Array& x, const Array& target, Reduction reduction, double delta) {
  auto loss = [&](Number d) { return d.value < delta ? 0.5 * d * d : delta * (d - 0.5 * delta); };
  return reduced(map(abs(x - target), loss), reduction);
}

Array smooth_l1_loss(const Array& x, const Array& target, Reduction reduction, double beta) {
  return beta == 0 ? l1_loss(x, target, reduction) : huber_loss(x, target, reduction, beta) / beta;
}

Array binary_cross_entropy(const Array& probabilities, const Array& target, Reduction reduction) {
  auto bounded_log = [](Number p) { return p.value < std::exp(-100) ? -100 : log(p); };
  auto loss = [&](Number p, Number t) {
    return -(t * bounded_log(p) + (1 - t) * bounded_log(1 - p));
  };
  return reduced(zip(probabilities, target, loss), reduction);
}

Array binary_cross_entropy_with_logits(const Array& logits, const Array& target,
                                       Reduction reduction) {
  auto loss = [](Number x, Number t) { return (1 - t) * x + softplus(-x); };
  return reduced(zip(logits, target, loss), reduction);
}

Array kl_div(const Array& log_probabilities, const Array& target, Reduction reduction) {
  auto loss = [](Number x, Number t) { return t.value == 0 ? 0 : t * (log(t) - x); };
  return reduced(zip(log_probabilities, target, loss), reduction);
}

Array attention(const Array& q, const Array& k, const Array& v, const AttentionArrays& options) {
  auto per_query_head = [&](const Array& x) {
    return x.view({x.size(0), q.size(1), x.size(2), x.size(3)}, [&](Dims at) {
      at[1] /= q.size(1) / x.size(1);
      return at;
    });
  };
  Array scores =
      matmul(q, transpose(per_query_head(k))) * options.scale.value_or(1 / std::sqrt(q.size(3)));
  Array mask = options.mask.defined() ? expand(options.mask, scores.shape()) : Array();
  Array masked = generate(scores.shape(), q.dtype(), [&](Dims at) -> Number {
    if (options.causal && at[3] > at[2]) return -INFINITY;
    if (!mask.defined()) return scores.at(at);
    if (mask.dtype() != DType::Bool) return scores.at(at) + mask.at(at);
    return mask.at(at).value != 0 ? scores.at(at) : -INFINITY;
  });
  Array weights = where(lt(-INFINITY, masked), softmax(masked), 0);
  if (options.dropout_factors.defined()) weights = weights * options.dropout_factors;
  return typed_like(q, matmul(weights, per_query_head(v)));
}

Arrays rnn(RnnCell kind, const Array& x, const std::vector<RnnArrays>& weights, const Array& hidden,
           const Array& cell, const anydnn::RnnOptions& options) {
  Array sequence = options.batch_first ? transpose(x, 0, 1) : x;
  int64_t steps = sequence.size(0);
  Array zero = generate({sequence.size(1), weights[0].hidden_weight.size(1)}, x.dtype(),
                        [](Dims) { return 0; });
  Arrays last_hidden, last_cell, directions;
  for (size_t i = 0; i < weights.size(); ++i) {
    bool reverse = options.bidirectional && i % 2 == 1;
    RnnState state = {hidden.defined() ? select(hidden, 0, i) : zero,
                      cell.defined() ? select(cell, 0, i) : zero};
    Arrays outputs(steps);
    for (int64_t step = 0; step < steps; ++step) {
      int64_t t = reverse ? steps - 1 - step : step;
      state = rnn_step(kind, select(sequence, 0, t), state, weights[i]);
      outputs[t] = state.hidden;
    }
    last_hidden.push_back(state.hidden);
    last_cell.push_back(state.cell);
    directions.push_back(stack(outputs));
    if (reverse || !options.bidirectional) {
      sequence = cat(directions, 2);
      directions.clear();
    }
  }
  Arrays results = {options.batch_first ? transpose(sequence, 0, 1) : sequence, stack(last_hidden)};
  if (kind == RnnCell::Lstm) results.push_back(stack(last_cell));
  return results;
}

}  // namespace reference
