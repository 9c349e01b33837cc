// The comparer must be able to fail, and the reference must give known answers.
#include <cfloat>

#include "conformance/harness.h"

namespace conformance {
namespace {

using enum DType;

bool agrees(double got, Number expected, DType type = Float32) {
  return mismatch(Values{got}, Array({1}, type, {expected})).empty();
}

TEST(Comparer, FailsNanOnOneSide) {
  EXPECT_FALSE(agrees(NAN, {1, 1e30}));
  EXPECT_FALSE(agrees(1, {NAN, NAN}));
  EXPECT_FALSE(agrees(NAN, {INFINITY, INFINITY}));
  EXPECT_TRUE(agrees(NAN, NAN));
}

TEST(Comparer, TakesInfinityOnlyWhereTheTypeOverflows) {
  EXPECT_TRUE(agrees(INFINITY, {7e4, 7e4}, Float16));
  EXPECT_FALSE(agrees(INFINITY, {6e4, 6e4}, Float16));
  EXPECT_FALSE(agrees(FLT_MAX, {INFINITY, INFINITY}));
  EXPECT_FALSE(agrees(-INFINITY, INFINITY));
}

TEST(Comparer, AllowsRoundingAndNoMore) {
  Number third = Number(1) / 3;
  EXPECT_TRUE(agrees(1.0F / 3, third));
  EXPECT_FALSE(agrees(1.0F / 3 + 1e-6, third));
  EXPECT_FALSE(agrees(1.0F / 3, third, Float64));
  EXPECT_TRUE(agrees(1365 * 0x1p-12, third, Float16));
  EXPECT_FALSE(agrees(1366 * 0x1p-12, third, Float16));
  EXPECT_FALSE(agrees(1 + FLT_EPSILON, 1));  // a copy
  EXPECT_FALSE(agrees(1e9 + 1, {1e9, 1e9}, Int64));
}

TEST(Comparer, FailsOtherShapesAndTypes) {
  Array pair = array_of({1, 2}, {2}, Float32);
  EXPECT_EQ(mismatch(tensor_of({1, 2}), pair), "");
  EXPECT_NE(mismatch(tensor_of({1, 2}, Int32), pair), "");
  EXPECT_NE(mismatch(unsqueeze(tensor_of({1, 2}), 0), pair), "");
  EXPECT_NE(mismatch(Values{1}, pair), "");
}

TEST(Reference, RoundsAsTheFormatsDo) {
  EXPECT_EQ(round_to(Float16, 2049), 2048);
  EXPECT_EQ(round_to(Float16, 2051), 2052);
  EXPECT_EQ(round_to(Float16, 65519), 65504);
  EXPECT_EQ(round_to(Float16, 65520), INFINITY);
  EXPECT_EQ(round_to(Float16, 4e-8), 0x1p-24);
  EXPECT_EQ(round_to(BFloat16, 259), 260);
  EXPECT_EQ(round_to(Float32, 0.1), 0.1F);
  EXPECT_EQ(round_to(UInt8, -1.5), 255);
}

TEST(Reference, GradientsMatchCentralDifferences) {
  Generator generator(1);
  Array point = generator.array({1, 2, 4, 3}, -1, 1, Float64);
  auto loss = [](const Array& x) {
    Array mixed = attention(x, tanh(x), layer_norm(x, {3}), {.causal = true});
    return logsumexp(conv(mixed, sigmoid(x), {}, {.padding = {1}}))[0];
  };
  Array variables = map(point, variable);
  Numbers gradients = differentiate({loss(variables)}, {1});
  for (int64_t i = 0; i < point.numel(); ++i) {
    auto loss_at = [&](double step) {
      Array moved = clone(point);
      moved[i].value += step;
      return loss(moved).value;
    };
    EXPECT_NEAR(gradients[variables[i].node].value, (loss_at(1e-6) - loss_at(-1e-6)) / 2e-6, 1e-7);
  }
}

}  // namespace
}  // namespace conformance
