// Gradients through views and in-place writes.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "anydnn/autograd.h"
#include "anydnn/functional.h"

namespace anydnn {
namespace {

using Values = std::vector<double>;

Tensor leaf(const Values& values) {
  return from_vector(values, {static_cast<int64_t>(values.size())}).set_requires_grad();
}

Values values_of(const Tensor& x) { return x.to_vector<double>(); }

/// A seeded program over [4, 4] tensors and their views, ending in one number.
class RandomProgram {
 public:
  RandomProgram(int seed, const Tensor& input) : random_(seed) {
    pool_ = {input * 1, transpose(input) * 2, zeros_like(input)};
    for (int i = 0; i < 16; ++i) step();
  }

  Tensor result(const Tensor& input) {
    Tensor total = sum(input);
    for (const Tensor& x : pool_) total = total + sum(sin(x + below(3)));
    return total;
  }

 private:
  int below(int64_t count) { return static_cast<int>(random_() % count); }
  Tensor any() { return pool_[below(std::ssize(pool_))]; }

  Tensor view(const Tensor& x) {
    if (x.rank() == 0) return unsqueeze(x, 0);
    const int dim = below(x.rank());
    const int64_t size = x.size(dim), start = below(size);
    switch (below(6)) {
      case 0: return transpose(x, 0, -1);
      case 1: return select(x, dim, start);
      case 2: return slice(x, dim, start, size, 1 + below(2));
      case 3: return chunk(x, 2, dim).back();
      case 4: return x.rank() == 2 ? diagonal(x) : x;
      default: return reshape(x, x.numel() % 2 == 0 ? Dims{-1, 2} : Dims{-1});
    }
  }

  /// A tensor that broadcasts to `target`, and may well overlap it.
  Tensor source_for(const Tensor& target) {
    for (int attempt = 0; attempt < 4; ++attempt) {
      if (Tensor x = any(); x.shape() == target.shape()) return x;
    }
    return mean(any());
  }

  void step() {
    const Tensor x = any();
    switch (below(9)) {
      case 0: return copy_(x, source_for(x));
      case 1: return add_(x, source_for(x));
      case 2: return mul_(x, cos(clone(source_for(x))));
      case 3: return mul_(x, 0.5);
      case 4: return below(3) == 0 ? fill_(x, 0.25) : sub_(x, source_for(x));
      case 5: return pool_.push_back(x + source_for(x));
      default: return pool_.push_back(view(x));
    }
  }

  std::mt19937 random_;
  std::vector<Tensor> pool_;
};

TEST(History, RandomProgramsAgreeWithDifferences) {
  constexpr double kStep = 1e-6;
  manual_seed(1);
  for (int seed = 0; seed < 400; ++seed) {
    const auto run = [&](const Tensor& x) { return RandomProgram(seed, x).result(x); };
    const Tensor x = rand({4, 4}, DType::Float64), direction = randn({4, 4}, DType::Float64);
    const double slope =
        (run(x + direction * kStep) - run(x - direction * kStep)).item() / (2 * kStep);
    run(x.set_requires_grad()).backward();
    ASSERT_NEAR(sum(x.grad() * direction).item(), slope, 1e-6 * (1 + std::abs(slope)))
        << "seed " << seed;
  }
}

TEST(History, InPlaceProductsUseTheValuesFromBeforeTheWrite) {
  const Tensor x = leaf({2, 3}), y = x * 1;
  mul_(y, y);
  div_(y, x + 2);
  sum(y).backward();  // x^2 / (x + 2)
  EXPECT_NEAR(values_of(x.grad())[0], 12.0 / 16, 1e-12);
  EXPECT_NEAR(values_of(x.grad())[1], 21.0 / 25, 1e-12);
}

TEST(History, AViewGetsOnlyTheGradientThatPassedThroughIt) {
  const Tensor x = leaf({1, 2, 3}), head = slice(x, 0, 0, 2);
  const std::vector<Tensor> found = gradients({sum(head * 5) + sum(x)}, {head, x});
  EXPECT_EQ(values_of(found[0]), (Values{5, 5}));
  EXPECT_EQ(values_of(found[1]), (Values{6, 6, 1}));
}

TEST(History, AViewOfALeafServesManySteps) {
  const Tensor x = leaf({1, 2}), first = select(x, 0, 0);
  for (int step = 0; step < 3; ++step) square(first).backward();
  EXPECT_EQ(values_of(x.grad()), (Values{6, 0}));
}

TEST(History, WritesThatItCouldNotFollowAreRefused) {
  const Tensor x = leaf({1, 2}), y = x * 1;
  Tensor hidden;
  {
    const NoGrad off;
    hidden = select(y, 0, 0);
  }
  EXPECT_THROW(fill_(hidden, 0), Error);
  EXPECT_THROW(fill_(unsqueeze(hidden, 0), 0), Error);
  EXPECT_THROW(fill_(select(x, 0, 0), 0), Error);
  EXPECT_THROW(fill_(expand(y, {2, 2}), 0), Error);
  EXPECT_EQ(values_of(y), (Values{1, 2}));
}

TEST(History, ArgumentsWithoutGradientsMayNotAskForOne) {
  const Tensor weight = leaf({1, 2}), logits = zeros({1, 2}, DType::Float64);
  EXPECT_THROW(cross_entropy(logits, zeros({1}, DType::Int64), {.weight = weight}), Error);
  EXPECT_THROW(batch_norm(logits, weight, weight.detach()), Error);
}

TEST(History, AttentionOnOneProjectionEqualsAttentionOnCopies) {
  manual_seed(2);
  const Tensor projection = randn({2, 5, 3, 2, 16}).set_requires_grad();
  const auto gradient = [&](auto prepare) {
    const std::vector<Tensor> parts = unbind(permute(projection, {2, 0, 3, 1, 4}));
    const Tensor y = attention(prepare(parts[0]), prepare(parts[1]), prepare(parts[2]));
    return gradients({sum(sin(y))}, {projection})[0];
  };
  const Tensor expected = gradient(clone);
  EXPECT_GT(amax(abs(expected)).item(), 0.1);
  EXPECT_LT(amax(abs(gradient(std::identity()) - expected)).item(), 1e-5);
}

TEST(Numbers, OutsideATypesRangeDoNotWrapBeforeUse) {
  const Tensor x = from_vector<int32_t>({-5, 1'000'000'007}, {2});
  const int64_t huge = int64_t{1} << 32;
  EXPECT_EQ(values_of(clamp(x, -huge, huge)), values_of(x));
  EXPECT_EQ(values_of(hardtanh(x, -1e30, 1e30)), values_of(x));
  EXPECT_EQ(values_of(floor_divide(x, huge)), (Values{-1, 0}));
  EXPECT_EQ(values_of(lt(x, huge)), (Values{1, 1}));
  EXPECT_EQ(full({}, 1e30, DType::Int32).item<int64_t>(), INT32_MAX);
  EXPECT_EQ(full({}, -1e30, DType::Int64).item<int64_t>(), INT64_MIN);
  EXPECT_EQ(full({}, std::nan(""), DType::Int64).item<int64_t>(), 0);
}

}  // namespace
}  // namespace anydnn
