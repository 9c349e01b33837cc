#include "checks.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "anydnn/autograd.h"
#include "anydnn/functional.h"
#include "core/fail.h"

namespace anydnn::cli {
namespace {

/// Eighths from -1 to 1, which every floating-point type holds exactly.
Values eighths(int count, int seed) {
  std::mt19937 random(seed);
  Values values(count);
  for (double& value : values) value = static_cast<double>(random() % 17) / 8 - 1;
  return values;
}

template <typename Function>
Values mapped(Values values, Function function) {
  for (double& value : values) value = function(value);
  return values;
}

/// Not by way of float64, which may be turned off.
template <typename Number>
Values values_of(const Tensor& tensor) {
  const std::vector<Number> numbers = tensor.detach().to(Device("cpu")).to_vector<Number>();
  return {numbers.begin(), numbers.end()};
}

void softmax_in_place(std::span<double> row) {
  double total = 0;
  for (double& value : row) total += value = std::exp(value);
  for (double& value : row) value /= total;
}

void transfers(const Exam& exam) {
  Values x = eighths(100'003, 1);
  exam.expect("round trip", exam.tensor(x, {100'003}), x);
}

void elementwise(const Exam& exam) {
  Values values = eighths(1001, 2);
  Tensor x = exam.tensor(values, {1001});
  exam.expect("tanh(x) * x + exp(x)", tanh(x) * x + exp(x),
              mapped(values, [](double v) { return std::tanh(v) * v + std::exp(v); }));
  exam.expect("sin(64 x)", sin(x * 64), mapped(values, [](double v) { return std::sin(64 * v); }));
  exam.expect("erf", erf(x), mapped(values, [](double v) { return std::erf(v); }));
}

void special_values(const Exam& exam) {
  Tensor x = exam.tensor({NAN, INFINITY, -14, 100}, {4});
  exam.expect("relu", relu(x), {NAN, INFINITY, 0, 100});
  exam.expect("tanh", tanh(x), {NAN, 1, -1, 1});
  exam.expect("pow", pow(exam.tensor({-2, 0, -2}, {3}), exam.tensor({3, 0, 0.5}, {3})),
              {-8, 1, NAN});
}

void integers(const Exam& exam) {
  Tensor x = exam.tensor({1, -1}, {2}).to(DType::Int64);
  exam.expect("int64", x + (int64_t{1} << 32), {4294967297, 4294967295});
  exam.expect("remainder", remainder(x.to(DType::Int32) * 42309891, 31), {6, 25});
  exam.expect("int8", x.to(DType::Int8) * 100, {100, -100});
}

void reductions(const Exam& exam) {
  constexpr int kRows = 37, kColumns = 384;
  Values values = eighths(kRows * kColumns, 3), rows(kRows), columns(kColumns), peaks;
  for (int i = 0; i < kRows * kColumns; ++i) {
    rows[i / kColumns] += values[i];
    columns[i % kColumns] += values[i];
  }
  for (auto row = values.begin(); row != values.end(); row += kColumns) {
    peaks.push_back(static_cast<double>(std::max_element(row, row + kColumns) - row));
  }
  Tensor x = exam.tensor(values, {kRows, kColumns});
  exam.expect("row sums", sum(x, {1}), rows);
  exam.expect("column sums", sum(x, {0}), columns);
  exam.expect("argmax", argmax(x, 1), peaks);
  exam.expect("mean of twos", mean(exam.tensor(Values(65536, 2), {256, 256})), {2});
}

void normalisation(const Exam& exam) {
  constexpr int kRows = 5, kColumns = 203;
  Values values = eighths(kRows * kColumns, 4), shares = values, normal;
  for (int i = 0; i < kRows; ++i) {
    softmax_in_place(std::span(shares).subspan(i * kColumns, kColumns));
    auto row = std::span(values).subspan(i * kColumns, kColumns);
    double average = std::reduce(row.begin(), row.end()) / kColumns, variance = 0;
    for (double value : row) variance += (value - average) * (value - average) / kColumns;
    for (double value : row) normal.push_back((value - average) / std::sqrt(variance + 1e-5));
  }
  Tensor x = exam.tensor(values, {kRows, kColumns});
  exam.expect("softmax", softmax(x), shares);
  exam.expect("layer_norm", layer_norm(x, {kColumns}), normal);
}

void scan_and_sort(const Exam& exam) {
  Values values = eighths(1500, 5), running(1500), sorted = values;
  std::partial_sum(values.begin(), values.end(), running.begin());
  std::ranges::sort(sorted);
  Tensor x = exam.tensor(values, {1500});
  exam.expect("cumsum", cumsum(x, 0), running);
  exam.expect("sort", sort(x).values, sorted);
}

void indexing(const Exam& exam) {
  Values values = eighths(200, 6), picked, totals(11);
  std::vector<int64_t> positions;
  for (int i = 0; i < 200; ++i) {
    positions.push_back(i * i % 11);
    picked.push_back(values[positions[i]]);
    totals[positions[i]] += values[i];
  }
  Tensor x = exam.tensor(values, {200}), index = from_vector(positions, {200}, exam.device);
  exam.expect("gather", gather(x, 0, index), picked);
  exam.expect("index_add", index_add(zeros({11}, exam.type, exam.device), 0, index, x), totals);
}

/// The answers for an operation that sums products of two inputs, and for its gradients.
struct Products {
  Products(const Dims& a_shape, const Dims& b_shape, const Dims& y_shape)
      : a_shape(a_shape), b_shape(b_shape), y_shape(y_shape) {}

  void add(int a_index, int b_index, int y_index) {
    y[y_index] += a[a_index] * b[b_index];
    da[a_index] += dy[y_index] * b[b_index];
    db[b_index] += dy[y_index] * a[a_index];
  }

  template <typename Operation>
  void mark(const Exam& exam, Operation operation) const {
    Tensor first = exam.tensor(a, a_shape).set_requires_grad();
    Tensor second = exam.tensor(b, b_shape).set_requires_grad();
    Tensor result = operation(first, second);
    exam.expect("result", result, y);
    result.backward(exam.tensor(dy, y_shape));
    exam.expect("first gradient", first.grad(), da);
    exam.expect("second gradient", second.grad(), db);
  }

  Dims a_shape, b_shape, y_shape;
  Values a = eighths(a_shape.product(), 7), b = eighths(b_shape.product(), 8);
  Values dy = eighths(y_shape.product(), 9);
  Values y = Values(dy.size()), da = Values(a.size()), db = Values(b.size());
};

void product(const Exam& exam, int m, int n, int k) {
  Products answers({m, k}, {k, n}, {m, n});
  for (int y = 0; y < m * n; ++y) {
    for (int i = 0; i < k; ++i) answers.add(y / n * k + i, i * n + y % n, y);
  }
  answers.mark(exam, matmul);
}

/// 3x3 with padding 1, on one image.
void convolution(const Exam& exam, int groups) {
  constexpr int kChannels = 32, kSide = 9, kArea = kSide * kSide;
  const int per_group = kChannels / groups;
  const Dims image = {1, kChannels, kSide, kSide};
  Products answers(image, {kChannels, per_group, 3, 3}, image);
  for (int y = 0; y < kChannels * kArea; ++y) {
    const int output = y / kArea;
    for (int tap = 0; tap < per_group * 9; ++tap) {
      int input = output / per_group * per_group + tap / 9;
      int row = y / kSide % kSide + tap / 3 % 3 - 1, column = y % kSide + tap % 3 - 1;
      if (row < 0 || row >= kSide || column < 0 || column >= kSide) continue;
      answers.add(input * kArea + row * kSide + column, output * per_group * 9 + tap, y);
    }
  }
  answers.mark(exam, [&](const Tensor& x, const Tensor& weight) {
    return conv(x, weight, {}, {.padding = {1}, .groups = groups});
  });
}

void pooling(const Exam& exam) {
  Values values = eighths(3 * 8 * 8, 10), largest(3 * 4 * 4, -1), average(3 * 4 * 4);
  for (int i = 0; i < 3 * 8 * 8; ++i) {
    int window = i / 16 * 4 + i % 8 / 2;
    largest[window] = std::max(largest[window], values[i]);
    average[window] += values[i] / 4;
  }
  Tensor x = exam.tensor(values, {1, 3, 8, 8});
  exam.expect("max_pool", max_pool(x), largest);
  exam.expect("avg_pool", avg_pool(x), average);
}

void causal_attention(const Exam& exam) {
  constexpr int kLength = 70, kHead = 64, kCount = kLength * kHead;
  const double scale = 1 / std::sqrt(kHead);
  Values q = eighths(kCount, 11), k = eighths(kCount, 12), v = eighths(kCount, 13);
  Values dy = eighths(kCount, 14), y(kCount), dq(kCount), dk(kCount), dv(kCount);
  auto dot = [](const Values& a, int i, const Values& b, int j) {
    return std::inner_product(&a[i * kHead], &a[i * kHead] + kHead, &b[j * kHead], 0.0);
  };
  auto add_row = [](Values& to, int i, double factor, const Values& from, int j) {
    for (int d = 0; d < kHead; ++d) to[i * kHead + d] += factor * from[j * kHead + d];
  };
  for (int i = 0; i < kLength; ++i) {
    Values weights(i + 1);
    for (int j = 0; j <= i; ++j) weights[j] = scale * dot(q, i, k, j);
    softmax_in_place(weights);
    for (int j = 0; j <= i; ++j) add_row(y, i, weights[j], v, j);
    for (int j = 0; j <= i; ++j) {
      double score_gradient = scale * weights[j] * (dot(dy, i, v, j) - dot(dy, i, y, i));
      add_row(dq, i, score_gradient, k, j);
      add_row(dk, j, score_gradient, q, i);
      add_row(dv, j, weights[j], dy, i);
    }
  }
  const Dims shape = {1, 1, kLength, kHead};
  auto leaf = [&](const Values& values) { return exam.tensor(values, shape).set_requires_grad(); };
  Tensor queries = leaf(q), keys = leaf(k), values = leaf(v);
  Tensor result = attention(queries, keys, values, {.causal = true});
  exam.expect("result", result, y);
  result.backward(exam.tensor(dy, shape));
  exam.expect("query gradient", queries.grad(), dq);
  exam.expect("key gradient", keys.grad(), dk);
  exam.expect("value gradient", values.grad(), dv);
}

void random_numbers(const Exam& exam) {
  auto draw = [&](Device device) {
    manual_seed(1);
    return randn({4000}, exam.type, device);
  };
  Tensor drawn = draw(exam.device);
  exam.expect("randn beside the cpu's", drawn, values_of<float>(draw(Device("cpu"))));
  exam.expect("standard deviation, in tenths", round(stddev(drawn) * 10), {10});
}

/// A repeated plan is replayed, and must see each round's own scalar and data.
void replay(const Exam& exam) {
  for (int round = 1; round <= 12; ++round) {
    Values x = eighths(500, round);
    exam.expect(text("round {}", round), exam.tensor(x, {500}) * round,
                mapped(x, [&](double value) { return value * round; }));
  }
}

/// As a share of the answer's largest finite element.
double tolerance(DType type) {
  if (type == DType::BFloat16) return 0x1p-6;
  if (type == DType::Float16) return 0x1p-9;
  return is_floating(type) ? 1e-5 : 0;
}

}  // namespace

Tensor Exam::tensor(const Values& values, const Dims& shape) const {
  return from_vector(std::vector<float>(values.begin(), values.end()), shape, Device("cpu"))
      .to(type)
      .to(device);
}

void Exam::expect(std::string_view what, const Tensor& result, const Values& answer) const {
  const Values given =
      is_floating(result.dtype()) ? values_of<float>(result) : values_of<int64_t>(result);
  if (given.size() != answer.size()) {
    fail(ErrorKind::Device, "{}: {} elements, expected {}", what, given.size(), answer.size());
  }
  double largest = 0;
  for (double value : answer)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (size_t i = 0; i < answer.size(); ++i) {
    bool agrees = given[i] == answer[i] || (std::isnan(given[i]) && std::isnan(answer[i])) ||
                  std::abs(given[i] - answer[i]) <= tolerance(result.dtype()) * largest;
    if (!agrees)
      fail(ErrorKind::Device, "{}: element {} is {}, expected {}", what, i, given[i], answer[i]);
  }
}

std::span<const Check> checks() {
  static constexpr Check kChecks[] = {
      {"transfers", transfers},
      {"elementwise", elementwise},
      {"special values", special_values},
      {"integers", integers},
      {"reductions", reductions},
      {"normalisation", normalisation},
      {"scan and sort", scan_and_sort},
      {"indexing", indexing},
      {"matmul, whole tiles", [](const Exam& exam) { product(exam, 128, 128, 64); }},
      {"matmul, odd sizes", [](const Exam& exam) { product(exam, 67, 45, 83); }},
      {"convolution", [](const Exam& exam) { convolution(exam, 1); }},
      {"depthwise convolution", [](const Exam& exam) { convolution(exam, 32); }},
      {"pooling", pooling},
      {"attention", causal_attention},
      {"random numbers", random_numbers},
      {"replay", replay}};
  return kChecks;
}

}  // namespace anydnn::cli
