// The one place where tolerances are set. docs/testing.md explains them.
#pragma once

#include <string>

#include "conformance/transfer.h"

namespace conformance {

/// The largest relative error of rounding to a type: 2^-11 for float16, 0 for integers.
double unit_roundoff(DType type);

/// By default, a result is computed in float32 or float64 and rounded to its type once.
struct Tolerance {
  /// The coarsest type that intermediate results may be stored in.
  std::optional<DType> intermediate;
  bool exact = false;
};

inline constexpr Tolerance kExact = {.exact = true};

/// Describes how `got` differs from `expected`. Empty if they agree.
std::string mismatch(const std::vector<double>& got, const Array& expected,
                     Tolerance tolerance = {});
/// The same, comparing shapes and types first.
std::string mismatch(const Tensor& got, const Array& expected, Tolerance tolerance = {});

}  // namespace conformance
