// The modified Bessel functions of the first kind, of orders 0 and 1.
#include <cmath>

#include "ops/special/formulas.h"

namespace anydnn {
namespace ops {
namespace {

using X = const Array&;

/// exp(-x) I(x) for x > 0, by the power series, or far out by Hankel's.
Precise host_scaled(int order, Precise x) {
  const bool far = x > 30;
  Precise term = 1, total = 1;
  for (int k = 1; k < (far ? 40 : 80); ++k) {
    term *=
        far ? ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x) : x * x / (4 * k * (k + order));
    total += term;
  }
  if (far) return total / std::sqrt(2 * std::numbers::pi_v<Precise> * x);
  return total * std::pow(x / 2, order) * std::exp(-x);
}

/// exp(-|x|) I(x), which for order 1 lacks a factor of x / (|x| + 1).
template <int Order>
Array scaled(X x) {
  static constexpr double kKnee = 5;
  static const Series series(0, 1, [](Precise t) {
    const Precise x = kKnee / t - kKnee;
    return host_scaled(Order, x) * std::sqrt(x + 1) * std::pow((x + 1) / x, Order);
  });
  return series(kKnee / (abs(x) + kKnee)) * rsqrt(abs(x) + 1);
}

Array i0e(X x) { return scaled<0>(x); }
Array i1e_over_x(X x) { return scaled<1>(x) / (abs(x) + 1); }
Array i1e(X x) { return scaled<1>(x) * where(equal(abs(x), kInfinity), sign(x), x / (abs(x) + 1)); }

/// `value` times exp(|x|), which alone may overflow sooner.
Array grown(X value, X x) {
  const Array root = exp(abs(x) * 0.5);
  return value * root * root;
}

Array i0(X x) { return grown(i0e(x), x); }
Array i1(X x) { return grown(i1e(x), x); }

const Operation kI0(define_special("i0", i0, i1));
const Operation kI1(define_special("i1", i1, [](X x) { return grown(i0e(x) - i1e_over_x(x), x); }));
const Operation kI0e(define_special("i0e", i0e, [](X x) { return i1e(x) - sign(x) * i0e(x); }));
const Operation kI1e(define_special("i1e", i1e,
                                    [](X x) { return i0e(x) - i1e_over_x(x) * (abs(x) + 1); }));

}  // namespace
}  // namespace ops

Tensor i0(const Tensor& x) { return ops::kI0(x); }
Tensor i0e(const Tensor& x) { return ops::kI0e(x); }
Tensor i1(const Tensor& x) { return ops::kI1(x); }
Tensor i1e(const Tensor& x) { return ops::kI1e(x); }

}  // namespace anydnn
