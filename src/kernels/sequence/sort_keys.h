// What the ways of sorting share: they order (key, position) pairs, and turn keys back into values.
#pragma once

#include <optional>

#include "kernels/sequence/lines.h"

namespace anydnn::kernels {

/// Pairs in scratch memory, in the shape of the input.
struct Pairs {
  Operand keys, positions;
};

/// A place in a shared array, padded so that threads which each take a run use different banks.
inline Value spread(Value index) { return index + index / 32; }
constexpr int spread_size(int count) { return count + count / 32; }

class SortKeys {
 public:
  explicit SortKeys(const Node& node) : node_(node), in_(node.inputs[0]) {}

  /// U32 or U64. Only as many low bytes as an element has are used.
  Type type() const { return size_of(in_.dtype) == 8 ? Type::U64 : Type::U32; }
  Pairs allocate(Lowering& lowering) const;
  /// The input, then the two places that a pass writes: `target`, or else the node's outputs.
  std::vector<Operand> operands(const std::optional<Pairs>& target) const;

  /// An unsigned integer that rises in the wanted order.
  Value key_at(const Line& input, Value position) const;
  /// `lines` start with those of operands(), which for the `last` pass are the outputs.
  void write(const std::vector<Line>& lines, bool last, Value rank, Value key,
             Value position) const;

 private:
  uint64_t sign() const { return uint64_t{1} << (8 * size_of(in_.dtype) - 1); }
  uint64_t greatest() const { return 2 * sign() - 1; }
  bool is_signed() const { return in_.dtype > DType::UInt8; }
  Value bits_of(const Line& input, Value key, Value position) const;

  const Node& node_;
  const Operand& in_;
};

/// For long lines: a pass for each byte of the keys.
void lower_radix_sort(const Node& node, Lowering& lowering);

}  // namespace anydnn::kernels
