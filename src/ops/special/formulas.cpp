#include "ops/special/formulas.h"

#include <cmath>

namespace anydnn::ops {
namespace {

constexpr int kNodes = 64;

Array widened(const Array& x) { return cast(x, compute_type(floating_type(x.dtype))); }

}  // namespace

Operands::Operands(const Arguments& call)
    : type(floating_type(common_type({call.term(0), call.term(1)}))) {
  const Array model = allocate_for({call.term(0), call.term(1)}, type);
  a = spread(call.term(0), model, compute_type(type));
  b = spread(call.term(1), model, compute_type(type));
}

Series::Series(Precise low, Precise high, Precise (*function)(Precise))
    : middle_((low + high) / 2), radius_((high - low) / 2) {
  const auto cosine = [](int degree, int node) {
    const int quarter_steps = degree * (2 * node + 1) % (4 * kNodes);
    return std::cos(std::numbers::pi_v<Precise> * quarter_steps / (2 * kNodes));
  };
  Precise values[kNodes];
  for (int node = 0; node < kNodes; ++node) {
    values[node] = function(middle_ + radius_ * cosine(1, node));
  }
  for (int degree = 0; degree < kNodes; ++degree) {
    Precise total = 0;
    for (int node = 0; node < kNodes; ++node) total += values[node] * cosine(degree, node);
    coefficients_.push_back(total * (degree == 0 ? 1 : 2) / kNodes);
  }
}

/// Clenshaw's recurrence.
Array Series::operator()(const Array& x) const {
  const double negligible =
      std::abs(coefficients_[0]) * (x.dtype == DType::Float64 ? 0x1p-54 : 0x1p-25);
  int last = kNodes - 1;
  while (last > 2 && std::abs(coefficients_[last]) < negligible) --last;
  const Array t = (x - middle_) * (1 / radius_), twice = t + t;
  Array before = spread(coefficients_[last], x, x.dtype);
  Array now = twice * coefficients_[last] + coefficients_[last - 1];
  for (int degree = last - 2; degree > 0; --degree) {
    before = twice * now - before + coefficients_[degree];
    std::swap(before, now);
  }
  return t * now - before + coefficients_[0];
}

Definition define_special(std::string_view name, Array (*value)(const Array&),
                          Array (*slope)(const Array&)) {
  return {.name = name,
          .signature = "tensor x -> y",
          .forward =
              [value](Forward& call) {
                return cast(value(widened(call.array(0))), floating_type(call.array(0).dtype));
              },
          .saves = always(in(0)),
          .backward =
              [slope](Backward& call) {
                call.give(0, call.gradient() * slope(widened(call.array(0))));
              },
          .is_elementwise = true};
}

Definition define(const BinaryFormula& formula) {
  return {.name = formula.name,
          .signature = "operand a, operand b -> y",
          .forward =
              [formula](Forward& call) {
                const Operands operands(call);
                return cast(formula.value(operands.a, operands.b), operands.type);
              },
          .saves = always(in(0) | in(1)),
          .backward =
              [formula](Backward& call) {
                const Operands operands(call);
                for (int i = 0; i < 2; ++i) {
                  if (!call.needs(i)) continue;
                  call.give(i, call.gradient() * formula.slopes[i](operands.a, operands.b));
                }
              },
          .constants = formula.slopes[0] ? 0 : in(0),
          .is_elementwise = true};
}

Array is_negative(const Array& x) { return (x < 0) | (1 / x < 0); }

}  // namespace anydnn::ops
