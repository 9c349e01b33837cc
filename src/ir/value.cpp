#include "ir/value.h"

#include <bit>

#include "core/fail.h"
#include "ir/builder.h"

namespace anydnn::ir {
namespace {

/// The first of the terms that is a value.
Value anchor_of(std::initializer_list<const Term*> terms) {
  for (const Term* term : terms) {
    if (term->value().defined()) return term->value();
  }
  fail(ErrorKind::Internal, "a kernel expression has no typed value");
}

std::optional<uint32_t> fold(Op op, uint32_t a, uint32_t b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Rem: return a % b;
    case Op::Min: return std::min(a, b);
    case Op::Less: return a < b;
    case Op::Equal: return a == b;
    default: return {};
  }
}

/// Index arithmetic is written for the general case, and most of it vanishes here.
std::optional<Value> simplify(Op op, Type result, Value a, Value b) {
  const std::optional<uint64_t> x = a.constant_bits(), y = b.constant_bits();
  if (a.type() == Type::Bool && (op == Op::And || op == Op::Or)) {
    if (x) return (*x != 0) == (op == Op::And) ? b : a;
    if (y) return (*y != 0) == (op == Op::And) ? a : b;
  }
  if (is_float(a.type()) || a.type() == Type::Bool) return {};
  if (x && y && a.type() == Type::U32) {
    if (auto folded = fold(op, *x, *y)) return a.builder().constant_from_bits(result, *folded);
  }
  if (y == 0 && (op == Op::Add || op == Op::Sub || op == Op::Or)) return a;
  if (x == 0 && (op == Op::Add || op == Op::Or)) return b;
  if (op == Op::Mul && (x == 0 || y == 1)) return a;
  if (op == Op::Mul && (y == 0 || x == 1)) return b;
  if (op == Op::Div && y == 1) return a;
  if (op == Op::Rem && y == 1) return a * 0;
  return {};
}

Value binary(Op op, const Term& left, const Term& right, bool exact = false) {
  const Value anchor = anchor_of({&left, &right});
  Builder& builder = anchor.builder();
  const Value a = left.as(builder, anchor.type()), b = right.as(builder, anchor.type());
  const Type result = op >= Op::Equal && op <= Op::LessEqual ? Type::Bool : anchor.type();
  if (auto simpler = simplify(op, result, a, b)) return *simpler;
  return builder.emit(op, result, {a, b}, exact && is_float(result));
}

Value shift(Op op, Value a, const Term& count) {
  const Value bits = count.as(a.builder(), Type::U32);
  return bits.constant_bits() == 0 ? a : a.builder().emit(op, a.type(), {a, bits});
}

Value multiply_add(const Term& a, const Term& b, const Term& c, bool exact) {
  const Value anchor = anchor_of({&a, &b, &c});
  Builder& builder = anchor.builder();
  const Type type = anchor.type();
  return builder.emit(Op::Fma, type,
                      {a.as(builder, type), b.as(builder, type), c.as(builder, type)}, exact);
}

}  // namespace

Type Value::type() const { return builder_->instruction(id_).type; }

std::optional<uint64_t> Value::constant_bits() const {
  const Instruction& instruction = builder_->instruction(id_);
  if (instruction.op != Op::Constant) return {};
  return instruction.immediate;
}

Value Term::as(Builder& builder, Type type) const {
  if (value_.defined()) {
    ensure(value_.type() == type, "a kernel expression mixes types {} and {}",
           static_cast<int>(value_.type()), static_cast<int>(type));
    return value_;
  }
  if (type == Type::F32) {
    return builder.constant_from_bits(type, std::bit_cast<uint32_t>(static_cast<float>(real_)));
  }
  if (type == Type::F64) return builder.constant_from_bits(type, std::bit_cast<uint64_t>(real_));
  ensure(!is_real_, "a kernel uses {} as an integer", real_);
  return builder.constant_from_bits(
      type, size_of(type) == 4 ? static_cast<uint32_t>(integer_) : integer_);
}

