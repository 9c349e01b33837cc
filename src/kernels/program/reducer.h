#pragma once

#include "kernels/common/kernel_builder.h"

namespace anydnn::kernels {

/// Sum, Prod, Min or Max: the value that changes no other, and the result for two.
Value identity_of(KernelBuilder& b, ReduceOp op, Type type);
Value combine(ReduceOp op, Value a, Value b);

/// The running state of one Reduce step, as a few values.
class Reducer {
 public:
  using State = Values;

  Reducer(const Program& program, int step);

  int step() const { return step_; }
  /// How many 32-bit words a state takes.
  int words() const;

  State identity(KernelBuilder& b) const;
  /// `places` holds the step's arguments at a power of two of places: one for each of `rows`, which
  /// have all taken equally many so far, or else all of one row.
  void add(std::span<State> rows, const std::vector<Values>& places) const;
  State merge(const State& a, const State& b) const;
  Value result(const State& state) const { return state.back(); }

  Values to_words(const State& state) const;
  State from_words(std::span<const Value> words) const;

 private:
  /// The state of those places alone.
  State state_of(std::span<const Values> places) const;

  int step_;
  ReduceOp op_;
  std::vector<Type> types_;
};

}  // namespace anydnn::kernels
