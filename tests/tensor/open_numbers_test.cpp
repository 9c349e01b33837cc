// Calls that differ only in a real number share a lowering, and each must see its own number.
#include <gtest/gtest.h>

#include <cmath>

#include "anydnn/autograd.h"
#include "anydnn/functional.h"
#include "tensor/operation.h"

namespace anydnn::ops {
namespace {

constexpr double kNumbers[] = {0.5, 3, 0, -1, 1, 0.5, 0.1};

TEST(OpenNumbers, OneLoweringServesEveryValue) {
  static int lowerings = 0;
  static const Operation affine({
      .name = "affine_for_test",
      .signature = "tensor x, operand factor, operand term -> y",
      .forward =
          [](Forward& call) {
            ++lowerings;
            return call.array(0) * call.term(1) + call.term(2);
          },
      .open_numbers = in(1) | in(2),
  });
  const Tensor x = full({}, 2, DType::Float64);
  for (double factor : kNumbers) {
    for (double term : kNumbers) EXPECT_EQ(affine(x, factor, term).item(), 2 * factor + term);
  }
  EXPECT_LE(lowerings, 1);
}

TEST(OpenNumbers, ARuleThatReadsOneIsLoweredEachTime) {
  static const Operation cubed({
      .name = "cubed_for_test",
      .signature = "tensor x, real factor -> y",
      .forward = [](Forward& call) { return call.array(0) * std::pow(call.real(1), 3); },
      .open_numbers = in(1),
  });
  const Tensor x = ones({}, DType::Float64);
  for (double number : kNumbers) EXPECT_EQ(cubed(x, number).item(), std::pow(number, 3));
}

TEST(OpenNumbers, ReachGradientsAndUpdatesInPlace) {
  for (double number : kNumbers) {
    const Tensor x = full({}, 2, DType::Float64).set_requires_grad();
    const Tensor y = x * number + number / x;
    y.backward();
    EXPECT_EQ(y.item(), 2 * number + number / 2);
    EXPECT_EQ(x.grad().item(), number - number / 4);
    const Tensor target = full({}, 2, DType::Float32);
    mul_(target, number);
    EXPECT_EQ(target.item(), 2 * static_cast<float>(number));
  }
}

TEST(OpenNumbers, AreStillConvertedAndCheckedAsIntegers) {
  EXPECT_EQ(full({}, 2.5, DType::Int32).item(), 2);
  EXPECT_EQ(full({}, 1e12, DType::Int32).item(), INT32_MAX);
  EXPECT_EQ(logical_and(ones({}), 0.5).item(), 1);
  EXPECT_EQ(logical_and(ones({}), 0.0).item(), 0);
  for (int64_t size : {0, 1}) {
    full({size}, 1.0, DType::Int8);
    EXPECT_THROW(full({size}, 300.0, DType::Int8), Error);
  }
}

}  // namespace
}  // namespace anydnn::ops
