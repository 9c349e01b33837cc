// Special functions.
#include "table.h"

namespace anydnn_torch {
namespace {

using enum Strides;

const Table kSpecial = {
    {"asinh", "asinh", Elementwise},
    {"acosh", "acosh", Elementwise},
    {"atanh", "atanh", Elementwise},
    {"signbit", "signbit", Elementwise},
    {"copysign.Tensor copysign.Scalar", "copysign", Elementwise},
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
};

}  // namespace
}  // namespace anydnn_torch
