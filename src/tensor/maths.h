// Elementwise maths and reductions on arrays. Formulas yield compute types, so one on 16-bit
// inputs rounds only at its closing cast().
#pragma once

#include <initializer_list>

#include "tensor/array.h"

namespace anydnn::ops {

/// A borrowed array, or a number.
struct Term {
  Term(const Array& value) : array(&value) {}
  Term(Scalar value) : number(value) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Term(T value) : number(value) {}

  const Array* array = nullptr;
  Scalar number = 0;
  const Scalar* origin = nullptr;  // if the number is an operation's argument
};
using Terms = std::initializer_list<Term>;

/// Whether a term is an integer that would wrap round in Int32.
bool is_wide(const Term& term);
/// The narrowest type that holds both.
DType promote(DType a, DType b);
/// PyTorch's promotion: numbers and 0-d tensors count only when they are of a higher category.
DType common_type(Terms terms);
/// Float32 in place of bool and the integers.
constexpr DType floating_type(DType type) { return is_floating(type) ? type : DType::Float32; }

/// An array of the terms' broadcast shape, ordered like the first of them that fills it.
Array allocate_for(Terms terms, DType type);
/// Writes op(inputs), computed in compute_type(type), to `out`.
void map_into(const Array& out, MapOp op, DType type, Terms inputs);
Array map(MapOp op, DType type, DType out_type, Terms inputs);
/// In the compute type of the inputs' common type.
Array map(MapOp op, Terms inputs);

void assign(const Array& target, Term source);
/// `source`, broadcast to the shape and in the order of `model`.
Array spread(Term source, const Array& model, DType type);
inline Array clone(const Array& x) { return spread(x, x, x.dtype); }
inline Array zeros_like(const Array& x) { return spread(0, x, x.dtype); }
/// These return x itself if it is already as asked.
Array cast(const Array& x, DType type);
Array arrange(const Array& x, const Layout& layout, DType type);
Array contiguous(const Array& x);

Array operator-(Term x);
Array operator!(Term x);
Array operator+(Term a, Term b);
Array operator-(Term a, Term b);
Array operator*(Term a, Term b);
/// Truncates if both sides are integers.
Array operator/(Term a, Term b);
Array operator&(Term a, Term b);
Array operator|(Term a, Term b);
Array operator<(Term a, Term b);
Array operator<=(Term a, Term b);
Array operator>(Term a, Term b);
Array operator>=(Term a, Term b);
Array equal(Term a, Term b);
Array unequal(Term a, Term b);
Array min(Term a, Term b);
Array max(Term a, Term b);
Array pow(Term base, Term exponent);
Array fmod(Term a, Term b);
Array atan2(Term y, Term x);
Array where(const Array& condition, Term if_true, Term if_false);

Array abs(const Array& x);
Array sign(const Array& x);
Array square(const Array& x);
Array floor(const Array& x);
Array round(const Array& x);
Array sqrt(const Array& x);
Array rsqrt(const Array& x);
Array exp(const Array& x);
Array expm1(const Array& x);
Array log(const Array& x);
Array log1p(const Array& x);
Array sin(const Array& x);
Array cos(const Array& x);
Array tanh(const Array& x);
Array sigmoid(const Array& x);
Array erf(const Array& x);

/// A set of dimensions, one bit each.
using Axes = uint32_t;
constexpr Axes axis(int dim) { return Axes{1} << dim; }
/// The dimensions in [first, end).
constexpr Axes axes_between(int first, int end) { return axis(end) - axis(first); }
/// `shape` with size 1 along `axes`.
Dims reduced_shape(Dims shape, Axes axes);
/// How many elements a reduction along `axes` folds into each result.
int64_t reduced_count(const Dims& shape, Axes axes);

/// Reductions keep the rank. Only sums, products and squared deviations may be of nothing.
/// Bool and narrow integers are reduced in Int32, unless `out_type` is wider.
Array reduce(ReduceOp op, const Array& x, Axes axes, DType out_type);
Array sum(const Array& x, Axes axes);
Array mean(const Array& x, Axes axes);
Array amax(const Array& x, Axes axes);
/// Undoes a broadcast from `shape`.
Array sum_to(const Array& x, const Dims& shape, DType type);

}  // namespace anydnn::ops
