// Every elementwise function, built on no more than Vulkan promises of a driver: division within
// 2.5 ulp, exp2 within 3 + 2|x| ulp, and an fma that may round twice.
//
// Bounds on the error in float32 and float64, in units in the last place:
//   0  Fmod, Min, Max and the roundings
//   1  Div and Sqrt, which are exact when the result is representable (4 in the 40 lowest binades,
//      where float64 is left to the driver)
//   2  Rsqrt; Pow, which is exact for a representable integer power
//   3  Log, Log1p, Erf
//   4  Expm1, Sin, Cos, Atan2, for every argument
//   8  Exp, Tanh
//  12  Sigmoid
// Denormal arguments and results may count as zero.
#pragma once

#include "kernels/common/kernel_builder.h"

namespace anydnn::kernels {

/// A MapOp other than Copy, with the meaning that core/primitive.h gives it on every device.
Value apply(MapOp op, const Values& args);

}  // namespace anydnn::kernels
