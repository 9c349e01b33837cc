#include "bench/reference.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "anydnn/ops.h"

namespace anydnn::bench {
namespace {

constexpr int kSamples = 32;

/// The sum of term(i) for i from 0 to count.
template <typename Term>
double total(int64_t count, const Term& term) {
  double result = 0;
  for (int64_t i = 0; i < count; ++i) result += term(i);
  return result;
}

/// An element of an image batch, which is zero outside the image.
double padded(const HostArray& images, int64_t n, int64_t channel, int64_t y, int64_t x) {
  const bool inside = y >= 0 && y < images.size(2) && x >= 0 && x < images.size(3);
  return inside ? images(n, channel, y, x) : 0;
}

/// How many deviations element(at) lies from the mean of `count` elements.
template <typename Element>
double standardized(int64_t count, int64_t at, const Element& element) {
  const double mean = total(count, element) / count;
  const double squares = total(count, [&](int64_t i) { return std::pow(element(i) - mean, 2); });
  return (element(at) - mean) / std::sqrt(squares / count + 1e-5);
}

struct AttentionHead {
  AttentionHead(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& dout)
      : q(q), k(k), v(v), dout(dout), length(q.size(0)), size(q.size(1)) {
    for (int64_t query = 0; query < length; ++query) add_row(query);
  }

  void add_row(int64_t query) {
    const double scale = 1 / std::sqrt(size);
    std::vector<double> row(length), row_grad(length);
    for (int64_t key = 0; key < length; ++key) {
      row[key] = std::exp(scale * total(size, [&](int64_t d) { return q(query, d) * k(key, d); }));
      row_grad[key] = total(size, [&](int64_t d) { return dout(query, d) * v(key, d); });
    }
    const double sum = total(length, [&](int64_t key) { return row[key]; });
    for (double& weight : row) weight /= sum;
    const double average = total(length, [&](int64_t key) { return row[key] * row_grad[key]; });
    for (int64_t key = 0; key < length; ++key) {
      row_grad[key] = scale * row[key] * (row_grad[key] - average);
    }
    weights.push_back(std::move(row));
    score_grads.push_back(std::move(row_grad));
  }

  HostArray q, k, v, dout;
  int64_t length, size;
  std::vector<std::vector<double>> weights, score_grads;  // [query][key]
};

}  // namespace

double sampled_error(const Tensor& output, const Reference& reference) {
  const std::vector<float> values = output.to_vector<float>();
  const int64_t count = output.numel();
  std::minstd_rand random;
  double error = 0;
  double largest = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const int64_t position = sample == 0 ? 0 : sample == 1 ? count - 1 : random() % count;
    Dims index = output.shape();
    for (int64_t dim = output.rank() - 1, rest = position; dim >= 0; --dim) {
      index[dim] = rest % output.size(dim);
      rest /= output.size(dim);
    }
    const double right = reference(index);
    const double difference = std::abs(values[position] - right);
    error = std::isnan(difference) ? INFINITY : std::max(error, difference);
    largest = std::max(largest, std::abs(right));
  }
  // A few roundings to float16; thousands of sums in float32.
  const double tolerance = output.dtype() == DType::Float16 ? 4e-3 : 3e-5;
  const double share = error / largest;
  if (share <= tolerance) return share;
  throw Error(ErrorKind::Device, "wrong answer: the error is " + std::to_string(share) +
                                     " of the output, and " + std::to_string(tolerance) +
                                     " is allowed");
}

Reference matmul_reference(const Tensor& a, const Tensor& b) {
  return [a = HostArray(a), b = HostArray(b)](const Dims& at) {
    return total(a.size(1), [&](int64_t i) { return a(at[0], i) * b(i, at[1]); });
  };
}

Reference conv_reference(const Tensor& x, const Tensor& weight) {
  return [x = HostArray(x), weight = HostArray(weight)](const Dims& at) {
    return total(weight.size(1) * 9, [&](int64_t i) {
      const int64_t channel = i / 9, row = i / 3 % 3, column = i % 3;
      return padded(x, at[0], channel, at[2] + row - 1, at[3] + column - 1) *
             weight(at[1], channel, row, column);
    });
  };
}

Reference conv_input_grad_reference(const Tensor& dy, const Tensor& weight) {
  return conv_reference(dy, flip(transpose(weight, 0, 1), {2, 3}));
}

Reference conv_weight_grad_reference(const Tensor& dy, const Tensor& x) {
  return [dy = HostArray(dy), x = HostArray(x)](const Dims& at) {
    const int64_t height = x.size(2), width = x.size(3);
    return total(x.size(0) * height * width, [&](int64_t i) {
      const int64_t n = i / width / height, row = i / width % height, column = i % width;
      return dy(n, at[0], row, column) * padded(x, n, at[1], row + at[2] - 1, column + at[3] - 1);
    });
  };
}

AttentionReference attention_reference(const Tensor& q, const Tensor& k, const Tensor& v,
                                       const Tensor& dout) {
  const auto head = std::make_shared<const AttentionHead>(q, k, v, dout);
  const auto product = [head](const auto& matrix, bool transposed, const HostArray& operand) {
    return [head, &matrix, transposed, &operand](const Dims& at) {
      return total(head->length, [&](int64_t i) {
        return (transposed ? matrix[i][at[0]] : matrix[at[0]][i]) * operand(i, at[1]);
      });
    };
  };
  return {.out = product(head->weights, false, head->v),
          .dq = product(head->score_grads, false, head->k),
          .dk = product(head->score_grads, true, head->q),
          .dv = product(head->weights, true, head->dout)};
}

Reference sum_reference(const Tensor& x) {
  return [x = HostArray(x)](const Dims& at) {
    return total(x.size(1), [&](int64_t i) { return x(at[0], i); });
  };
}

Reference softmax_reference(const Tensor& x) {
  return [x = HostArray(x)](const Dims& at) {
    return 1 / total(x.size(1), [&](int64_t i) { return std::exp(x(at[0], i) - x(at[0], at[1])); });
  };
}

Reference layer_norm_reference(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return [x = HostArray(x), weight = HostArray(weight), bias = HostArray(bias)](const Dims& at) {
    const double value = standardized(x.size(1), at[1], [&](int64_t i) { return x(at[0], i); });
    return value * weight(at[1]) + bias(at[1]);
  };
}

Reference batch_norm_reference(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return [x = HostArray(x), weight = HostArray(weight), bias = HostArray(bias)](const Dims& at) {
    const double value = standardized(x.size(0), at[0], [&](int64_t i) { return x(i, at[1]); });
    return value * weight(at[1]) + bias(at[1]);
  };
}

}  // namespace anydnn::bench
