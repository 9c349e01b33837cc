#pragma once

#include "ir/builder.h"
#include "kernels/lower.h"

namespace anydnn::kernels {

using ir::Type;
using ir::Value;
using ir::Values;
using ir::Variable;

/// The language's type for values of `type`, which is that of its compute type.
Type value_type(DType type);

/// The largest power of two, up to `limit`, that divides `count`.
int power_of_two_in(int64_t count, int limit);

/// Divides U32 values by a size, without a division instruction.
class Divisor {
 public:
  /// Without `first_shift`, dividends must be under 2^31.
  Divisor(Value size, Value multiplier, Value first_shift, Value second_shift)
      : size_(size), multiplier_(multiplier), shifts_{first_shift, second_shift} {}

  struct Result {
    Value quotient, remainder;
  };
  Result divide(Value dividend) const;

 private:
  Value size_, multiplier_;
  std::array<Value, 2> shifts_;
};

/// Splits a row-major index into coordinates.
class Unraveller {
 public:
  Unraveller() = default;
  explicit Unraveller(std::vector<Divisor> inner, int rank)
      : inner_(std::move(inner)), rank_(rank) {}

  Values operator()(Value index) const;

 private:
  std::vector<Divisor> inner_;  // for every axis but the first
  int rank_ = 0;
};

/// The sum of coordinates times strides, as U32.
Value dot(std::span<const Value> coordinates, std::span<const Value> strides, Value start);

/// Builds one launch of a task. Indices are U32, since no buffer reaches 4 GiB.
class KernelBuilder : public ir::Builder {
 public:
  /// With `subgroups`, the kernel is pinned to the device's subgroup size if that divides
  /// `threads`; subgroup_size() tells.
  KernelBuilder(Lowering& lowering, int threads, bool subgroups = false);

  const Capabilities& capabilities() const { return lowering_.capabilities; }
  Value global_id() { return group_id() * threads() + thread_id(); }

  /// A size or stride, passed as a U32 argument so that other shapes share the kernel.
  /// Negative numbers wrap. Each call declares a parameter, so call it once for each use.
  Value size(int64_t number);
  /// Like size(), but 0 and 1 are part of the kernel's structure.
  Value stride(int64_t number);
  Values strides(const Dims& numbers);
  /// Dividing by 1 is part of the kernel's structure, and costs nothing. It is cheaper too if
  /// dividends are known to stay below, or not far above, a modest `bound`.
  Divisor divisor(int64_t number, int64_t bound = INT64_MAX);
  Divisor any_divisor(int64_t number, int64_t bound = INT64_MAX);
  Unraveller unraveller(const Dims& sizes);

  /// A U32 zero whose value no compiler knows.
  Value opaque_zero();

  /// The operand's first element: its offset is already added.
  Value pointer(const Operand& operand);
  Value scalar(const Operand& operand);

  /// Whether an Int32 or Int64 `index` is in [0, extent). If not, and `active`, reports a fault.
  Value check_index(Value index, Value extent, uint16_t label, Value active);

  /// Adds the finished kernel to the task's launches.
  Launch& launch(int64_t groups, double bytes, double flops = 0);

 private:
  Value pointer(int slot, uint64_t byte_offset);
  Value literal(int64_t number);

  Lowering& lowering_;
  Value opaque_zero_;
};

/// The workgroup size for kernels without a reason to choose.
int default_threads(const Capabilities& capabilities);

/// How many threads keep the whole device busy.
int64_t saturating_threads(const Capabilities& capabilities);

}  // namespace anydnn::kernels
