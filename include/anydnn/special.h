// Special functions, named as in torch.special. Integers become float32, and each has a gradient.
// docs/operations.md states their accuracy.
#pragma once

#include "anydnn/tensor.h"

namespace anydnn {

Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
/// False for every NaN, here and in copysign().
Tensor signbit(const Tensor& x);
Tensor copysign(TensorOrScalar magnitude, TensorOrScalar sign);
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

}  // namespace anydnn
