// The questions that `anydnn doctor` asks. Their answers are worked out on the host in float64.
#pragma once

#include <span>
#include <vector>

#include "anydnn/tensor.h"

namespace anydnn::cli {

using Values = std::vector<double>;

/// Gives a check its inputs on one device in one type, and marks its results.
class Exam {
 public:
  Exam(Device device, DType type) : device(device), type(type) {}

  Tensor tensor(const Values& values, const Dims& shape) const;
  /// Throws, naming `what` and the first wrong element, unless `result` agrees with `answer` to
  /// within the type's rounding.
  void expect(std::string_view what, const Tensor& result, const Values& answer) const;

  const Device device;
  const DType type;
};

struct Check {
  const char* name;
  void (*run)(const Exam& exam);
};

std::span<const Check> checks();

}  // namespace anydnn::cli
