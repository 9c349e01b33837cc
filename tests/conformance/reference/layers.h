// The operations of anydnn/functional.h on Arrays. Several results come back as a list.
#pragma once

#include "conformance/reference/array.h"

namespace reference {

using anydnn::ConvOptions;
using anydnn::PoolOptions;
using anydnn::Reduction;

Array prelu(const Array& x, const Array& weight);
Array softmax(const Array& x, int dim = -1);
Array log_softmax(const Array& x, int dim = -1);
Array linear(const Array& x, const Array& weight, const Array& bias = {});
Array embedding(const Array& index, const Array& weight, std::optional<int64_t> padding_index = {});
/// Adds one value per channel, if there is a bias.
Array add_channel_bias(const Array& x, const Array& bias);

Array conv(const Array& x, const Array& weight, const Array& bias = {},
           const ConvOptions& options = {});
Array conv_transpose(const Array& x, const Array& weight, const Array& bias = {},
                     const ConvOptions& options = {});
Array max_pool(const Array& x, const PoolOptions& options = {});
Arrays max_pool_with_indices(const Array& x, const PoolOptions& options = {});
Array avg_pool(const Array& x, const PoolOptions& options = {});
Array adaptive_max_pool(const Array& x, const Dims& size);
Array adaptive_avg_pool(const Array& x, const Dims& size);
Array resize(const Array& x, const Dims& size, anydnn::ResizeMode mode = {},
             bool align_corners = false);

Array batch_norm(const Array& x, const Array& running_mean, const Array& running_var,
                 const Array& weight = {}, const Array& bias = {}, bool training = false,
                 double momentum = 0.1, double eps = 1e-5);
Array layer_norm(const Array& x, const Dims& normalized_shape, const Array& weight = {},
                 const Array& bias = {}, double eps = 1e-5);
Array group_norm(const Array& x, int64_t groups, const Array& weight = {}, const Array& bias = {},
                 double eps = 1e-5);
Array rms_norm(const Array& x, const Dims& normalized_shape, const Array& weight = {},
               double eps = 1e-6);

struct ClassLossArrays {
  Array weight;
  int64_t ignore_index = -100;
  double label_smoothing = 0;
  Reduction reduction = Reduction::Mean;
};
Array cross_entropy(const Array& logits, const Array& target, const ClassLossArrays& options = {});
Array nll_loss(const Array& log_probabilities, const Array& target,
               const ClassLossArrays& options = {});
Array mse_loss(const Array& x, const Array& target, Reduction reduction = Reduction::Mean);
Array l1_loss(const Array& x, const Array& target, Reduction reduction);
Array huber_loss(const Array& x, const Array& target, Reduction reduction, double delta = 1);
Array smooth_l1_loss(const Array& x, const Array& target, Reduction reduction, double beta = 1);
Array binary_cross_entropy(const Array& probabilities, const Array& target, Reduction reduction);
Array binary_cross_entropy_with_logits(const Array& logits, const Array& target,
                                       Reduction reduction);
Array kl_div(const Array& log_probabilities, const Array& target, Reduction reduction);

struct AttentionArrays {
  Array mask;
  bool causal = false;
  std::optional<double> scale;
  Array dropout_factors;  // one per weight: 0 or 1 / (1 - probability)
};
Array attention(const Array& q, const Array& k, const Array& v,
                const AttentionArrays& options = {});

struct RnnArrays {
  Array input_weight, hidden_weight, input_bias, hidden_bias;
};
/// Output, hidden state and, for an LSTM, cell state. There is no dropout.
Arrays rnn(anydnn::RnnCell kind, const Array& x, const std::vector<RnnArrays>& weights,
           const Array& hidden, const Array& cell, const anydnn::RnnOptions& options);

}  // namespace reference
