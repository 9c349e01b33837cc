#pragma once

#include "kernels/common/kernel_builder.h"

namespace anydnn::kernels {

/// The running state of one Reduce step, as a few values.
class Reducer {
 public:
  using State = Values;

  Reducer(const Program& program, int step);

  int step() const { return step_; }
  /// How many 32-bit words a state takes.
  int words() const;

  State identity(KernelBuilder& b) const;
  /// `args` are the step's arguments at one place.
  State add(const State& state, const Values& args) const;
  State merge(const State& a, const State& b) const;
  Value result(const State& state) const { return state.back(); }

  Values to_words(const State& state) const;
  State from_words(std::span<const Value> words) const;

 private:
  int step_;
  ReduceOp op_;
  std::vector<Type> types_;
};

}  // namespace anydnn::kernels
