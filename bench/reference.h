// Single outputs of the kernel rows, computed on the host in float64.
#pragma once

#include <functional>
#include <vector>

#include "anydnn/tensor.h"

namespace anydnn::bench {

/// A tensor's values on the host.
class HostArray {
 public:
  explicit HostArray(const Tensor& tensor)
      : shape_(tensor.shape()), values_(tensor.to_vector<float>()) {}

  int64_t size(int dim) const { return shape_[dim]; }

  template <typename... Indices>
  double operator()(Indices... indices) const {
    int64_t position = 0;
    int dim = 0;
    ((position = position * shape_[dim++] + indices), ...);
    return values_[position];
  }

 private:
  Dims shape_;
  std::vector<float> values_;
};

/// The right value of an output at an index.
using Reference = std::function<double(const Dims& index)>;

/// The largest error of some elements of `output`, the first and last among them, as a share of
/// the largest right value. Throws if that is more than the output's type accounts for.
double sampled_error(const Tensor& output, const Reference& reference);

Reference matmul_reference(const Tensor& a, const Tensor& b);

// Convolutions are 3x3 with a padding of 1.
Reference conv_reference(const Tensor& x, const Tensor& weight);
Reference conv_input_grad_reference(const Tensor& dy, const Tensor& weight);
Reference conv_weight_grad_reference(const Tensor& dy, const Tensor& x);

/// Attention for one head, whose operands are [length, size].
struct AttentionReference {
  Reference out, dq, dk, dv;
};
AttentionReference attention_reference(const Tensor& q, const Tensor& k, const Tensor& v,
                                       const Tensor& dout);

// These work along the last dimension of [rows, columns].
Reference sum_reference(const Tensor& x);
Reference softmax_reference(const Tensor& x);
Reference layer_norm_reference(const Tensor& x, const Tensor& weight, const Tensor& bias);
/// This one works along the first.
Reference batch_norm_reference(const Tensor& x, const Tensor& weight, const Tensor& bias);

}  // namespace anydnn::bench
