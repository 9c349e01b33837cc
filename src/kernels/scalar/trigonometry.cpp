#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/scalar/floats.h"

namespace anydnn::kernels::maths {
namespace {

using std::numbers::pi;

/// An angle as a U32 count of quarter turns, and a rest of at most an eighth of a turn.
struct Angle {
  Value quarters, rest;
};

constexpr double kLargestShortAngle = 2048;

// Pi / 2 in pieces. All but the last have exact products with a count below 2^11.
constexpr double kQuarterTurn32[] = {0x1.922p+0, -0x1.2afp-18, 0x1.0b4p-34, 0x1.84698ap-48};
constexpr double kQuarterTurn64[] = {0x1.921fb54443p+0, -0x1.73dcb3b39ap-43, 0x1.45c06e0e688p-86,
                                     0x1.48127044533e6p-130};

Angle reduce_short(Value x) {
  const Value count = unary(ir::Op::RoundEven, x * (2 / pi));
  for (double piece : is_single(x) ? kQuarterTurn32 : kQuarterTurn64) {
    x = exact_fma(count, -piece, x);
  }
  return {convert(count, Type::U32), x};
}

/// `count` words of kTwoOverPi from bit `position` (at most `last`) on, the least significant
/// first. The language has no constant arrays, so this is a barrel shifter.
Values two_over_pi_from(Value position, unsigned last, int count) {
  Values words;
  for (uint32_t word : kTwoOverPi) words.push_back(position.builder().u32(word));
  for (unsigned step = std::bit_floor(last / 32); step > 0; step /= 2) {
    const Value moves = (position & (32 * step)) != 0;
    for (size_t i = 0; i + step < words.size(); ++i) {
      words[i] = select(moves, words[i + step], words[i]);
    }
  }
  const Value shift = position & 31;
  Values window;
  for (int i = count - 1; i >= 0; --i) {
    window.push_back((words[i] << shift) | (words[i + 1] >> 1 >> (31 - shift)));
  }
  return window;
}

/// As many low words of the product as `a` has.
Values multiply_words(const Values& a, const Values& b) {
  const Value zero = a[0].builder().u32(0);
  auto wide = [](Value word) { return convert(word, Type::U64); };
  Values product(a.size(), zero);
  for (size_t j = 0; j < b.size(); ++j) {
    Value carry = wide(zero);
    for (size_t i = 0; i + j < a.size(); ++i) {
      const Value sum = wide(a[i]) * wide(b[j]) + wide(product[i + j]) + carry;
      product[i + j] = convert(sum, Type::U32);
      carry = sum >> 32;
    }
  }
  return product;
}

/// Payne and Hanek's method: x * 2 / pi modulo 4 in fixed point, from the only digits of 2 / pi
/// that bear on it.
Angle reduce_long(Value x) {
  const Format format = format_of(x);
  const auto [digits, exponent] = digits_of(x);
  constexpr int kFirstDigit = 62;  // the one that is worth 2 when the exponent is 0
  const Values window =
      two_over_pi_from(bitcast(exponent + kFirstDigit, Type::U32),
                       format.bias() - format.fraction_bits + kFirstDigit, is_single(x) ? 3 : 6);
  Values words = multiply_words(
      window, is_single(x) ? Values{digits} : split_words(bitcast(digits, Type::Words2)));

  const Value quarters = (words.back() + (1 << 29)) >> 30;
  words.back() = words.back() - (quarters << 30);
  const Value negative = (words.back() >> 31) != 0;
  Value fraction = constant_like(x, 0);
  for (Value word : words) {
    fraction = exact_fma(fraction, 0x1p-32, convert(select(negative, !word, word), x.type()));
  }
  return {quarters, select(negative, -fraction, fraction) * std::ldexp(pi / 2, -30)};
}

/// The sine of |x| plus some quarter turns.
Value turned_sine(Value x, int turns) {
  x = abs(x);
  const Angle near = reduce_short(x);
  const Variable counted(near.quarters), left(near.rest);
  x.builder().when(x > kLargestShortAngle, [&] {
    const Angle far = reduce_long(x);
    counted.set(far.quarters);
    left.set(select(is_finite(x), far.rest, kNan));
  });
  const Value quarters = counted.get() + turns, rest = left.get(), square = rest * rest;
  const Value sine = fma(rest * square, evaluate(kSin, square, 1), rest);
  const Value result = select((quarters & 1) != 0, evaluate(kCos, square), sine);
  return select((quarters & 2) != 0, -result, result);
}

}  // namespace

Value sin(Value x) { return times_sign_of(x, turned_sine(x, 0)); }

Value cos(Value x) { return turned_sine(x, 1); }

Value atan2(Value y, Value x) {
  const Value low = min(abs(x), abs(y)), high = max(abs(x), abs(y));
  const Value ratio = select(high == 0, 0, select(low == high, 1, divide(low, high)));
  const Value square = ratio * ratio;
  Value angle = fma(ratio * square, evaluate(kAtan, square, 1), ratio);
  angle = select(abs(y) > abs(x), pi / 2 - angle, angle);
  angle = select(has_sign(x), pi - angle, angle);
  return select(is_nan(x) | is_nan(y), kNan, times_sign_of(y, angle));
}

}  // namespace anydnn::kernels::maths
