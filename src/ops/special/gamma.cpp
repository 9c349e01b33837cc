// The logarithm of the gamma function, its derivatives, and Hurwitz's zeta function.
#include <cmath>

#include "ops/special/formulas.h"

namespace anydnn {
namespace ops {
namespace {

using X = const Array&;
using std::numbers::pi;

/// Bernoulli's numbers B2, B4, ..., which all the asymptotic series here are made of.
constexpr Precise kBernoulli[] = {1.0L / 6,  -1.0L / 30,     1.0L / 42, -1.0L / 30,
                                  5.0L / 66, -691.0L / 2730, 7.0L / 6,  -3617.0L / 510};
/// Where those series take over.
constexpr double kFar = 12;
/// The positive root of digamma.
constexpr Precise kRoot = 1.46163214496836234126L;
/// Keeps the factorial of the next order within float32.
constexpr int64_t kHighestOrder = 33;

int asymptotic_terms(X x) { return x.dtype == DType::Float64 ? std::size(kBernoulli) : 3; }

/// The sum over k >= 1 of B(2k) / (divisor(2k) x^(2k - 1)).
Array asymptotic(X x, int (*divisor)(int)) {
  const Array reciprocal = 1 / x, step = square(reciprocal);
  Array total = zeros_like(x);
  for (int k = asymptotic_terms(x); k > 0; --k) {
    total = total * step + static_cast<double>(kBernoulli[k - 1] / divisor(2 * k));
  }
  return total * reciprocal;
}

Precise host_digamma(Precise x) {
  constexpr int kSteps = 24;
  Precise total = std::log(x + kSteps) - 0.5L / (x + kSteps);
  for (int k = 1; k <= std::size(kBernoulli); ++k) {
    total -= kBernoulli[k - 1] / (2 * k) / std::pow(x + kSteps, 2 * k);
  }
  for (int step = 0; step < kSteps; ++step) total -= 1 / (x + step);
  return total;
}

/// pi times the distance from the nearest whole number, where the poles lie.
Array pole_angle(X x) { return (x - round(x)) * pi; }

/// For x >= 0. The roots at 1 and 2 are factors, so that results near them keep their precision.
Array positive_lgamma(X x) {
  static const Series series(0, std::log(Precise{kFar}), [](Precise log_x) {
    const Precise x = std::exp(log_x);
    return std::log(std::tgamma(x)) * x / ((x - 1) * (x - 2));
  });
  const Array small = x < 1, raised = where(small, x + 1, x), log_x = log(x);
  const Array near = series(log(raised)) * (x - 1) * where(small, x, x - 2) / raised;
  const Array far = (x - 0.5) * (log_x - 1) + (0.5 * std::log(2 * pi) - 0.5) + stirling_error(x);
  return where(x < kFar, where(small, near - log_x, near), far);
}

Array lgamma(X x) {
  const Array direct = positive_lgamma(abs(x));
  const Array reflected = log(pi / abs(sin(pole_angle(x)))) - log(-x) - direct;
  return where(x < 0, where(equal(x, round(x)), kInfinity, reflected), direct);
}

Array digamma(X x) {
  static const Series series(0, std::log(Precise{kFar}), [](Precise log_x) {
    const Precise x = std::exp(log_x);
    return host_digamma(x) * std::sqrt(x) / (x - kRoot);
  });
  constexpr double kRootHead = static_cast<float>(kRoot), kRootTail = kRoot - kRootHead;
  const Array raised = where(x < 1, abs(x) + 1, x), angle = pole_angle(x);
  const Array near = series(log(raised)) * (raised - kRootHead - kRootTail) * rsqrt(raised);
  const Array far = log(raised) - (asymptotic(raised, [](int n) { return n; }) + 0.5) / raised;
  const Array pole = where(equal(angle, 0), kNan, pi * cos(angle) / sin(angle));
  return where(raised < kFar, near, far) - where(x < 0, pole, where(x < 1, 1 / x, 0));
}

/// Euler and Maclaurin's sum of (q + k)^-s over k >= 0, for q > 0.
Array positive_zeta(X s, X q) {
  const int direct_terms = q.dtype == DType::Float64 ? 12 : 5;
  const Array rest = q + direct_terms, step = 1 / square(rest);
  Array factor = s / rest * 0.5, tail = rest / (s - 1) + 0.5;
  for (int k = 1; k <= asymptotic_terms(q); ++k) {
    tail = tail + factor * static_cast<double>(kBernoulli[k - 1]);
    factor = factor * (s + (2 * k - 1)) * (s + 2 * k) * step * (1.0 / ((2 * k + 1) * (2 * k + 2)));
  }
  const Array first = pow(rest, -s);
  Array total = where(equal(first, 0), 0, first * tail);
  for (int k = direct_terms - 1; k >= 0; --k) total = total + pow(q + k, -s);
  return total;
}

/// Below zero, the terms with negative bases are the difference of two more sums.
Array zeta(X s, X q) {
  const Array below = q <= 0, whole = floor(q);
  const Array above = positive_zeta(s, where(below, q - whole, q));
  const Array mirrored = positive_zeta(s, whole + 1 - q) - positive_zeta(s, 1 - q);
  const Array negative = where(equal(q, whole), kInfinity, above + pow(-1, s) * mirrored);
  return where(equal(s, 1), kInfinity, where(s < 1, kNan, where(below, negative, above)));
}

Array polygamma(X x, int64_t order) {
  if (order == 0) return digamma(x);
  const double factorial = std::tgamma(order + 1);
  return zeta(spread(order + 1, x, x.dtype), x) * (order % 2 == 0 ? -factorial : factorial);
}

Array polygamma_above(X x, const Arguments& call, int raise) {
  const int64_t order = call.integer(1);
  require(order >= 0 && order <= kHighestOrder, "the order must be in [0, {}], got {}",
          kHighestOrder, order);
  return polygamma(cast(x, compute_type(x.dtype)), order + raise);
}

const Operation kLgamma(define_special("lgamma", lgamma, digamma));
const Operation kDigamma(define_special("digamma", digamma, [](X x) { return polygamma(x, 1); }));
const Operation kPolygamma(define({
    .name = "polygamma",
    .value = [](X x, const Arguments& call) { return polygamma_above(x, call, 0); },
    .gradient = [](X g, X x, const Arguments& call) { return g * polygamma_above(x, call, 1); },
    .signature = "tensor x, int order -> y",
}));
const Operation kZeta(define(BinaryFormula{
    "zeta", zeta, {nullptr, [](X s, X q) { return -s * zeta(s + 1, q); }}}));

}  // namespace

Array stirling_error(const Array& x) {
  return asymptotic(x, [](int n) { return n * (n - 1); });
}

}  // namespace ops

Tensor lgamma(const Tensor& x) { return ops::kLgamma(x); }
Tensor digamma(const Tensor& x) { return ops::kDigamma(x); }
Tensor polygamma(const Tensor& x, int64_t order) { return ops::kPolygamma(x, order); }
Tensor zeta(TensorOrScalar exponent, TensorOrScalar shift) { return ops::kZeta(exponent, shift); }

}  // namespace anydnn
