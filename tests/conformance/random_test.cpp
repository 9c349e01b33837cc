// Random numbers. Every statistic may stray by five standard errors.
#include <algorithm>
#include <numeric>

#include "conformance/harness.h"

namespace conformance {
namespace {

constexpr int64_t kCount = 100003;

using Random = Conformance;
TYPED_SUITE(RandomReals, kFloatingTypes);

void expect_share(const Values& values, const std::function<bool(double)>& holds,
                  double probability) {
  double share = static_cast<double>(std::ranges::count_if(values, holds)) / values.size();
  EXPECT_NEAR(share, probability, 5 * std::sqrt(probability * (1 - probability) / values.size()));
}

/// Of numbers with mean 0 and variance 1.
void expect_uncorrelated(const Values& a, const Values& b, int lag) {
  double total = std::inner_product(a.begin() + lag, a.end(), b.begin(), 0.0);
  EXPECT_NEAR(total / a.size(), 0, 5 / std::sqrt(a.size())) << "lag " << lag;
}

TEST_P(RandomReals, AreTheSameAsOnTheCpu) {
  auto draw = [&](Device device) {
    manual_seed(0x123456789abcdef);
    Dims shape = {7, 143};
    return Tensors{rand(shape, type(), device),
                   randint(-5, int64_t{1} << 40, shape, DType::Int64, device),
                   randperm(1001, device),
                   bernoulli(full(shape, 0.25, type(), device)),
                   dropout(ones(shape, type(), device), 0.5),
                   randn(shape, type(), device)};
  };
  Tensors here = draw(Device());
  Tensors on_cpu = draw(Device("cpu"));
  for (size_t i = 0; i + 1 < here.size(); ++i) EXPECT_EQ(download(here[i]), download(on_cpu[i]));
  // Normal numbers pass through log and cos, which round differently from device to device.
  Array normal = array_of(download(on_cpu.back()), {7, 143}, type());
  expect(NAMED("randn"), here.back(), normal * 1, {.intermediate = type()});
}

TEST_P(RandomReals, AreUniform) {
  Values values = download(rand({kCount}, type()));
  EXPECT_GE(std::ranges::min(values), 0);
  EXPECT_LT(std::ranges::max(values), 1);
  for (double edge : {0.0625, 0.25, 0.5, 0.875}) {
    expect_share(values, [&](double x) { return x < edge; }, edge);
  }
}

TEST_P(RandomReals, AreNormalAndIndependent) {
  Values values = download(randn({kCount}, type()));
  EXPECT_TRUE(std::ranges::all_of(values, [](double x) { return std::abs(x) < 7; }));
  for (double edge : {-3.0, -1.0, 0.0, 0.5, 2.0}) {
    expect_share(values, [&](double x) { return x < edge; }, std::erfc(-edge / std::sqrt(2)) / 2);
  }
  for (int lag : {1, 2, 256}) expect_uncorrelated(values, values, lag);
  Values next = download(randn({kCount}, type()));
  for (int lag : {0, 1}) expect_uncorrelated(values, next, lag);
}

TEST_P(RandomReals, DropoutScalesWhatItKeeps) {
  Operand a = uniform({kCount}, 1, 2);
  Tensor x = a.tensor.set_requires_grad();
  Tensor y = dropout(x, 0.3);
  y.backward(ones_like(y));
  Values got = download(y);
  expect_share(got, [](double value) { return value == 0; }, 0.3);
  Array factors = array_of(got, {kCount}, DType::Bool).to(type()) / 0.7;
  expect(NAMED("dropout"), y, a.values * factors);
  expect(NAMED("its gradient"), x.grad(), factors);
  expect(NAMED("not training"), dropout(x, 0.3, false), a.values);
  expect(NAMED("probability 0"), dropout(x, 0), a.values);
  expect(NAMED("probability 1"), dropout(x, 1), a.values * 0);
}

TEST_F(Random, IntegersCoverTheirRangeEvenly) {
  Values values = download(randint(-3, 4, {kCount}, DType::Int8));
  EXPECT_EQ(std::ranges::min(values), -3);
  EXPECT_EQ(std::ranges::max(values), 3);
  for (int n = -3; n < 4; ++n) expect_share(values, [&](double x) { return x == n; }, 1.0 / 7);
  Values wide = download(randint(0, int64_t{3} << 40, {kCount}));
  expect_share(wide, [](double x) { return x < 0x1p40; }, 1.0 / 3);
  expect_share(wide, [](double x) { return std::fmod(x, 2) == 1; }, 0.5);
}

TEST_F(Random, BernoulliFollowsEachProbability) {
  Values probabilities = {0, 0.125, 1};
  Tensor drawn = bernoulli(expand(tensor_of(probabilities), {kCount, 3}));
  for (int i = 0; i < 3; ++i) {
    expect_share(download(select(drawn, 1, i)), [](double x) { return x == 1; }, probabilities[i]);
  }
}

TEST_F(Random, PermutationHoldsEveryNumberInNoOrder) {
  Values values = download(randperm(5003));
  Values first_half(values.begin(), values.begin() + 2500);
  expect_share(first_half, [](double x) { return x < 2501; }, 0.5);
  std::ranges::sort(values);
  EXPECT_EQ(values, download(arange(0, 5003)));
}

TEST_F(Random, DependsOnSeedCounterAndIndexAlone) {
  RandomState start = random_state();
  Values first = download(rand({60}));
  Values second = download(rand({60}));
  EXPECT_NE(first, second);

  set_random_state(start);
  rand({1000});  // never computed, but it takes its turn
  EXPECT_EQ(download(rand({3, 4, 5})), second);

  manual_seed(start.seed + (uint64_t{1} << 32));
  EXPECT_NE(download(rand({60})), first);

  auto dropped = [&](Placement placement) {
    set_random_state(start);
    return download(dropout(whole({6, 11}, 1, 1, type()).placed(placement).tensor, 0.5));
  };
  EXPECT_EQ(dropped(Placement::Transposed), dropped(Placement::Contiguous));
}

TEST_F(Random, ReplayedPlansDrawNewNumbers) {
  graph::testing::set_guarded(false);
  std::vector<Values> drawn(8);
  for (Values& values : drawn) values = download(rand({60}));
  manual_seed(1);
  for (const Values& values : drawn) {
    EXPECT_EQ(values, download(rand({60}, type(), Device("cpu"))));
    EXPECT_EQ(std::ranges::count(drawn, values), 1);
  }
}

}  // namespace
}  // namespace conformance
