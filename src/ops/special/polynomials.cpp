// The classical orthogonal polynomials, by their recurrences.
#include "ops/selection/lines.h"
#include "ops/special/formulas.h"

namespace anydnn {
namespace ops {
namespace {

/// Each degree is a step of work.
constexpr double kHighestDegree = 1 << 14;

/// p[k + 1] = (slope x + offset) p[k] - fall p[k - 1], from p[0] = 1 and p[-1] = 0.
struct Step {
  double slope, offset, fall;
};

Step step_of(Polynomial family, double k) {
  const double first = k == 0;
  switch (family) {
    case Polynomial::ChebyshevT: return {2 - first, 0, 1};
    case Polynomial::ChebyshevU: return {2, 0, 1};
    case Polynomial::ChebyshevV: return {2, -first, 1};
    case Polynomial::ChebyshevW: return {2, first, 1};
    case Polynomial::HermiteH: return {2, 0, 2 * k};
    case Polynomial::HermiteHe: return {1, 0, k};
    case Polynomial::Laguerre: return {-1 / (k + 1), (2 * k + 1) / (k + 1), k / (k + 1)};
    default: return {(2 * k + 1) / (k + 1), 0, k / (k + 1)};
  }
}

Array polynomial(Forward& call) {
  const Polynomial family = call.choice(2, Polynomial::Legendre);
  const Operands operands(call);
  const Array x = call.flag(3) ? operands.a * 2 - 1 : operands.a;
  const Array degree = cast(operands.b, DType::Int32);
  Array before = zeros_like(x), now = spread(1, x, x.dtype),
        result = where(equal(degree, 0), now, 0);
  if (x.empty()) return cast(result, operands.type);
  const Scalar highest =
      call.term(1).array ? awaited(amax(degree, axes_between(0, x.rank()))) : call.number(1);
  require(highest.as<double>() <= kHighestDegree, "the degree must be at most {}, got {}",
          kHighestDegree, highest.as<double>());
  for (int k = 0; k + 1 <= highest.as<double>(); ++k) {
    const Step step = step_of(family, k);
    before = (x * step.slope + step.offset) * now - before * step.fall;
    std::swap(before, now);
    result = where(equal(degree, k + 1), now, result);
  }
  return cast(result, operands.type);
}

const Operation kPolynomial({"polynomial",
                             "operand x, operand degree, int family, bool shifted -> y",
                             polynomial});

}  // namespace
}  // namespace ops

Tensor polynomial(TensorOrScalar x, TensorOrScalar degree, Polynomial family, bool shifted) {
  return ops::kPolynomial(x, degree, family, shifted);
}

}  // namespace anydnn
