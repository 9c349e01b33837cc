// Elementwise functions of three operands.
#include <algorithm>

#include "ops/elementwise/widened.h"

namespace anydnn {
namespace ops {
namespace {

using X = const Array&;

const Operation kWhere({
    .name = "where",
    .signature = "tensor condition, operand if_true, operand if_false -> y",
    .forward =
        [](Forward& call) {
          const Array& condition = call.array(0);
          require(condition.dtype == DType::Bool, "the condition must be bool, got {}",
                  condition.dtype);
          const DType type = common_type({call.term(1), call.term(2)});
          return map(MapOp::Where, type, type, {condition, call.term(1), call.term(2)});
        },
    .saves = always(in(0)),
    .backward =
        [](Backward& call) {
          if (call.needs(1)) call.give(1, where(call.array(0), call.gradient(), 0));
          if (call.needs(2)) call.give(2, where(call.array(0), 0, call.gradient()));
        },
    .is_elementwise = true,
});

const Operation kClamp({
    .name = "clamp",
    .signature = "tensor x, operand low, operand high -> y",
    .forward =
        [](Forward& call) {
          const Term low = call.term(1), high = call.term(2);
          const DType type = common_type({call.array(0), low, high});
          const Array raised = map(MapOp::Max, type, compute_type(type), {call.array(0), low});
          return map(MapOp::Min, type, type, {raised, high});
        },
    .saves = always(in(0) | in(1) | in(2)),
    .backward =
        [](Backward& call) {
          const Array &g = call.gradient(), &x = call.array(0);
          const Term low = call.term(1), high = call.term(2);
          if (call.needs(0)) call.give(0, where((x >= low) & (x <= high), g, 0));
          if (call.needs(1)) call.give(1, where((x < low) & (low < high), g, 0));
          if (call.needs(2)) call.give(2, where((x > high) | (high < low), g, 0));
        },
    .is_elementwise = true,
});

const Operation kLerp({
    .name = "lerp",
    .signature = "tensor start, tensor end, operand weight -> y",
    .forward =
        [](Forward& call) {
          const Array &start = call.array(0), &end = call.array(1);
          Array result = allocate_for({start, end, call.term(2)},
                                      floating_type(common_type({start, end, call.term(2)})));
          // Working from the nearer end makes both ends exact.
          const Array weight = widened(call.term(2), result), span = widened(end, result) - start;
          assign(result,
                 where(abs(weight) < 0.5, start + weight * span, end - span * (1 - weight)));
          return result;
        },
    .saves = {in(2), in(2), in(0) | in(1)},
    .backward =
        [](Backward& call) {
          const Array& g = call.gradient();
          if (call.needs(0)) call.give(0, g * (1 - widened(call.term(2), g)));
          if (call.needs(1)) call.give(1, g * call.term(2));
          if (call.needs(2)) call.give(2, g * (call.array(1) - call.array(0)));
        },
    .is_elementwise = true,
});

/// A number's own kind does not matter as a factor, but a fraction cannot scale integers.
Scalar factor_for(const Arguments& call, int i, DType type) {
  require(is_floating(type) || call.number(i).dtype() != DType::Float64,
          "a result in {} needs an integer factor, got {}", type, call.real(i));
  return call.number(i);
}

/// a + term * factor, rounded once, into `result`.
Array add_scaled(Array result, Term a, X term, Scalar factor) {
  const DType type = compute_type(result.dtype);
  map_into(result, MapOp::Add, type, {a, map(MapOp::Mul, type, type, {term, factor})});
  return result;
}

const Operation kAddScaled({
    .name = "add_scaled",
    .signature = "operand a, operand b, number factor -> y",
    .forward =
        [](Forward& call) {
          const Term a = call.term(0), b = call.term(1);
          const Array result = allocate_for({a, b}, common_type({a, b}));
          return add_scaled(result, a, widened(b, result), factor_for(call, 2, result.dtype));
        },
    .backward =
        [](Backward& call) {
          call.give(0, call.gradient());
          if (call.needs(1)) call.give(1, call.gradient() * call.number(2));
        },
    .is_elementwise = true,
});

const Operation kAxpby({
    .name = "axpby",
    .signature = "tensor x, operand a, tensor y, operand b -> z",
    .forward =
        [](Forward& call) {
          check_floating(call.array(0));
          check_same_type(call.array(0), call.array(2));
          return call.array(0) * call.term(1) + call.array(2) * call.term(3);
        },
    .differentiable_outputs = 0,
    .is_elementwise = true,
    .open_numbers = in(1) | in(3),
});

/// x + (a * b or a / b) * factor.
template <MapOp Op>
Definition define_accumulation(std::string_view name) {
  const auto forward = [](Forward& call) {
    const Array &x = call.array(0), &a = call.array(1), &b = call.array(2);
    const DType type = common_type({x, a, b});
    require(Op == MapOp::Mul || is_floating(a.dtype) || is_floating(b.dtype),
            "integers cannot be divided here; use floor_divide");
    return add_scaled(allocate_for({x, a, b}, type), x, map(Op, type, compute_type(type), {a, b}),
                      factor_for(call, 3, type));
  };
  const auto backward = [](Backward& call) {
    const Array &a = call.array(1), &b = call.array(2);
    const auto g = [&] { return call.gradient() * call.number(3); };
    call.give(0, call.gradient());
    if (call.needs(1)) call.give(1, Op == MapOp::Mul ? g() * b : g() / b);
    if (call.needs(2)) call.give(2, Op == MapOp::Mul ? g() * a : -g() * a / b / b);
  };
  return {.name = name,
          .signature = "tensor x, tensor a, tensor b, number factor -> y",
          .forward = forward,
          .saves = {0, in(2), in(1) | in(2)},
          .backward = backward,
          .is_elementwise = true};
}

const Operation kAddcmul(define_accumulation<MapOp::Mul>("addcmul"));
const Operation kAddcdiv(define_accumulation<MapOp::Div>("addcdiv"));

}  // namespace
}  // namespace ops

Tensor where(const Tensor& condition, TensorOrScalar if_true, TensorOrScalar if_false) {
  return ops::kWhere(condition, if_true, if_false);
}
Tensor clamp(const Tensor& x, TensorOrScalar low, TensorOrScalar high) {
  return ops::kClamp(x, low, high);
}
Tensor lerp(const Tensor& start, const Tensor& end, TensorOrScalar weight) {
  return ops::kLerp(start, end, weight);
}

}  // namespace anydnn
