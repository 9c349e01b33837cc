// What lowerings cost, in kernels and in memory kept for the backward pass.
#include <gtest/gtest.h>

#include <functional>

#include "anydnn/autograd.h"
#include "anydnn/functional.h"

namespace anydnn {
namespace {

Counters settled() {
  Device().synchronize();
  return Device().counters();
}

Tensor parameter(const Dims& shape, DType type = DType::Float32) {
  return randn(shape, type).set_requires_grad();
}

int64_t kernels_of(const std::function<Tensor()>& work) {
  const uint64_t before = settled().kernels_launched;
  const Tensor result = work();
  return settled().kernels_launched - before;
}

int64_t backward_kernels_of(const Tensor& y) {
  const Tensor seed = randn(y.shape(), y.dtype());
  return kernels_of([&] {
    y.backward(seed);
    return Tensor();
  });
}

/// The memory that stays in use with the result, in multiples of x's.
double kept_by(const Tensor& x, const std::function<Tensor()>& work) {
  const uint64_t before = settled().bytes_in_use;
  const Tensor result = work();
  return static_cast<double>(settled().bytes_in_use - before) / (x.numel() * size_of(x.dtype()));
}

TEST(Kernels, RowOperationsTakeOne) {
  const Tensor x = parameter({256, 128}, DType::BFloat16), weight = parameter({128});
  const Tensor target = randint(0, 128, {256});
  EXPECT_EQ(kernels_of([&] { return softmax(x); }), 1);
  EXPECT_EQ(kernels_of([&] { return log_softmax(x); }), 1);
  EXPECT_EQ(kernels_of([&] { return layer_norm(x, {128}, weight, weight); }), 1);
  EXPECT_EQ(kernels_of([&] { return rms_norm(x, {128}, weight); }), 1);
  EXPECT_EQ(kernels_of([&] { return dropout(gelu(x), 0.1); }), 1);
  EXPECT_LE(kernels_of([&] { return cross_entropy(x, target); }), 2);
}

TEST(Kernels, WhatFollowsAProductFusesWithIt) {
  const Tensor x = channels_last(randn({2, 8, 9, 9})), weight = channels_last(randn({8, 8, 3, 3}));
  const Tensor vector = rand({8}), matrix = randn({8, 8});
  EXPECT_EQ(kernels_of([&] { return gelu(linear(permute(x, {0, 2, 3, 1}), matrix, vector)); }), 1);
  EXPECT_EQ(kernels_of([&] {
              const Tensor y = conv(x, weight, vector, {.padding = {1}});
              return relu(batch_norm(y, vector, vector, vector, vector) + x);
            }),
            1);
}

TEST(Kernels, BatchNormTakesTwoPassesEachWay) {
  const Tensor x = channels_last(randn({16, 8, 16, 16})).set_requires_grad();
  const Tensor weight = parameter({8}), bias = parameter({8}), mean = zeros({8}),
               variance = ones({8});
  Tensor y;
  EXPECT_EQ(kernels_of([&] { return y = relu(batch_norm(x, mean, variance, weight, bias, true)); }),
            2);
  EXPECT_LE(backward_kernels_of(y), 3);  // one is only the per-channel rstd * weight
}

TEST(Kernels, AProductsGradientsNeedNoCopies) {
  const Tensor a = transpose(randn({16, 8})).set_requires_grad(), b = parameter({16, 4});
  EXPECT_EQ(backward_kernels_of(matmul(a, b)), 2);
  EXPECT_EQ(a.grad().strides(), a.strides());
  EXPECT_EQ(b.grad().strides(), b.strides());
}

TEST(Kernels, GradientsOfChunksAreWrittenSideBySide) {
  const Tensor x = parameter({8, 12});
  const std::vector<Tensor> parts = chunk(x, 3, 1);
  EXPECT_EQ(backward_kernels_of(parts[0] * parts[1] * parts[2]), 1);
}

TEST(Kernels, ARecurrentStepTakesTwoForwardAndOneBackward) {
  for (const auto& [kind, rows] : {std::pair(RnnCell::Lstm, 64), std::pair(RnnCell::Gru, 48)}) {
    const std::vector<RnnWeights> weights = {{parameter({rows, 16}), parameter({rows, 16})}};
    const auto count = [&](int64_t steps) {
      const Tensor x = randn({steps, 4, 16});
      Tensor y;
      const int64_t forward = kernels_of([&] { return y = rnn(kind, x, weights).output; });
      return std::pair(forward, backward_kernels_of(y));
    };
    const auto few = count(4), more = count(14);
    EXPECT_EQ(more.first - few.first, 20);
    EXPECT_EQ(more.second - few.second, 10);
  }
}

TEST(Memory, OnlyWhatBackwardReadsIsKept) {
  const Tensor x = parameter({256, 256}, DType::BFloat16), target = randint(0, 256, {256});
  EXPECT_NEAR(kept_by(x, [&] { return relu(dropout(x * 2 + 1, 0.5)); }), 1, 0.05);
  EXPECT_NEAR(kept_by(x, [&] { return sum(gelu(x * 2)); }), 1, 0.05);
  EXPECT_NEAR(kept_by(x, [&] { return sum(layer_norm(x * 2, {256})); }), 1, 0.05);
  EXPECT_NEAR(kept_by(x, [&] { return cross_entropy(x * 2, target); }), 1, 0.05);
}

TEST(Memory, BackwardFreesWhatWasSaved) {
  const Tensor x = parameter({256, 256});
  const auto work = [&] {
    Tensor loss = sum(sin(exp(x) * 2));
    gradients({loss}, {x});
    return loss;
  };
  EXPECT_NEAR(kept_by(x, work), 0, 0.05);
}

}  // namespace
}  // namespace anydnn
