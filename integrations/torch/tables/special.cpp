// Special functions.
#include "table.h"

namespace anydnn_torch {
namespace {

using enum Strides;

template <int Family, bool Shifted = false>
Row polynomial(const char* name) {
  return {name, [](Call& call) { return op<"polynomial">(call["x"], call["n"], Family, Shifted); },
          Elementwise};
}

const Table kSpecial = {
    {"frexp.Tensor", "frexp", Elementwise},
    {"asinh", "asinh", Elementwise},
    {"acosh", "acosh", Elementwise},
    {"atanh", "atanh", Elementwise},
    {"signbit", "signbit", Elementwise},
    {"copysign.Tensor copysign.Scalar", "copysign", Elementwise},
    {"gcd", "gcd", Elementwise},
    {"lcm",
     [](Call& call) {
       return op<"abs">(
           op<"mul">(op<"floor_divide">(call[0], op<"gcd">(call[0], call[1])), call[1]));
     },
     Elementwise},
    {"hypot", "hypot", Elementwise},
    {"logaddexp", "logaddexp", Elementwise},
    {"xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other", "xlogy", Elementwise},
    {"erfc", "erfc", Elementwise},
    {"erfinv", "erfinv", Elementwise},
    {"special_erfcx", "erfcx", Elementwise},
    {"special_log_ndtr", "log_ndtr", Elementwise},
    {"special_ndtri", "ndtri", Elementwise},
    {"lgamma", "lgamma", Elementwise},
    {"digamma", "digamma", Elementwise},
    {"polygamma", [](Call& call) { return op<"polygamma">(call["self"], call["n"]); }, Elementwise},
    {"special_zeta special_zeta.self_scalar special_zeta.other_scalar", "zeta", Elementwise},
    {"i0 special_modified_bessel_i0", "i0", Elementwise},
    {"special_i1 special_modified_bessel_i1", "i1", Elementwise},
    {"special_i0e", "i0e", Elementwise},
    {"special_i1e", "i1e", Elementwise},
    {"special_bessel_j0", "bessel_j0", Elementwise},
    {"special_bessel_j1", "bessel_j1", Elementwise},
    {"special_bessel_y0", "bessel_y0", Elementwise},
    {"special_bessel_y1", "bessel_y1", Elementwise},
    {"special_modified_bessel_k0", "k0", Elementwise},
    {"special_scaled_modified_bessel_k0", "k0e", Elementwise},
    {"special_modified_bessel_k1", "k1", Elementwise},
    {"special_scaled_modified_bessel_k1", "k1e", Elementwise},
    polynomial<0>("special_chebyshev_polynomial_t"),
    polynomial<1>("special_chebyshev_polynomial_u"),
    polynomial<2>("special_chebyshev_polynomial_v"),
    polynomial<3>("special_chebyshev_polynomial_w"),
    polynomial<4>("special_hermite_polynomial_h"),
    polynomial<5>("special_hermite_polynomial_he"),
    polynomial<6>("special_laguerre_polynomial_l"),
    polynomial<7>("special_legendre_polynomial_p"),
    polynomial<0, true>("special_shifted_chebyshev_polynomial_t"),
    polynomial<1, true>("special_shifted_chebyshev_polynomial_u"),
    polynomial<2, true>("special_shifted_chebyshev_polynomial_v"),
    polynomial<3, true>("special_shifted_chebyshev_polynomial_w"),
};

}  // namespace
}  // namespace anydnn_torch
