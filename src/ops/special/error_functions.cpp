// The tails of the error function and of the normal distribution, and their inverses.
#include <cmath>

#include "ops/special/formulas.h"

namespace anydnn {
namespace ops {
namespace {

using X = const Array&;
using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

/// exp(x^2) erfc(x) for x >= 0. Far out, it is Laplace's continued fraction.
Precise host_erfcx(Precise x) {
  if (x < 3) return std::exp(x * x) * std::erfc(x);
  Precise rest = x;
  for (int k = 100; k > 0; --k) rest = x + k / (2 * rest);
  return std::numbers::inv_sqrtpi_v<Precise> / rest;
}

/// erfinv(x) / x, as a function of w = -log(1 - x^2), by bisection.
Precise host_inverse_ratio(Precise w) {
  const Precise x = std::sqrt(-std::expm1(-w));
  Precise low = 0, high = 32;
  for (int step = 0; step < 80; ++step) {
    const Precise y = (low + high) / 2;
    const bool short_of =
        w < 1 ? std::erf(y) < x : y * y - std::log(host_erfcx(y)) < w + std::log1p(x);
    (short_of ? low : high) = y;
  }
  return low / x;
}

/// erfcx(x) for x >= 0.
Array scaled_tail(X x) {
  static constexpr double kKnee = 4;
  static const Series series(0, 1, [](Precise t) {
    const Precise x = kKnee / t - kKnee;
    return host_erfcx(x) * (x + 0.5);
  });
  return series(kKnee / (x + kKnee)) / (x + 0.5);
}

/// exp(sign * x^2). The square of a short part of x is exact, and exp() would magnify any error.
Array exp_of_square(X x, int sign) {
  const Array size = min(abs(x), 32), head = floor(size * 64) * (1.0 / 64);
  return exp(square(head) * sign) * exp((size - head) * (size + head) * sign);
}

Array erfc(X x) {
  const Array tail = scaled_tail(abs(x)) * exp_of_square(x, -1);
  return where(x < 0, 2 - tail, tail);
}

Array erfcx(X x) {
  const Array tail = scaled_tail(abs(x));
  return where(x < 0, exp_of_square(x, 1) * 2 - tail, tail);
}

Array log_ndtr(X x) {
  const Array half_tail = scaled_tail(abs(x) * (1 / sqrt2)) * 0.5, exponent = x * -0.5 * x;
  return where(x < 0, log(half_tail) + exponent, log1p(-half_tail * exp(exponent)));
}

Array log_ndtr_slope(X x) {
  const Array half_tail = scaled_tail(abs(x) * (1 / sqrt2)) * 0.5, bell = exp(x * -0.5 * x);
  return where(x < 0, 1 / half_tail, bell / (1 - half_tail * bell)) * (inv_sqrtpi / sqrt2);
}

/// erfinv(x), given 1 - x^2 without cancellation.
Array inverse(X x, X one_minus_square) {
  static constexpr Precise kCentre = 6.25, kDeepest = 745;  // the least float64 is exp(-744.4)
  static const Series centre(0, kCentre, host_inverse_ratio);
  static const Series tail(std::log(kCentre), std::log(kDeepest), [](Precise log_w) {
    return host_inverse_ratio(std::exp(log_w)) / std::exp(log_w / 2);
  });
  const Array w = -log(one_minus_square);
  const Array far = where(equal(w, kInfinity), w, tail(log(w)) * sqrt(w));
  return x * where(w < static_cast<double>(kCentre), centre(w), far);
}

Array erfinv(X x) { return inverse(x, (1 - x) * (1 + x)); }
Array ndtri(X p) { return inverse(p * 2 - 1, p * 4 * (1 - p)) * sqrt2; }

const Operation kErfc(define_special("erfc", erfc,
                                     [](X x) { return exp_of_square(x, -1) * (-2 * inv_sqrtpi); }));
const Operation kErfcx(define_special("erfcx", erfcx,
                                      [](X x) { return (x * erfcx(x) - inv_sqrtpi) * 2; }));
const Operation kErfInv(define_special("erfinv", erfinv, [](X x) {
  return exp(square(erfinv(x))) * (0.5 / inv_sqrtpi);
}));
const Operation kLogNdtr(define_special("log_ndtr", log_ndtr, log_ndtr_slope));
const Operation kNdtri(define_special("ndtri", ndtri, [](X p) {
  return exp(square(ndtri(p)) * 0.5) * (sqrt2 / inv_sqrtpi);
}));

}  // namespace
}  // namespace ops

Tensor erfc(const Tensor& x) { return ops::kErfc(x); }
Tensor erfcx(const Tensor& x) { return ops::kErfcx(x); }
Tensor erfinv(const Tensor& x) { return ops::kErfInv(x); }
Tensor log_ndtr(const Tensor& x) { return ops::kLogNdtr(x); }
Tensor ndtri(const Tensor& probability) { return ops::kNdtri(probability); }

}  // namespace anydnn
