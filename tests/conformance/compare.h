// The one place where tolerances are set. docs/testing.md explains them.
#pragma once

#include <string>

#include "conformance/transfer.h"

namespace conformance {

/// The largest relative error of rounding to a type: 2^-11 for float16, 0 for integers.
double unit_roundoff(DType type);

/// How far a result may lie from the reference before its final rounding.
struct Tolerance {
  /// Unit roundoffs of the compute type per unit of Number::error. Drivers may be 3 units in the
  /// last place off in a division or an elementary function, which is 6 roundoffs, and a formula
  /// may take a few more steps than the reference's.
  double roundoffs = 16;
  /// The unit roundoff of intermediate results, if the operation stores any. They move a result
  /// by a few roundoffs of the largest values around it.
  double intermediate_roundoff = 0;
};

inline constexpr Tolerance kExact = {.roundoffs = 0};

/// Describes how `got` differs from `expected`. Empty if they agree.
std::string mismatch(const std::vector<double>& got, const Array& expected,
                     Tolerance tolerance = {});
/// The same, comparing shapes and types first.
std::string mismatch(const Tensor& got, const Array& expected, Tolerance tolerance = {});

}  // namespace conformance