Value operator+(Term a, Term b) { return binary(Op::Add, a, b); }
Value operator-(Term a, Term b) { return binary(Op::Sub, a, b); }
Value operator*(Term a, Term b) { return binary(Op::Mul, a, b); }
Value operator/(Term a, Term b) { return binary(Op::Div, a, b); }
Value operator%(Term a, Term b) { return binary(Op::Rem, a, b); }
Value operator&(Term a, Term b) { return binary(Op::And, a, b); }
Value operator|(Term a, Term b) { return binary(Op::Or, a, b); }
Value operator^(Term a, Term b) { return binary(Op::Xor, a, b); }
Value operator<<(Value a, Term count) { return shift(Op::ShiftLeft, a, count); }
Value operator>>(Value a, Term count) { return shift(Op::ShiftRight, a, count); }
Value operator==(Term a, Term b) { return binary(Op::Equal, a, b); }
Value operator!=(Term a, Term b) { return binary(Op::NotEqual, a, b); }
Value operator<(Term a, Term b) { return binary(Op::Less, a, b); }
Value operator<=(Term a, Term b) { return binary(Op::LessEqual, a, b); }
Value operator>(Term a, Term b) { return binary(Op::Less, b, a); }
Value operator>=(Term a, Term b) { return binary(Op::LessEqual, b, a); }
Value operator-(Value a) { return unary(Op::Neg, a); }
Value operator!(Value a) { return unary(Op::Not, a); }

Value min(Term a, Term b) { return binary(Op::Min, a, b); }
Value max(Term a, Term b) { return binary(Op::Max, a, b); }
Value mul_high(Term a, Term b) { return binary(Op::MulHigh, a, b); }
Value fma(Term a, Term b, Term c) { return multiply_add(a, b, c, false); }
Value exact_add(Term a, Term b) { return binary(Op::Add, a, b, true); }
Value exact_sub(Term a, Term b) { return binary(Op::Sub, a, b, true); }
Value exact_mul(Term a, Term b) { return binary(Op::Mul, a, b, true); }
Value exact_fma(Term a, Term b, Term c) { return multiply_add(a, b, c, true); }

Value select(Value condition, Term if_true, Term if_false) {
  Builder& builder = condition.builder();
  const Type type = anchor_of({&if_true, &if_false}).type();
  const Value a = if_true.as(builder, type), b = if_false.as(builder, type);
  if (auto known = condition.constant_bits()) return *known != 0 ? a : b;
  return builder.emit(Op::Select, type, {condition, a, b});
}

Value unary(Op op, Value a) {
  return a.builder().emit(op, op == Op::IsNan ? Type::Bool : a.type(), {a});
}

Value convert(Value a, Type type) {
  return a.type() == type ? a : a.builder().emit(Op::Convert, type, {a});
}

Value bitcast(Value a, Type type) {
  return a.type() == type ? a : a.builder().emit(Op::Bitcast, type, {a});
}

Value pack_halves(Value low, Value high) {
  return low.builder().emit(Op::PackHalves, Type::U32, {low, high});
}

Value unpack_half(Value word, int which) {
  return word.builder().emit(Op::UnpackHalf, Type::F32, {word}, which);
}

Value join_words(const Values& words) {
  Builder& builder = words[0].builder();
  if (words.size() == 1) return words[0];
  if (words.size() == 2) return builder.emit(Op::MakeWords, Type::Words2, {words[0], words[1]});
  auto four = [&](const Value* from) {
    return builder.emit(Op::MakeWords, Type::Words4, {from[0], from[1], from[2], from[3]});
  };
  if (words.size() == 4) return four(words.data());
  return builder.emit(Op::MakeWords, Type::Words8, {four(words.data()), four(words.data() + 4)});
}

Values split_words(Value words) {
  if (words.type() == Type::U32) return {words};
  const Type part = words.type() == Type::Words8 ? Type::Words4 : Type::U32;
  Values result;
  for (int i = 0; i < size_of(words.type()) / size_of(part); ++i) {
    for (Value word : split_words(words.builder().emit(Op::Word, part, {words}, i))) {
      result.push_back(word);
    }
  }
  return result;
}

Variable::Variable(Value initial)
    : handle_(initial.builder().emit(Op::Variable, initial.type(), {initial})) {}

Value Variable::get() const { return handle_.builder().emit(Op::Get, handle_.type(), {handle_}); }

void Variable::set(Term value) const {
  Builder& builder = handle_.builder();
  builder.emit(Op::Set, Type::Void, {handle_, value.as(builder, handle_.type())});
}

}  // namespace anydnn::ir
