// The values of the kernel language. Using one records instructions into its builder.
#pragma once

#include <concepts>
#include <optional>
#include <vector>

#include "ir/kernel.h"

namespace anydnn::ir {

class Builder;

class Value {
 public:
  Value() = default;
  Value(Builder* builder, int id) : builder_(builder), id_(id) {}

  bool defined() const { return builder_ != nullptr; }
  Builder& builder() const { return *builder_; }
  int id() const { return id_; }
  Type type() const;
  /// Its bits, if it is a constant.
  std::optional<uint64_t> constant_bits() const;

 private:
  Builder* builder_ = nullptr;
  int id_ = -1;
};

using Values = std::vector<Value>;

/// A value, or a C++ number that takes the type of the value beside it.
class Term {
 public:
  Term(Value value) : value_(value) {}
  Term(std::integral auto number)
      : integer_(static_cast<int64_t>(number)), real_(static_cast<double>(number)) {}
  Term(std::floating_point auto number) : real_(number), is_real_(true) {}

  const Value& value() const { return value_; }
  Value as(Builder& builder, Type type) const;

 private:
  Value value_;
  int64_t integer_ = 0;
  double real_ = 0;
  bool is_real_ = false;
};

// Both sides have one type: nothing converts by itself. Integer / and % take unsigned types only.
Value operator+(Term a, Term b);
Value operator-(Term a, Term b);
Value operator*(Term a, Term b);
Value operator/(Term a, Term b);
Value operator%(Term a, Term b);
Value operator&(Term a, Term b);  // & | ^ and ! serve Bool too, and ! complements integers
Value operator|(Term a, Term b);
Value operator^(Term a, Term b);
Value operator<<(Value a, Term count);  // a U32 count, below the width of a
Value operator>>(Value a, Term count);
Value operator==(Term a, Term b);
Value operator!=(Term a, Term b);
Value operator<(Term a, Term b);
Value operator<=(Term a, Term b);
Value operator>(Term a, Term b);
Value operator>=(Term a, Term b);
Value operator-(Value a);
Value operator!(Value a);

Value min(Term a, Term b);
Value max(Term a, Term b);
Value mul_high(Term a, Term b);  // U32
Value fma(Term a, Term b, Term c);
/// At least one side must be a value.
Value select(Value condition, Term if_true, Term if_false);
/// As written, for error-free transformations that a compiler would otherwise simplify away.
Value exact_add(Term a, Term b);
Value exact_sub(Term a, Term b);
Value exact_mul(Term a, Term b);
Value exact_fma(Term a, Term b, Term c);  // a driver may still round the product
/// Abs, Floor, Ceil, Trunc, RoundEven, Sqrt, Rsqrt, Exp2 or IsNan.
Value unary(Op op, Value a);

/// A float outside an integer type's range gives an unspecified value.
Value convert(Value a, Type type);
Value bitcast(Value a, Type type);
Value pack_halves(Value low, Value high);
Value unpack_half(Value word, int which);
/// One, two, four or eight U32 as one value, and back.
Value join_words(const Values& words);
Values split_words(Value words);

/// A mutable value. It is visible in the block that declares it.
class Variable {
 public:
  explicit Variable(Value initial);
  Value get() const;
  void set(Term value) const;
  Value handle() const { return handle_; }

 private:
  Value handle_;
};

}  // namespace anydnn::ir
