#include "kernels/sequence/sort_keys.h"

namespace anydnn::kernels {
namespace {

uint64_t bits_of_infinity(DType type) {
  switch (type) {
    case DType::Float16: return 0x7C00;
    case DType::BFloat16: return 0x7F80;
    case DType::Float32: return 0x7F800000;
    default: return 0x7FF0000000000000;
  }
}

}  // namespace

Pairs SortKeys::allocate(Lowering& lowering) const {
  return {lowering.scratch(type() == Type::U64 ? DType::Int64 : DType::Int32, in_.layout.sizes),
          lowering.scratch(DType::Int32, in_.layout.sizes)};
}

std::vector<Operand> SortKeys::operands(const std::optional<Pairs>& target) const {
  if (target) return {in_, target->keys, target->positions};
  return {in_, node_.outputs[0], node_.outputs[1]};
}

Value SortKeys::key_at(const Line& input, Value position) const {
  Value key = bitcast(input.load_bits(position), type());
  if (is_floating(in_.dtype)) {
    const Value magnitude = key & (sign() - 1);
    key = select(key == magnitude, sign() + magnitude, sign() - magnitude);
    key = select(magnitude > bits_of_infinity(in_.dtype), greatest(), key);
  } else if (is_signed()) {
    key = key ^ sign();
  } else if (in_.dtype == DType::Bool) {
    key = min(key, 1);
  }
  return node_.primitive.descending ? key ^ greatest() : key;
}

/// Only zeros and NaN share keys, and have to be fetched from their scattered places.
Value SortKeys::bits_of(const Line& input, Value key, Value position) const {
  if (node_.primitive.descending) key = key ^ greatest();
  if (!is_floating(in_.dtype)) return is_signed() ? key ^ sign() : key;
  return key.builder().value_when((key == sign()) | (key == greatest()),
                                  [&] { return bitcast(input.load_bits(position), type()); },
                                  select(key > sign(), key - sign(), (sign() - key) | sign()));
}

void SortKeys::write(const std::vector<Line>& lines, bool last, Value rank, Value key,
                     Value position) const {
  const Value first = last ? bits_of(lines[0], key, position) : key;
  lines[1].store_bits(rank, bitcast(first, type() == Type::U64 ? Type::Words2 : Type::U32));
  last ? lines[2].store(rank, {convert(position, Type::I64)}) : lines[2].store_bits(rank, position);
}

}  // namespace anydnn::kernels
