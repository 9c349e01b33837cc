// What plans and formulas hold in memory, on whichever device ANYDNN_DEVICE names.
#include <gtest/gtest.h>

#include "anydnn/anydnn.hpp"
#include "capi/boundary.h"
#include "graph/tape/record.h"
#include "graph/testing.h"
#include "runtime/device.h"

namespace anydnn {
namespace {

constexpr int64_t kMiB = 1 << 20;

int64_t bytes_in_use() {
  Device().synchronize();
  return static_cast<int64_t>(Device().counters().bytes_in_use);
}

double largest_difference(const Tensor& a, const Tensor& b) { return amax(abs(a - b)).item(); }

/// relu(batch_norm(x)) of 8 MiB, which a pooling has read.
class Activation : public testing::Test {
 protected:
  void SetUp() override {
    if (!Device().impl().gpu()) GTEST_SKIP() << "the cpu device stores every tensor";
    x_ = permute(randn({32, 64, 64, 16}), {0, 3, 1, 2});
    bias_ = randn({16});
    stored_ = activation(x_);
    Device().synchronize();  // before anything has used it
  }

  Tensor activation(const Tensor& x) const { return relu(batch_norm(x, {}, {}, {}, bias_, true)); }
  static Tensor pooled(const Tensor& y) { return avg_pool(y, {.kernel = {8}}); }
  Tensor used_activation() const {
    Tensor y = activation(x_);
    const Tensor result = pooled(y);
    Device().synchronize();
    return y;
  }

  Tensor x_, bias_, stored_;
};

TEST_F(Activation, TakesNoMemoryOnceUsed) {
  const int64_t before = bytes_in_use();
  const Tensor y = used_activation();
  EXPECT_LT(bytes_in_use() - before, kMiB);
  EXPECT_LT(largest_difference(y, stored_), 1e-5);
}

TEST_F(Activation, IsComputedByASynchronisationIfNothingHasUsedIt) {
  const int64_t before = bytes_in_use();
  const Tensor y = activation(x_);
  EXPECT_EQ(bytes_in_use() - before, 8 * kMiB);
}

TEST_F(Activation, KeepsItsValuesWhenItsInputsChange) {
  for (const Tensor& input : {bias_, x_}) {
    const Tensor y = used_activation(), kept = clone(input);
    fill_(input, 3);
    EXPECT_LT(largest_difference(y, stored_), 1e-5);
    copy_(input, kept);
  }
}

TEST_F(Activation, StaysWithoutMemoryWhenItsParametersAreUpdated) {
  const Tensor y = used_activation();
  const int64_t before = bytes_in_use();
  add_(bias_, 1);
  EXPECT_EQ(bytes_in_use(), before);
}

TEST_F(Activation, IsStoredIfItIsUsedOften) {
  const Tensor y = used_activation();
  const int64_t before = bytes_in_use();
  for (int i = 0; i < 10; ++i) sum(pooled(y)).item();
  EXPECT_GT(bytes_in_use() - before, 7 * kMiB);
}

TEST_F(Activation, CanBeReadAsAnotherTypeOfItsSize) {
  const anydnn_tensor y{used_activation()};
  anydnn_tensor* bits = nullptr;
  graph::testing::set_guarded(true);  // or else reused memory may hold the right values already
  const anydnn_status status = anydnn_tensor_copy_bits(&y, ANYDNN_FLOAT32, &bits);
  graph::testing::set_guarded(false);
  ASSERT_EQ(status, ANYDNN_OK);
  EXPECT_EQ(largest_difference(bits->tensor, flatten(permute(y.tensor, {0, 2, 3, 1}))), 0);
  anydnn_tensor_release(bits);
}

TEST_F(Activation, GivesTheGradientOfAStoredOne) {
  const Tensor slope = randn({32, 16, 8, 8});
  const auto gradient = [&](bool stores) {
    Tensor x = x_.detach();
    x.set_requires_grad(true);
    const Tensor y = activation(x);
    if (stores) Device().synchronize();
    const Tensor loss = sum(pooled(y) * slope);
    Device().synchronize();
    return gradients({loss}, {x})[0];
  };
  const Tensor expected = gradient(true);
  EXPECT_GT(amax(expected).item(), 1e-2);
  EXPECT_LT(largest_difference(gradient(false), expected), 1e-6);
}

TEST(Temporaries, TakeTheMemoryOfInputsThatAreDoneWithAndOfResultsToCome) {
  Tensor x = ones({512, 512});
  const int64_t before = bytes_in_use();
  Device().reset_peak_memory();
  // Each step reads its input at two places, so that it needs all of it in memory.
  for (int step = 0; step < 5; ++step) x = x + transpose(x);
  Device().synchronize();
  EXPECT_LT(Device().counters().peak_bytes_in_use - before, 3 * kMiB / 2);
  EXPECT_EQ(amin(x).item(), 32);
  EXPECT_EQ(amax(x).item(), 32);
}

TEST(Temporaries, AreKeptInTheNarrowerTypeOfACast) {
  const Tensor x = ones({512, 512}, DType::BFloat16);
  const int64_t before = bytes_in_use();
  Device().reset_peak_memory();
  Tensor total;
  {
    const Tensor wide = (x * 3).to(DType::Float32);
    total = sum(wide * transpose(wide));
  }
  EXPECT_EQ(total.item(), 9 * 512 * 512);
  EXPECT_LT(Device().counters().peak_bytes_in_use - before, 3 * kMiB / 4);
}

TEST(Uploads, LeaveAloneWhatQueuedWorkHasYetToRead) {
  constexpr int64_t kSide = 256;
  const Tensor means = full({kSide, kSide}, 1.0 / kSide);
  const auto batch = [](int value) {
    return from_vector(std::vector(kSide * kSide, static_cast<float>(value)), {kSide, kSide});
  };
  for (int step = 0; step < 8; ++step) {
    Tensor result = means;
    for (int i = 0; i < 4; ++i) result = matmul(result, means);
    result = matmul(result, batch(step));
    graph::flush(Device().impl());
    const Tensor next = batch(-1);
    EXPECT_EQ(result.to_vector<float>(), std::vector(kSide * kSide, static_cast<float>(step)));
    EXPECT_EQ(amax(next).item(), -1);
  }
}

}  // namespace
}  // namespace anydnn
