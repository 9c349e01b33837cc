#include "conformance/compare.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/fail.h"

namespace conformance {
namespace {

constexpr double kIntermediateRoundoffs = 4;
constexpr int kMismatchesShown = 4;

double largest_finite(const Array& values) {
  double largest = 0;
  for (const Number& x : values.values()) {
    if (std::isfinite(x.value)) largest = std::max(largest, std::abs(x.value));
  }
  return largest;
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
  bool wide = type == DType::Float64;
  double per_error = tolerance.roundoffs * unit_roundoff(wide ? type : DType::Float32);
  double everywhere =
      kIntermediateRoundoffs * tolerance.intermediate_roundoff * largest_finite(expected) +
      (wide ? DBL_MIN : FLT_MIN);  // denormals may flush
  std::string report;
  int64_t count = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    Number want = expected[i];
    bool exact =
        !is_floating(type) || per_error == 0 || want.error == 0 || !std::isfinite(want.value);
    double slack = exact ? 0 : per_error * want.error + everywhere;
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
