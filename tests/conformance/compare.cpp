#include "conformance/compare.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/fail.h"

namespace conformance {
namespace {

// Drivers may be 3 units in the last place off in a division or an elementary function, which is 6
// roundoffs, and a formula may take a few more steps than the reference's.
constexpr double kArithmeticRoundoffs = 16;
constexpr double kIntermediateRoundoffs = 4;
// Number::error is a worst case, which compounds through many steps until it admits anything.
constexpr double kMostCancellation = 64;
constexpr int kMismatchesShown = 4;

double largest_finite(const Array& values) {
  double largest = 0;
  for (const Number& x : values.values()) {
    if (std::isfinite(x.value)) largest = std::max(largest, std::abs(x.value));
  }
  return largest;
}

/// How far a result may lie from `want` before its final rounding.
double slack_for(const Number& want, DType type, double largest, Tolerance tolerance) {
  if (tolerance.exact || !is_floating(type) || want.error == 0 || !std::isfinite(want.value)) {
    return 0;
  }
  bool wide = type == DType::Float64;
  double arithmetic = kArithmeticRoundoffs * unit_roundoff(wide ? type : DType::Float32);
  double flushed = wide ? DBL_MIN : FLT_MIN;
  if (!tolerance.intermediate) return arithmetic * want.error + flushed;
  double stored = kIntermediateRoundoffs * unit_roundoff(*tolerance.intermediate);
  double least_normal = tolerance.intermediate == DType::Float16 ? 0x1p-14 : 0;
  return arithmetic * std::min(want.error, kMostCancellation * largest) + flushed +
         stored * std::max(std::min(want.error, largest), least_normal);
}

}  // namespace

double unit_roundoff(DType type) {
  switch (type) {
    case DType::Float16: return 0x1p-11;
    case DType::BFloat16: return 0x1p-8;
    case DType::Float32: return 0x1p-24;
    case DType::Float64: return 0x1p-53;
    default: return 0;
  }
}

std::string mismatch(const std::vector<double>& got, const Array& expected, Tolerance tolerance) {
  if (got.size() != expected.numel()) {
    return text("{} values, expected {}", got.size(), expected.numel());
  }
  DType type = expected.dtype();
  double largest = largest_finite(expected);
  std::string report;
  int64_t count = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    Number want = expected[i];
    double slack = slack_for(want, type, largest, tolerance);
    bool agrees = std::isnan(want.value) ? std::isnan(got[i])
                                         : round_to(type, want.value - slack) <= got[i] &&
                                               got[i] <= round_to(type, want.value + slack);
    if (!agrees && count++ < kMismatchesShown) {
      report += text("\n  at {}: {}, expected {} within {:.3g}", index_of(expected.shape(), i),
                     got[i], want.value, slack);
    }
  }
  return count == 0 ? "" : text("{} of {} values differ{}", count, got.size(), report);
}

std::string mismatch(const Tensor& got, const Array& expected, Tolerance tolerance) {
  if (got.shape() != expected.shape() || got.dtype() != expected.dtype()) {
    return text("{} {}, expected {} {}", got.dtype(), got.shape(), expected.dtype(),
                expected.shape());
  }
  return mismatch(download(got), expected, tolerance);
}

}  // namespace conformance
