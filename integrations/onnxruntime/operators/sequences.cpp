// Recurrent layers and attention.
#include <cmath>

#include "operators/operator.h"

namespace anydnn_ort {
namespace {

/// The inputs of RNN, GRU and LSTM.
enum { kInput, kInputWeights, kHiddenWeights, kBiases, kLengths, kHidden, kCell, kPeepholes };
/// The library's kinds of cell.
enum { kTanh, kRelu, kLstm, kGru };

int kind_of(const Node& node) {
  if (node.type != "RNN") return node.type == "LSTM" ? kLstm : kGru;
  return node.text("activations") == "Relu" ? kRelu : kTanh;
}

/// One direction's weights or biases, with the gates in the library's order.
Tensor reordered(const Tensor& gates, int kind) {
  const Ints order = kind == kLstm ? Ints{0, 2, 3, 1} : kind == kGru ? Ints{1, 0, 2} : Ints{0};
  const int64_t width = gates.size(0) / std::ssize(order);
  std::vector<Tensor> blocks;
  for (int64_t gate : order) blocks.push_back(slice(gates, 0, gate * width, (gate + 1) * width));
  return cat(blocks, 0);
}

Tensor recurrent(Call& call) {
  const int kind = kind_of(call.node);
  const bool batch_first = call.node.flag("layout");
  const std::string_view direction = call.node.text("direction", "forward");
  const auto swapped = [&](const Tensor& x) { return batch_first ? transpose(x, 0, 1) : x; };
  const Tensor x = swapped(cast(call[kInput], call.factor_type()));

  std::vector<Tensor> sequences, hidden, cells;
  for (int i = 0; i < (direction == "bidirectional" ? 2 : 1); ++i) {
    const auto weights = [&](int input) {
      return reordered(select(cast(call[input], x.dtype()), 0, i), kind);
    };
    const auto bias = [&](int half) {
      if (!call[kBiases]) return Tensor();
      return reordered(select(reshape(select(call[kBiases], 0, i), {2, -1}), 0, half), kind);
    };
    const auto state = [&](int input) {
      return call[input] ? select(swapped(call[input]), 0, i) : Tensor();
    };
    const bool reverse = i == 1 || direction == "reverse";
    const std::vector<Tensor> outputs =
        run_all("rnn_layer",
                {x, weights(kInputWeights), weights(kHiddenWeights), bias(0), bias(1),
                 state(kHidden), state(kCell), kind, reverse},
                kind == kLstm ? 2 : 1);
    sequences.push_back(unsqueeze(outputs[0], 1));
    hidden.push_back(unsqueeze(select(outputs[0], 0, reverse ? 0 : -1), 0));
    if (kind == kLstm) cells.push_back(unsqueeze(outputs[1], 0));
  }
  call.more_outputs = {swapped(cat(hidden, 0)), kind == kLstm ? swapped(cat(cells, 0)) : Tensor()};
  return batch_first ? permute(cat(sequences, 1), {2, 0, 1, 3}) : cat(sequences, 1);
}

const char* recurrent_refusal(const Node& node, anydnn_device*) {
  if (node.has_input(kLengths)) return "sequences of several lengths are not implemented";
  if (node.has_input(kPeepholes)) return "peepholes are not implemented";
  if (node.find("clip") || node.flag("input_forget")) {
    return "clipped or coupled gates are not implemented";
  }
  const int kind = kind_of(node);
  if (kind == kGru && !node.flag("linear_before_reset")) {
    return "a reset before the product is not implemented";
  }
  const Attribute* activations = node.find("activations");
  const size_t per_direction = kind == kLstm ? 3 : kind == kGru ? 2 : 1;
  for (size_t i = 0; activations && i < activations->texts.size(); ++i) {
    const bool is_gate = kind >= kLstm && i % per_direction == 0;
    if (activations->texts[i] != (is_gate ? "Sigmoid" : kind == kRelu ? "Relu" : "Tanh")) {
      return "these activations are not implemented";
    }
  }
  return nullptr;
}

/// [batch, heads, length, size], from that or from [batch, length, heads * size].
Tensor split_heads(const Tensor& x, int64_t heads) {
  expect_rank(x, 3, 4);
  if (x.rank() == 4) return x;
  if (heads < 1) fail("an input of shape " + text(x.shape()) + " needs the number of heads");
  return transpose(reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), 1, 2);
}

/// Undoes split_heads() of `model`.
Tensor join_heads(const Tensor& x, const Tensor& model) {
  if (model.rank() == 4) return x;
  return reshape(transpose(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

/// The inputs of Attention.
enum { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

/// What is added to the scores, if anything. A causal mask is part of it only if `causal`.
Tensor attention_bias(const Call& call, int64_t queries, int64_t keys, bool causal) {
  const anydnn_dtype type = call.output_type() == ANYDNN_FLOAT64 ? ANYDNN_FLOAT64 : ANYDNN_FLOAT32;
  Tensor bias;
  const auto allow_only = [&](const Tensor& allowed) {
    bias = cast(where(allowed, bias ? Argument(bias) : Argument(0.0), -kInfinity), type);
  };
  if (const Tensor& mask = call[kMask]) {
    if (mask.dtype() == ANYDNN_BOOL) allow_only(mask);
    if (mask.dtype() != ANYDNN_BOOL) bias = cast(mask, type);
    const bool is_short = call.node.version >= 24 && bias.rank() > 0 && bias.size(-1) < keys;
    if (is_short) bias = pad(bias, {0}, {keys - bias.size(-1)}, -kInfinity);
  }
  if (causal) {
    const int64_t past = call[kPastKey] ? call[kPastKey].size(2) : 0;
    allow_only(run("le", {counting(keys), unsqueeze(counting(queries) + past, 1)}));
  }
  if (call[kKeyCounts]) allow_only(run("lt", {counting(keys), along(call[kKeyCounts], 0, 4)}));
  return bias;
}

/// For nodes that cap their scores or give them out, which the library's attention never stores.
Tensor attention_by_scores(Call& call, const Tensor& q, const Tensor& k, const Tensor& v,
                           const Tensor& bias, double scale) {
  const auto for_each_head = [&](const Tensor& x) {
    const int64_t sharing = q.size(1) / std::max<int64_t>(x.size(1), 1);
    const Ints shape = {x.size(0), x.size(1), sharing, x.size(2), x.size(3)};
    return run("flatten", {run("expand", {unsqueeze(x, 2), shape}), 1, 2});
  };
  const double cap = call.node.real("softcap", 0);
  const Tensor scores = run("wide_matmul", {q, transpose(for_each_head(k))}) * scale;
  const Tensor capped = cap > 0 ? run("tanh", {scores / cap}) * cap : scores;
  const Tensor biased = bias ? capped + bias : capped;
  const Tensor is_masked = run("eq", {run("amax", {biased, Ints{-1}, true}), -kInfinity});
  const Tensor weights = where(is_masked, 0, run("softmax", {biased, -1}));
  const std::vector<Tensor> stages = {scores, capped, biased, weights};
  call.more_outputs.push_back(stages.at(call.node.integer("qk_matmul_output_mode")));
  return run("matmul", {cast(weights, v.dtype()), for_each_head(v)});
}

Tensor attention(Call& call) {
  const Node& node = call.node;
  const auto with_past = [&](int input, int past) {
    const Tensor x = split_heads(call[input], node.integer("kv_num_heads"));
    call.more_outputs.push_back(call[past] ? cat({call[past], x}, 2) : x);
    return cast(call.more_outputs.back(), call.factor_type());
  };
  const Tensor q = split_heads(cast(call[kQuery], call.factor_type()), node.integer("q_num_heads"));
  const Tensor k = with_past(kKey, kPastKey), v = with_past(kValue, kPastValue);
  const double scale = node.real("scale", 1 / std::sqrt(q.size(3)));
  const bool needs_scores = node.has_output(3) || node.real("softcap", 0) > 0;
  const bool causal = node.flag("is_causal");
  const bool causal_in_kernel = causal && !needs_scores && !call[kPastKey];
  const Tensor bias = attention_bias(call, q.size(2), k.size(2), causal && !causal_in_kernel);
  return join_heads(needs_scores
                        ? attention_by_scores(call, q, k, v, bias, scale)
                        : run("attention", {q, k, v, bias, causal_in_kernel, 0.0, scale, 0}),
                    call[kQuery]);
}

const char* attention_refusal(const Node& node, anydnn_device*) {
  return node.flag("is_causal") && node.has_input(kKeyCounts)
             ? "releases of ONNX differ on a causal mask with nonpad_kv_seqlen"
             : nullptr;
}

Tensor rotary_embedding(Call& call) {
  const Tensor x = split_heads(call[0], call.node.integer("num_heads"));
  const int64_t given = call.node.integer("rotary_embedding_dim");
  const int64_t turned = given == 0 ? x.size(3) : given, half = turned / 2;
  const auto angles = [&](int input) {
    return unsqueeze(call[3] ? take(call[input], 0, call[3]) : call[input], 1);
  };
  const Tensor cosine = angles(1), sine = angles(2);
  const bool interleaved = call.node.flag("interleaved");
  const Tensor a = interleaved ? slice(x, 3, 0, turned, 2) : slice(x, 3, 0, half);
  const Tensor b = interleaved ? slice(x, 3, 1, turned, 2) : slice(x, 3, half, turned);
  const Tensor pairs =
      run("stack", {interleaved ? 4 : 3, a * cosine - b * sine, a * sine + b * cosine});
  const Tensor y = run("flatten", {pairs, 3, 4});
  return join_heads(turned == x.size(3) ? y : cat({y, slice(x, 3, turned, x.size(3))}, 3), call[0]);
}

const Family kSequences = {
    {"Attention", 23, attention, kKeepsHalf | kHeavy, attention_refusal},
    {"GRU", 7, recurrent, kKeepsHalf | kHeavy, recurrent_refusal},
    {"LSTM", 7, recurrent, kKeepsHalf | kHeavy, recurrent_refusal},
    {"RNN", 7, recurrent, kKeepsHalf | kHeavy, recurrent_refusal},
    {"RotaryEmbedding", 23, rotary_embedding},
};

}  // namespace
}  // namespace anydnn_ort
