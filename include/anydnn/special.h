// Special functions, named as in torch.special. Integers become float32, and each has a gradient.
// docs/operations.md states their accuracy.
#pragma once

#include <utility>

#include "anydnn/tensor.h"

namespace anydnn {

Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
/// False for every NaN, here and in copysign().
Tensor signbit(const Tensor& x);
Tensor copysign(TensorOrScalar magnitude, TensorOrScalar sign);
/// The mantissa, and the exponent as int32.
std::pair<Tensor, Tensor> frexp(const Tensor& x);
/// Of integers, and itself an integer.
Tensor gcd(TensorOrScalar a, TensorOrScalar b);
Tensor hypot(TensorOrScalar a, TensorOrScalar b);
Tensor logaddexp(TensorOrScalar a, TensorOrScalar b);
Tensor xlogy(TensorOrScalar x, TensorOrScalar y);

Tensor erfc(const Tensor& x);
Tensor erfcx(const Tensor& x);
Tensor erfinv(const Tensor& x);
Tensor log_ndtr(const Tensor& x);
Tensor ndtri(const Tensor& probability);

Tensor lgamma(const Tensor& x);
Tensor digamma(const Tensor& x);
Tensor polygamma(const Tensor& x, int64_t order);
/// Hurwitz's function. Only `shift` has a gradient.
Tensor zeta(TensorOrScalar exponent, TensorOrScalar shift);

Tensor i0(const Tensor& x);
Tensor i0e(const Tensor& x);
Tensor i1(const Tensor& x);
Tensor i1e(const Tensor& x);
/// The modified functions of the second kind, plain and scaled by exp(x).
Tensor k0(const Tensor& x);
Tensor k0e(const Tensor& x);
Tensor k1(const Tensor& x);
Tensor k1e(const Tensor& x);
Tensor bessel_j0(const Tensor& x);
Tensor bessel_j1(const Tensor& x);
Tensor bessel_y0(const Tensor& x);
Tensor bessel_y1(const Tensor& x);

enum class Polynomial {
  ChebyshevT,
  ChebyshevU,
  ChebyshevV,
  ChebyshevW,
  HermiteH,
  HermiteHe,
  Laguerre,
  Legendre
};
/// At x, or if `shifted` at 2 x - 1. A negative degree gives 0, and a tensor of degrees waits for
/// the device. It has no gradient.
Tensor polynomial(TensorOrScalar x, TensorOrScalar degree, Polynomial family, bool shifted = false);

}  // namespace anydnn
