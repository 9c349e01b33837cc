#include <cmath>

#include "anydnn/nn.h"
#include "core/fail.h"

namespace anydnn::nn {
namespace {

int64_t positive(int64_t value, std::string_view what) {
  require(value > 0, "{} must be positive, but is {}", what, value);
  return value;
}

double probability(double value, std::string_view what) {
  require(value >= 0 && value <= 1, "{} must be between 0 and 1, but is {}", what, value);
  return value;
}

/// A constant parameter or buffer, or none if it is not `wanted`.
Tensor constant(const Dims& shape, double value, bool wanted = true) {
  return wanted ? full(shape, value, DType::Float32, BuildOn::device()) : Tensor();
}

Tensor uniform(const Dims& shape, double bound, bool wanted = true) {
  if (!wanted) return {};
  return (rand(shape, DType::Float32, BuildOn::device()) - 0.5) * (2 * bound);
}

/// The bound that PyTorch draws most weights and biases within.
double default_bound(int64_t fan_in) { return 1 / std::sqrt(static_cast<double>(fan_in)); }

Tensor embedding_weight(int64_t count, int64_t width, std::optional<int64_t> padding_index) {
  const Dims shape = {positive(count, "Embedding: count"), positive(width, "Embedding: width")};
  Tensor weight = randn(shape, DType::Float32, BuildOn::device());
  if (padding_index) {
    require(*padding_index >= -count && *padding_index < count,
            "Embedding: the padding index {} is not among the {} rows", *padding_index, count);
    fill_(select(weight, 0, *padding_index), 0);
  }
  return weight;
}

/// A weight [rows, columns / groups, kernel...], drawn with its second dimension innermost.
Tensor conv_weight(int spatial_rank, int64_t rows, int64_t columns, const Dims& kernel,
                   int64_t groups) {
  require(kernel.size() == 1 || kernel.size() == spatial_rank,
          "Conv: the kernel {} does not fit {} spatial dimensions", kernel, spatial_rank);
  positive(groups, "Conv: groups");
  for (int64_t channels : {rows, columns}) {
    require(positive(channels, "Conv: channels") % groups == 0,
            "Conv: {} channels do not divide into {} groups", channels, groups);
  }
  Dims stored = {rows};
  Dims order = {0, spatial_rank + 1};
  for (int i = 0; i < spatial_rank; ++i) {
    stored.push_back(positive(kernel[kernel.size() == 1 ? 0 : i], "Conv: the kernel's size"));
    order.push_back(i + 1);
  }
  stored.push_back(columns / groups);
  return permute(uniform(stored, default_bound(stored.product() / rows)), order);
}

int gates_of(RnnCell kind) { return kind == RnnCell::Lstm ? 4 : kind == RnnCell::Gru ? 3 : 1; }

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : weight(add_parameter("weight", uniform({positive(out_features, "Linear: out_features"),
                                              positive(in_features, "Linear: in_features")},
                                             default_bound(in_features)))),
      bias(add_parameter("bias",
                         uniform({out_features}, default_bound(in_features), options.bias))) {}

Embedding::Embedding(int64_t count, int64_t width, std::optional<int64_t> padding_index)
    : weight(add_parameter("weight", embedding_weight(count, width, padding_index))),
      padding_index_(padding_index) {}

Conv::Conv(int spatial_rank, bool transposed, int64_t in_channels, int64_t out_channels,
           const Dims& kernel, const ConvLayerOptions& options)
    : weight(add_parameter(
          "weight", conv_weight(spatial_rank, transposed ? in_channels : out_channels,
                                transposed ? out_channels : in_channels, kernel, options.groups))),
      bias(add_parameter(
          "bias",
          uniform({out_channels}, default_bound(weight.numel() / weight.size(0)), options.bias))),
      transposed_(transposed),
      options_{.stride = options.stride,
               .padding = options.padding,
               .dilation = options.dilation,
               .groups = options.groups,
               .output_padding = options.output_padding} {}

Tensor Conv::forward(const Tensor& x) {
  return transposed_ ? conv_transpose(x, weight, bias, options_) : conv(x, weight, bias, options_);
}

BatchNorm::BatchNorm(int64_t channels, const BatchNormOptions& options)
    : weight(add_parameter(
          "weight", constant({positive(channels, "BatchNorm: channels")}, 1, options.affine))),
      bias(add_parameter("bias", constant({channels}, 0, options.affine))),
      running_mean(add_buffer("running_mean", constant({channels}, 0))),
      running_var(add_buffer("running_var", constant({channels}, 1))),
      num_batches_tracked(
          add_buffer("num_batches_tracked", zeros({}, DType::Int64, BuildOn::device()))),
      options_(options) {}

Tensor BatchNorm::forward(const Tensor& x) {
  Tensor result = batch_norm(x, running_mean, running_var, weight, bias, training(),
                             options_.momentum, options_.eps);
  if (training()) add_(num_batches_tracked, 1);
  return result;
}

LayerNorm::LayerNorm(const Dims& shape, const NormOptions& options)
    : weight(add_parameter("weight", constant(shape, 1, options.affine))),
      bias(add_parameter("bias", constant(shape, 0, options.affine))),
      shape_(shape),
      eps_(options.eps) {}

GroupNorm::GroupNorm(int64_t groups, int64_t channels, const NormOptions& options)
    : weight(add_parameter(
          "weight", constant({positive(channels, "GroupNorm: channels")}, 1, options.affine))),
      bias(add_parameter("bias", constant({channels}, 0, options.affine))),
      groups_(positive(groups, "GroupNorm: groups")),
      eps_(options.eps) {
  require(channels % groups == 0, "GroupNorm: {} channels do not divide into {} groups", channels,
          groups);
}

RMSNorm::RMSNorm(const Dims& shape, const RMSNormOptions& options)
    : weight(add_parameter("weight", constant(shape, 1, options.affine))),
      shape_(shape),
      eps_(options.eps) {}

Dropout::Dropout(double probability)
    : probability_(nn::probability(probability, "Dropout: the probability")) {}

Recurrent::Recurrent(RnnCell kind, int64_t input_size, int64_t hidden_size,
                     const RecurrentOptions& options)
    : kind_(kind), options_(options) {
  positive(input_size, "Recurrent: input_size");
  positive(hidden_size, "Recurrent: hidden_size");
  positive(options.layers, "Recurrent: layers");
  probability(options.dropout, "Recurrent: dropout");
  const int directions = options.bidirectional ? 2 : 1;
  const int64_t rows = gates_of(kind) * hidden_size;
  for (int64_t layer = 0; layer < options.layers; ++layer) {
    for (int direction = 0; direction < directions; ++direction) {
      const auto parameter = [&](std::string_view name, const Dims& shape, bool wanted) {
        return add_parameter(text("{}_l{}{}", name, layer, direction == 1 ? "_reverse" : ""),
                             uniform(shape, default_bound(hidden_size), wanted));
      };
      const int64_t features = layer == 0 ? input_size : directions * hidden_size;
      weights_.push_back({parameter("weight_ih", {rows, features}, true),
                          parameter("weight_hh", {rows, hidden_size}, true),
                          parameter("bias_ih", {rows}, options.bias),
                          parameter("bias_hh", {rows}, options.bias)});
    }
  }
}

RnnResult Recurrent::operator()(const Tensor& x, const Tensor& hidden, const Tensor& cell) {
  return rnn(kind_, x, weights_, hidden, cell,
             {.bidirectional = options_.bidirectional,
              .batch_first = options_.batch_first,
              .dropout = training() ? options_.dropout : 0});
}

MultiheadAttention::MultiheadAttention(int64_t width, int64_t heads,
                                       const MultiheadAttentionOptions& options)
    : in_proj_weight(add_parameter(
          "in_proj_weight", uniform({3 * positive(width, "MultiheadAttention: width"), width},
                                    std::sqrt(6.0 / (3 * width + width))))),  // Glorot's bound
      in_proj_bias(add_parameter("in_proj_bias", constant({3 * width}, 0, options.bias))),
      out_proj(add_module("out_proj", Linear(width, width, {.bias = options.bias}))),
      heads_(positive(heads, "MultiheadAttention: heads")),
      options_(options) {
  require(width % heads == 0, "MultiheadAttention: a width of {} does not divide into {} heads",
          width, heads);
  probability(options.dropout, "MultiheadAttention: dropout");
  if (options.bias) fill_(out_proj.bias.detach(), 0);
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionMask& mask) {
  const int64_t width = in_proj_weight.size(1);
  std::vector<Tensor> parts = {query, key, value};
  for (const Tensor& part : parts) {
    require(part.defined(), "MultiheadAttention: an input is undefined");
    require(part.rank() == 3 && part.size(2) == width,
            "MultiheadAttention: needs 3 dimensions that end in {}, but got {}", width,
            part.shape());
  }

  if (query.impl() == key.impl() && key.impl() == value.impl()) {
    parts = chunk(linear(query, in_proj_weight, in_proj_bias), 3, 2);
  } else {
    const std::vector<Tensor> weights = chunk(in_proj_weight, 3);
    const std::vector<Tensor> biases =
        options_.bias ? chunk(in_proj_bias, 3) : std::vector<Tensor>(3);
    for (int i = 0; i < 3; ++i) parts[i] = linear(parts[i], weights[i], biases[i]);
  }

  const Dims to_heads = options_.batch_first ? Dims{0, 2, 1, 3} : Dims{1, 2, 0, 3};
  const Dims from_heads = options_.batch_first ? Dims{0, 2, 1, 3} : Dims{2, 0, 1, 3};
  for (Tensor& part : parts) {
    part = permute(reshape(part, {part.size(0), part.size(1), heads_, width / heads_}), to_heads);
  }
  const Tensor mixed = attention(
      parts[0], parts[1], parts[2],
      {.mask = mask.mask, .causal = mask.causal, .dropout = training() ? options_.dropout : 0});
  return out_proj(flatten(permute(mixed, from_heads), 2));
}

}  // namespace anydnn::nn
