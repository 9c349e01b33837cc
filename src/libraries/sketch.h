#pragma once

#include "core/task.h"

namespace anydnn::libraries {

/// Builds a map or a reduction by hand. Values are the numbers of steps.
class Sketch {
 public:
  explicit Sketch(const Dims& sizes, int reduced_rank = 0);

  /// In its compute type. An operand that lacks the last axes is repeated along them.
  int read(const Operand& operand);
  int constant(int32_t value, DType type);
  int cast(int value, DType type);
  /// The arguments have one type, but for the condition of Where.
  int map(MapOp op, int a, int b = -1, int c = -1);
  int reduce(ReduceOp op, int value);
  /// A target that lacks the reduced axes takes one value per row.
  void store(const Operand& target, int value);

  Task finish() const;

 private:
  Operand widened(Operand operand) const;
  int add(Step step);

  Program program_;
};

}  // namespace anydnn::libraries
