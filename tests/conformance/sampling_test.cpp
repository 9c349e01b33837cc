// Sampling from images and from distributions. Every statistic may stray by five standard errors.
#include <algorithm>

#include "conformance/harness.h"
#include "conformance/reference/selection.h"

namespace conformance {
namespace {

using enum ResizeMode;

constexpr DType kTypes[] = {DType::Float32, DType::Float16};
TYPED_SUITE(Sampling, kTypes);

constexpr int64_t kCount = 20011;

TEST_P(Sampling, Resampling) {
  const Operand image = uniform({2, 2, 13, 5});
  check({image}, BOTH(resample(x[0], {4, 8}, {.mode = Cubic, .antialias = true})));
  check({image}, BOTH(resample(x[0], {3, 2}, {.mode = Linear, .antialias = true})));
  check({image}, BOTH(resample(x[0], {7, 8}, {.mode = Linear, .scales = {0.6, 1.7}})));
  check({uniform({1, 2, 4, 3})}, BOTH(resample(x[0], {43, 3}, {.mode = Linear})));
  check({uniform({1, 2, 4, 3})},
        BOTH(resample(x[0], {4, 3}, {.centred = true, .scales = {1.2, 1.3}})));
  check({image}, BOTH(resample(x[0], {4, 7}, {.centred = true})));
}

TEST_P(Sampling, Interpolation) {
  const Operands line = {uniform({2, 9, 3}),
                         array_of({-0.25, 0, 3.5, 6.125, 8.375}, {5}, DType::Float32)};
  check(line, BOTH(interpolate(x[0], 1, x[1].detach())));
  check(line, BOTH(interpolate(x[0], -2, x[1].detach(), {Cubic, -0.5, 1, true})));
  if (coverage() == Coverage::SoftwareDriver) return;
  check(line, BOTH(interpolate(x[0], 1, x[1].detach(), {.mode = Cubic})));
  check(line, BOTH(interpolate(x[0], 1, x[1].detach(), {.stretch = 2.5})));
}

TEST_P(Sampling, Grids) {
  using enum PadMode;
  const Operand image = uniform({2, 2, 4, 5}), grid = uniform({2, 3, 4, 2}, -2, 2);
  check({image, grid}, BOTH(grid_sample(x[0], x[1], Linear, Constant, false)));
  check({image, grid}, BOTH(grid_sample(x[0], x[1], Nearest, Replicate, true)));
  if (coverage() == Coverage::SoftwareDriver) return;
  check({uniform({2, 16, 3, 4}).placed(Placement::ChannelsLast), uniform({2, 2, 3, 2}, -1.5, 1.5)},
        BOTH(grid_sample(x[0], x[1], Linear, Replicate, false)));
  for (bool aligns : {false, true}) {
    check({image, grid}, BOTH(grid_sample(x[0], x[1], Linear, Reflect, aligns)));
    check({image, grid}, BOTH(grid_sample(x[0], x[1], Cubic, aligns ? Reflect : Constant, aligns)));
  }
}

TEST_P(Sampling, Patches) {
  const PatchOptions options = {{2, 3}, {2, 1}, {1, 0}, {1, 2}};
  check({uniform({2, 2, 4, 7})}, BOTH(unfold(x[0], options)));
  check({uniform({2, 12, 12})}, BOTH(fold(x[0], {4, 7}, options)));
  check({uniform({1, 2, 1, 2}), array_of({5, 0, 3, 4}, {1, 2, 1, 2}, DType::Int64)},
        BOTH(max_unpool(x[0], x[1], {2, 3})));
}

TEST_P(Sampling, Bags) {
  const Operand offsets = array_of({0, 3, 3, 8}, {4}, DType::Int64);
  const Operands bags = {whole({11}, 0, 4), uniform({5, 3}), offsets, uniform({11})};
  check(bags, BOTH(embedding_bag(x[0], x[1], x[2], {BagMode::Sum, x[3], false, 1})));
  check(bags, BOTH(embedding_bag(x[0], x[1], x[2], {BagMode::Mean, {}, true, 2})));
  check(bags, BOTH(embedding_bag(x[0], x[1], x[2], {BagMode::Max})));
}

TEST_P(Sampling, LongBags) {
  const Operand offsets = array_of({0, 0, 3, 64, 65, 65, 400, 509}, {8}, DType::Int64);
  const Operand index = whole({509}, 0, 9), weight = uniform({10, 132}).constant();
  check({index, weight, offsets, uniform({509}).constant()},
        BOTH(embedding_bag(x[0], x[1], x[2], {BagMode::Sum, x[3], true, 1})));
}

TEST_P(Sampling, CtcLoss) {
  const auto list = [](const Values& values, const Dims& shape) {
    return array_of(values, shape, DType::Int64);
  };
  // A repeated label, a short input, and an empty target whose padding is no class.
  check({uniform({5, 3, 3}, -3, 0), list({1, 1, 2, 2, 1, -1, 9, 9, 9}, {3, 3}),
         list({5, 3, 4}, {3}), list({3, 2, 0}, {3})},
        BOTH(ctc_loss(x[0], x[1], x[2], x[3])));
}

TEST(Pools, WithADivisorOrFractionalSteps) {
  const Tensor x = reshape(tensor_of({1, 9, 2, 4, 8, 3, 5}), {1, 1, 7});
  EXPECT_EQ(download(sum_pool(x, {.kernel = {2}, .ceil_mode = true}, 4)),
            (Values{2.5, 1.5, 2.75, 1.25}));
  // Steps of 2.5 start windows at 0, 3 and 5.
  const ValuesAndIndices best = fractional_max_pool(x, {2}, {3}, full({1, 1, 1}, 0.25));
  EXPECT_EQ(download(best.values), (Values{9, 8, 5}));
  EXPECT_EQ(download(best.indices), (Values{1, 4, 6}));
}

TEST(Linspace, ReachesBothEnds) {
  EXPECT_EQ(download(linspace(-1, 2, 5)), (Values{-1, -0.25, 0.5, 1.25, 2}));
  EXPECT_EQ(download(linspace(3, 7, 1)), Values{3});
  EXPECT_EQ(download(linspace(0, 3, 4, 10, DType::Int64)), (Values{1, 10, 100, 1000}));
}

void expect_share_up_to(const Values& values, double edge, double probability) {
  const double share = std::ranges::count_if(values, [&](double x) { return x <= edge; });
  EXPECT_NEAR(share / values.size(), probability,
              5 * std::sqrt(probability * (1 - probability) / values.size()) + 1e-12)
      << "up to " << edge;
}

using Distributions = Conformance;

TEST_F(Distributions, ExponentialAndGamma) {
  const Values waits = download(exponential({kCount}));
  const Values halves = download(standard_gamma(full({kCount}, 0.5)));
  const Values threes = download(standard_gamma(full({kCount}, 3)));
  for (double x : {0.0, 0.01, 0.5, 2.0, 6.0}) {
    expect_share_up_to(waits, x, -std::expm1(-x));
    expect_share_up_to(halves, x, std::erf(std::sqrt(x)));
    expect_share_up_to(threes, 2 * x, 1 - std::exp(-2 * x) * (1 + 2 * x + 2 * x * x));
  }
}

TEST_F(Distributions, Poisson) {
  for (double rate : {0.3, 9.5, 10.0, 100000.0}) {
    const Values values = download(poisson(full({kCount}, rate)));
    double probability = 0;
    for (int64_t k = 0; probability < 0.99; ++k) {
      probability += std::exp(k * std::log(rate) - rate - std::lgamma(k + 1));
      if (probability > 0.01 && (rate < 100 || k % 100 == 0))
        expect_share_up_to(values, k, probability);
    }
  }
}

TEST_F(Distributions, Multinomial) {
  const Tensor weights = tensor_of({0, 1, 0, 5, 2, 0}), rows = expand(weights, {kCount, 6});
  const Tensor distinct = multinomial(rows, 3);
  EXPECT_EQ(download(sum(distinct, {1})), Values(kCount, 1 + 3 + 4));
  for (const Tensor& drawn :
       {multinomial(weights, kCount, true), multinomial(rows, 1), select(distinct, 1, 0)}) {
    const Values values = download(drawn);
    EXPECT_EQ(std::ranges::count(values, 2), 0);
    for (int edge = 0; double eighths : {0, 1, 1, 6, 8})
      expect_share_up_to(values, edge++, eighths / 8);
  }
  for (const Values& bad : {Values{0, 0}, Values{1, -1}, Values{1, NAN}}) {
    expect_error(ErrorKind::IndexOutOfRange, {"multinomial", "weights must"},
                 [&] { download(multinomial(tensor_of(bad), 1)); });
  }
}

}  // namespace
}  // namespace conformance
