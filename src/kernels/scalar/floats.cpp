#include "kernels/scalar/floats.h"

#include <cmath>
#include <numbers>

namespace anydnn::kernels::maths {
namespace {

/// A correction is only good where none of its small terms is flushed to zero, and none overflows.
Value corrected_or(Value corrected, Value smallest_term, Value estimate) {
  const double least = std::ldexp(1.0, 38 - format_of(estimate).bias());
  return select((smallest_term > least) & is_finite(corrected), corrected, estimate);
}

Value power_of_two_like(Value x, Value exponent) {
  const Format format = format_of(x);
  const Value biased = convert(bitcast(exponent + format.bias(), Type::U32), format.word);
  return bitcast(biased << format.fraction_bits, x.type());
}

/// Float64 is only promised the accuracy of float32, so it must never go without its correction.
/// It is moved to the middle of its range: x = value * 2^exponent.
struct Moderated {
  Value value, exponent;
};

Moderated moderate(Value x) {
  const Value shift = x.builder().constant(Type::I32, 600);
  const Value exponent = select(abs(x) > 0x1p400, shift, select(abs(x) < 0x1p-400, -shift, 0));
  return {exact_mul(x, power_of_two_like(x, -exponent)), exponent};
}

Value corrected_quotient(Value a, Value b) {
  const Value estimate = a / b;
  Value inverse = 1 / b;
  if (!is_single(b)) inverse = exact_fma(inverse, exact_fma(-b, inverse, 1), inverse);
  const Value quotient = head(estimate);
  const Value residual =
      exact_fma(-quotient, exact_sub(b, head(b)), exact_fma(-quotient, head(b), a));
  return corrected_or(exact_fma(residual, inverse, quotient),
                      min(min(abs(a), abs(b)), abs(estimate)), estimate);
}

Value corrected_root(Value x) {
  Value inverse = unary(ir::Op::Rsqrt, x);
  if (!is_single(x)) {
    inverse = exact_fma(0.5 * inverse, exact_fma(-exact_mul(x, inverse), inverse, 1), inverse);
  }
  const Value root = exact_mul(x, inverse), high = head(root);
  const Value residual = exact_fma(exact_sub(high, root), high + root, exact_fma(-high, high, x));
  const Value plain = select(x > 0, unary(ir::Op::Sqrt, x), select(x < 0, kNan, x));
  return corrected_or(exact_fma(residual, 0.5 * inverse, root), x, plain);
}

}  // namespace

Value times_sign_of(Value x, Value magnitude) {
  return bitcast(bits_of(magnitude) ^ (bits_of(x) & format_of(x).sign_mask()), x.type());
}

Value head(Value x) {
  const int dropped = format_of(x).fraction_bits / 2 + 1;
  return bitcast(bits_of(x) & (~uint64_t{0} << dropped), x.type());
}

Value scale(Value x, Value exponent) {
  const Value half = exponent >> 1;
  return exact_mul(exact_mul(x, power_of_two_like(x, half)), power_of_two_like(x, exponent - half));
}

Decomposed decompose(Value x) {
  const Format format = format_of(x);
  const Value denormal = x < std::ldexp(1.0, 1 - format.bias());
  const Value normal = select(denormal, exact_mul(x, 0x1p64), x);
  const Value lowest = bits_of(constant_like(x, std::numbers::sqrt2 / 2));
  const Value above = bits_of(normal) - lowest;
  const Value exponent =
      bitcast(above, is_single(x) ? Type::I32 : Type::I64) >> format.fraction_bits;
  return {
      bitcast((above & format.fraction_mask()) + lowest, x.type()),
      convert(convert(exponent, Type::I32), x.type()) - select(denormal, constant_like(x, 64), 0)};
}

Digits digits_of(Value x) {
  const Format format = format_of(x);
  const Value bits = bits_of(x) & ~format.sign_mask();
  const Value biased = max(bits >> format.fraction_bits, 1);
  return {bits - ((biased - 1) << format.fraction_bits),
          convert(biased, Type::I32) - (format.bias() + format.fraction_bits)};
}

Value evaluate(std::span<const double> coefficients, Value x) {
  Value sum = constant_like(x, coefficients.back());
  for (int i = static_cast<int>(coefficients.size()) - 2; i >= 0; --i) {
    sum = fma(sum, x, coefficients[i]);
  }
  return sum;
}

Value evaluate(const Polynomial& polynomial, Value x, int skipped) {
  const std::span<const double> all = is_single(x) ? polynomial.float32 : polynomial.float64;
  return evaluate(all.subspan(skipped), x);
}

Value divide(Value a, Value b) {
  if (!is_single(a)) {
    const Moderated dividend = moderate(a), divisor = moderate(b);
    return scale(corrected_quotient(dividend.value, divisor.value),
                 dividend.exponent - divisor.exponent);
  }
  // Drivers multiply by a reciprocal, and that of a huge divisor is denormal.
  const Value shrink = select(abs(b) > 0x1p125, constant_like(b, 0.125), 1);
  return corrected_quotient(exact_mul(a, shrink), exact_mul(b, shrink));
}

Value sqrt(Value x) {
  if (is_single(x)) return corrected_root(x);
  const Moderated square = moderate(x);
  return scale(corrected_root(square.value), square.exponent >> 1);
}

Value rsqrt(Value x) {
  if (!is_single(x)) return divide(constant_like(x, 1), sqrt(x));
  const Value pole = times_sign_of(x, constant_like(x, kInfinity));
  return select(x > 0, unary(ir::Op::Rsqrt, x), select(x == 0, pole, kNan));
}

Value fmod(Value a, Value b) {
  const Digits dividend = digits_of(a), divisor = digits_of(b);
  const Value modulus = max(divisor.digits, 1);
  const Value gap = bitcast(max(dividend.exponent - divisor.exponent, 0), Type::U32);
  // Long division, by as many bits at a time as a word has to spare.
  const int step = format_of(a).exponent_bits;
  const Variable rest(dividend.digits % modulus);
  a.builder().loop(0, gap, step,
                   [&](Value done) { rest.set((rest.get() << min(gap - done, step)) % modulus); });
  const Value result = times_sign_of(a, scale(convert(rest.get(), a.type()), divisor.exponent));
  return select(is_finite(a) & (abs(b) > 0), select(abs(a) < abs(b), a, result), kNan);
}

}  // namespace anydnn::kernels::maths
