#include "tensor/maths.h"

#include <algorithm>
#include <cmath>

namespace anydnn::ops {
namespace {

int category(DType type) { return is_floating(type) ? 2 : type != DType::Bool; }

/// Arithmetic on bools is done on integers, and any nonzero result is true.
DType computed_in(MapOp op, DType type) {
  if (type != DType::Bool) return compute_type(type);
  const bool takes_bool = op == MapOp::Copy || op == MapOp::Not || op == MapOp::Where ||
                          (op >= MapOp::And && op <= MapOp::Xor) ||
                          (op >= MapOp::Equal && op <= MapOp::LessEqual);
  return takes_bool ? DType::Bool : DType::Int32;
}

/// A real number becomes an integer as an element would: it saturates, and NaN gives 0.
Scalar converted(Scalar number, DType type) {
  if (number.dtype() != DType::Float64 || is_floating(type) || type == DType::Bool) return number;
  const auto real = number.as<double>();
  const int64_t most = type == DType::Int32 ? INT32_MAX : INT64_MAX;
  if (std::isnan(real)) return 0;
  if (real >= static_cast<double>(most)) return most;
  return static_cast<int64_t>(std::max(real, -static_cast<double>(most) - 1));
}

bool fills(const Array& x, const Dims& shape) {
  if (x.is_positions || x.shape() != shape) return false;
  for (int i = 0; i < x.rank(); ++i) {
    if (x.layout.strides[i] == 0 && shape[i] > 1) return false;
  }
  return true;
}

Array floating_map(MapOp op, Terms inputs) {
  const DType type = compute_type(floating_type(common_type(inputs)));
  return map(op, type, type, inputs);
}

}  // namespace

DType promote(DType a, DType b) {
  const DType low = std::min(a, b), high = std::max(a, b);
  if (low == DType::UInt8 && high == DType::Int8) return DType::Int16;
  if (low == DType::Float16 && high == DType::BFloat16) return DType::Float32;
  return high;
}

bool is_wide(const Term& term) {
  return term.array == nullptr && term.number.dtype() == DType::Int64 &&
         term.number.as<int64_t>() != term.number.as<int32_t>();
}

DType common_type(Terms terms) {
  DType tensors = DType::Bool, zero_d = DType::Bool, numbers = DType::Bool;
  for (const Term& term : terms) {
    if (term.array == nullptr) {
      numbers = std::max(numbers, std::min(term.number.dtype(), DType::Float32));
    } else {
      DType& tier = term.array->rank() > 0 ? tensors : zero_d;
      tier = promote(tier, term.array->dtype);
    }
  }
  if (category(zero_d) > category(tensors)) tensors = zero_d;
  return category(numbers) > category(tensors) ? numbers : tensors;
}

Array allocate_for(Terms terms, DType type) {
  const Array* first = nullptr;
  Dims shape;
  for (const Term& term : terms) {
    if (term.array == nullptr) continue;
    if (first == nullptr) {
      first = term.array;
      shape = first->shape();
    } else if (term.array->shape() != shape) {
      shape = broadcast_shapes(shape, term.array->shape());
    }
  }
  require(first != nullptr, "at least one argument must be a tensor");
  for (const Term& term : terms) {
    if (term.array != nullptr && fills(*term.array, shape)) return allocate_like(*term.array, type);
  }
  return allocate_beside(*first, shape, type);
}

void map_into(const Array& out, MapOp op, DType type, Terms inputs) {
  Primitive primitive{.map = op, .type = computed_in(op, type)};
  if (primitive.type == DType::Int32 && std::ranges::any_of(inputs, is_wide)) {
    primitive.type = DType::Int64;
  }
  graph::Argument arguments[3];
  std::optional<Layout> broadcast[3];
  size_t count = 0;
  for (const Term& term : inputs) {
    if (term.array == nullptr) {
      arguments[count] =
          graph::Argument::scalar(converted(term.number, primitive.type), primitive.type);
      arguments[count].origin = term.origin;
    } else if (term.array->shape() == out.shape()) {
      arguments[count] = term.array->argument();
    } else {
      broadcast[count] = broadcast_layout(term.array->layout, out.shape());
      arguments[count] = term.array->argument(*broadcast[count]);
    }
    ++count;
  }
  if (out.empty()) return;
  const graph::Argument output = out.argument();
  emit(primitive, std::span(&output, 1), std::span(arguments, count));
}

Array map(MapOp op, DType type, DType out_type, Terms inputs) {
  Array out = allocate_for(inputs, out_type);
  map_into(out, op, type, inputs);
  return out;
}

Array map(MapOp op, Terms inputs) {
  const DType type = computed_in(op, common_type(inputs));
  return map(op, type, result_type(op, type), inputs);
}

void assign(const Array& target, Term source) {
  map_into(target, MapOp::Copy, target.dtype, {source});
}

Array spread(Term source, const Array& model, DType type) {
  Array out = allocate_like(model, type);
  assign(out, source);
  return out;
}

Array cast(const Array& x, DType type) {
  return x.dtype == type && !x.is_positions ? x : spread(x, x, type);
}

Array arrange(const Array& x, const Layout& layout, DType type) {
  if (x.dtype == type && !x.is_positions && same_strides(x.layout, layout)) {
    return x.with({layout.sizes, layout.strides, x.layout.offset});
  }
  Array out = allocate(layout, type, *x.device);
  assign(out, x);
  return out;
}

Array contiguous(const Array& x) { return arrange(x, Layout::contiguous(x.shape()), x.dtype); }

Array operator-(Term x) { return map(MapOp::Neg, {x}); }
Array operator!(Term x) { return map(MapOp::Not, {x}); }
Array operator+(Term a, Term b) { return map(MapOp::Add, {a, b}); }
Array operator-(Term a, Term b) { return map(MapOp::Sub, {a, b}); }
Array operator*(Term a, Term b) { return map(MapOp::Mul, {a, b}); }
Array operator/(Term a, Term b) { return map(MapOp::Div, {a, b}); }
Array operator&(Term a, Term b) { return map(MapOp::And, {a, b}); }
Array operator|(Term a, Term b) { return map(MapOp::Or, {a, b}); }
Array operator<(Term a, Term b) { return map(MapOp::Less, {a, b}); }
Array operator<=(Term a, Term b) { return map(MapOp::LessEqual, {a, b}); }
Array operator>(Term a, Term b) { return b < a; }
Array operator>=(Term a, Term b) { return b <= a; }
Array equal(Term a, Term b) { return map(MapOp::Equal, {a, b}); }
Array unequal(Term a, Term b) { return map(MapOp::NotEqual, {a, b}); }
Array min(Term a, Term b) { return map(MapOp::Min, {a, b}); }
Array max(Term a, Term b) { return map(MapOp::Max, {a, b}); }
Array pow(Term base, Term exponent) { return map(MapOp::Pow, {base, exponent}); }
Array fmod(Term a, Term b) { return map(MapOp::Fmod, {a, b}); }
Array atan2(Term y, Term x) { return floating_map(MapOp::Atan2, {y, x}); }

Array where(const Array& condition, Term if_true, Term if_false) {
  const DType type = compute_type(common_type({if_true, if_false}));
  return map(MapOp::Where, type, type, {condition, if_true, if_false});
}

Array abs(const Array& x) { return map(MapOp::Abs, {x}); }
Array square(const Array& x) { return x * x; }
Array floor(const Array& x) { return floating_map(MapOp::Floor, {x}); }
Array round(const Array& x) { return floating_map(MapOp::Round, {x}); }
Array sqrt(const Array& x) { return floating_map(MapOp::Sqrt, {x}); }
Array rsqrt(const Array& x) { return floating_map(MapOp::Rsqrt, {x}); }
Array exp(const Array& x) { return floating_map(MapOp::Exp, {x}); }
Array expm1(const Array& x) { return floating_map(MapOp::Expm1, {x}); }
Array log(const Array& x) { return floating_map(MapOp::Log, {x}); }
Array log1p(const Array& x) { return floating_map(MapOp::Log1p, {x}); }
Array sin(const Array& x) { return floating_map(MapOp::Sin, {x}); }
Array cos(const Array& x) { return floating_map(MapOp::Cos, {x}); }
Array tanh(const Array& x) { return floating_map(MapOp::Tanh, {x}); }
Array sigmoid(const Array& x) { return floating_map(MapOp::Sigmoid, {x}); }
Array erf(const Array& x) { return floating_map(MapOp::Erf, {x}); }

Array sign(const Array& x) {
  const Array positive = x > 0, negative = x < 0;
  return map(MapOp::Sub, x.dtype, compute_type(x.dtype), {positive, negative});
}

Dims reduced_shape(Dims shape, Axes axes) {
  for (int i = 0; i < shape.size(); ++i) {
    if (axes & axis(i)) shape[i] = 1;
  }
  return shape;
}

int64_t reduced_count(const Dims& shape, Axes axes) {
  int64_t count = 1;
  for (int i = 0; i < shape.size(); ++i) {
    if (axes & axis(i)) count *= shape[i];
  }
  return count;
}

Array reduce(ReduceOp op, const Array& x, Axes axes, DType out_type) {
  const bool finds = op == ReduceOp::ArgMin || op == ReduceOp::ArgMax;
  const int64_t count = reduced_count(x.shape(), axes);
  require(count > 0 || !(finds || op == ReduceOp::Min || op == ReduceOp::Max),
          "the shape {} is empty along a reduced dimension, so it has no extreme", x.shape());
  Array out = allocate_like(x, reduced_shape(x.shape(), axes), out_type);
  if (out.empty()) return out;
  const DType type = std::max(
      {compute_type(x.dtype), DType::Int32, finds ? DType::Int32 : compute_type(out_type)});
  const Primitive primitive{.kind = PrimitiveKind::Reduce, .reduce = op, .type = type};
  if (count == 0 || (count == 1 && finds)) {
    assign(out, op == ReduceOp::Prod ? 1 : 0);
  } else if (count == 1) {
    assign(out, op == ReduceOp::SquaredDeviation ? x - x : x);
  } else if (finds) {
    Layout within_row = Layout::contiguous(reduced_shape(x.shape(), ~axes));
    within_row = broadcast_layout(within_row, x.shape());
    emit(primitive, {out.argument()},
         {x.argument(), graph::Argument::index(DType::Int64, within_row)});
  } else {
    emit(primitive, {out.argument()}, {x.argument()});
  }
  return out;
}

Array sum(const Array& x, Axes axes) {
  return reduce(ReduceOp::Sum, x, axes, std::max(compute_type(x.dtype), DType::Int32));
}

Array mean(const Array& x, Axes axes) {
  return sum(x, axes) / static_cast<double>(reduced_count(x.shape(), axes));
}

Array amax(const Array& x, Axes axes) {
  return reduce(ReduceOp::Max, x, axes, compute_type(x.dtype));
}

Array sum_to(const Array& x, const Dims& shape, DType type) {
  if (x.shape() == shape) return cast(x, type);
  const int added = x.rank() - shape.size();
  Axes axes = 0;
  for (int i = 0; i < x.rank(); ++i) {
    if (i < added || shape[i - added] != x.size(i)) axes |= axis(i);
  }
  ensure(added >= 0 && reduced_shape(x.shape(), axes).product() == shape.product(),
         "a gradient of shape {} does not fit {}", x.shape(), shape);
  if (reduced_count(x.shape(), axes) == 1) return cast(x, type).reshape(shape);
  return reduce(ReduceOp::Sum, x, axes, type).reshape(shape);
}

}  // namespace anydnn::ops
