// Elementwise functions of two operands, and their forms that write in place.
#include <algorithm>

#include "anydnn/autograd.h"
#include "ops/elementwise/widened.h"
#include "tensor/history.h"

namespace anydnn {
namespace ops {
namespace {

using X = const Array&;

constexpr std::string_view kBinary = "operand a, operand b -> y";

// Each rule gives a result's type from its operands' common type, or refuses that.
using TypeRule = DType (*)(DType);

DType any_type(DType type) { return type; }
DType bool_type(DType) { return DType::Bool; }

DType number_type(DType type) {
  require(type != DType::Bool, "it is not defined for two bool operands");
  return type;
}

DType bits_type(DType type) {
  require(!is_floating(type), "expected bool or integer operands, got {}", type);
  return type;
}

DType integer_type(DType type) { return number_type(bits_type(type)); }

/// A binary operation that is one primitive.
struct Direct {
  std::string_view name;
  MapOp op;
  TypeRule rule;
  Saves saves = {};
  void (*backward)(Backward&) = nullptr;
};

Definition define(const Direct& direct) {
  return {.name = direct.name,
          .signature = kBinary,
          .forward =
              [op = direct.op, rule = direct.rule](Forward& call) {
                const Term a = call.term(0), b = call.term(1);
                const DType type = rule(common_type({a, b}));
                return map(op, type, type, {a, b});
              },
          .saves = direct.saves,
          .backward = direct.backward,
          .is_elementwise = true,
          .open_numbers = in(0) | in(1)};
}

/// Both operands of a backward call, widened.
std::pair<Array, Array> operands(const Backward& call) {
  return {widened(call.term(0), call.output()), widened(call.term(1), call.output())};
}

Definition define_formula(std::string_view name, Array (*value)(X, X), TypeRule rule, Saves saves,
                          void (*backward)(Backward&)) {
  return {.name = name,
          .signature = kBinary,
          .forward =
              [=](Forward& call) {
                const Term a = call.term(0), b = call.term(1);
                Array result = allocate_for({a, b}, rule(common_type({a, b})));
                Array model = result;
                if (!is_floating(model.dtype) && (is_wide(a) || is_wide(b)))
                  model.dtype = DType::Int64;
                assign(result, value(widened(a, model), widened(b, model)));
                return result;
              },
          .saves = saves,
          .backward = backward,
          .is_elementwise = true};
}

Definition define_comparison(std::string_view name, MapOp op, bool swapped) {
  const auto forward = [=](Forward& call) {
    Term terms[] = {call.term(swapped), call.term(!swapped)};
    DType type = common_type({terms[0], terms[1]});
    Array result = allocate_for({terms[0], terms[1]}, DType::Bool), rounded[2];
    for (int i = 0; i < 2; ++i) {
      Term& term = terms[i];
      if (is_floating(type) && size_of(type) == 2 && (!term.array || term.array->dtype != type)) {
        rounded[i] = spread(term, result, type);  // a float16 0.1 equals the number 0.1
        term = rounded[i];
      } else if (!is_floating(type) && term.array && term.array->dtype == DType::Int64) {
        type = DType::Int64;
      }
    }
    map_into(result, op, type, {terms[0], terms[1]});
    return result;
  };
  return {.name = name, .signature = kBinary, .forward = forward, .is_elementwise = true};
}

/// Where a truncated quotient is one above the floor.
Array rounds_up(X modulus, X b) { return unequal(modulus, 0) & unequal(modulus < 0, b < 0); }

Array floor_quotient(X a, X b) {
  const Array modulus = fmod(a, b);
  if (!is_floating(a.dtype)) return a / b - rounds_up(modulus, b);
  // a / b may round up to a whole number, but a - modulus is a multiple of b.
  const Array whole = round((a - modulus) / b) - rounds_up(modulus, b), quotient = a / b;
  return where(equal(b, 0), quotient, where(equal(whole, 0), quotient * 0, whole));
}

Array floor_remainder(X a, X b) {
  const Array modulus = fmod(a, b);
  return where(rounds_up(modulus, b), modulus + b, modulus);
}

/// Small fixed exponents are exact and cheap as products.
Array power(Term base, Term exponent, DType type) {
  if (base.array && !exponent.array && is_floating(type)) {
    Array x = cast(*base.array, compute_type(type));
    const auto number = exponent.number.as<double>();
    if (number == 1) return x;
    if (number == 2) return x * x;
    if (number == 3) return x * x * x;
    if (number == -1) return 1 / x;
    if (number == 0.5) return sqrt(x);
    if (number == -0.5) return rsqrt(x);
  }
  return map(MapOp::Pow, type, compute_type(type), {base, exponent});
}

void pow_backward(Backward& call) {
  const Array& g = call.gradient();
  if (const Term exponent = call.term(1); exponent.array == nullptr) {
    const auto number = exponent.number.as<double>();
    return call.give(
        0, number == 0 ? zeros_like(g) : g * power(call.array(0), number - 1, g.dtype) * number);
  }
  const auto [a, b] = operands(call);
  if (call.needs(0)) call.give(0, where(equal(b, 0), 0, g * b * pow(a, b - 1)));
  if (call.needs(1)) call.give(1, where(equal(a, 0) & (b >= 0), 0, g * pow(a, b) * log(a)));
}

/// A tie gives each side half.
template <bool Greatest>
void extreme_backward(Backward& call) {
  const Term a = call.term(0), b = call.term(1);
  const Array share = where(equal(a, b), call.gradient() * 0.5, call.gradient());
  if (call.needs(0)) call.give(0, where(Greatest ? a < b : a > b, 0, share));
  if (call.needs(1)) call.give(1, where(Greatest ? a > b : a < b, 0, share));
}

constexpr Saves kBoth = always(in(0) | in(1));

constexpr Direct kAddition = {"add", MapOp::Add, any_type, {}, [](Backward& call) {
                                call.give(0, call.gradient());
                                call.give(1, call.gradient());
                              }};
constexpr Direct kSubtraction = {"sub", MapOp::Sub, number_type, {}, [](Backward& call) {
                                   call.give(0, call.gradient());
                                   if (call.needs(1)) call.give(1, -call.gradient());
                                 }};
constexpr Direct kMultiplication = {
    "mul", MapOp::Mul, any_type, {in(1), in(0)}, [](Backward& call) {
      const Array& g = call.gradient();
      if (call.needs(0)) call.give(0, g * call.term(1));
      if (call.needs(1)) call.give(1, g * call.term(0));
    }};
constexpr Direct kDivision = {
    "div", MapOp::Div, floating_type, {in(1), in(0) | in(1)}, [](Backward& call) {
      const Array& g = call.gradient();
      const Term b = call.term(1);
      if (call.needs(0)) call.give(0, g / b);
      if (call.needs(1)) call.give(1, -g * (call.term(0) / b / b));
    }};

const Operation kAdd(define(kAddition));
const Operation kSub(define(kSubtraction));
const Operation kMul(define(kMultiplication));
const Operation kDiv(define(kDivision));

const Operation kFloorDivide(define_formula("floor_divide", floor_quotient, number_type, {},
                                            [](Backward& call) {
                                              for (int i = 0; i < 2; ++i) {
                                                if (!call.needs(i)) continue;
                                                call.give(i, zeros_like(call.array(i)));
                                              }
                                            }));
const Operation kRemainder(define_formula("remainder", floor_remainder, number_type,
                                          {0, in(0) | in(1)}, [](Backward& call) {
                                            call.give(0, call.gradient());
                                            if (!call.needs(1)) return;
                                            const auto [a, b] = operands(call);
                                            call.give(1, -call.gradient() * floor_quotient(a, b));
                                          }));
const Operation kFmod(define(Direct{
    "fmod", MapOp::Fmod, number_type, {0, in(0) | in(1)}, [](Backward& call) {
      call.give(0, call.gradient());
      if (!call.needs(1)) return;
      const auto [a, b] = operands(call);
      call.give(1, -call.gradient() * round((a - fmod(a, b)) / b));
    }}));

const Operation kPow({
    .name = "pow",
    .signature = "operand base, operand exponent -> y",
    .forward =
        [](Forward& call) {
          const Term base = call.term(0), exponent = call.term(1);
          const DType type = common_type({base, exponent});
          require(is_floating(type) || exponent.array || exponent.number.as<int64_t>() >= 0,
                  "integers cannot be raised to the negative power {}",
                  exponent.number.as<double>());
          return cast(power(base, exponent, type), type);
        },
    .saves = kBoth,
    .backward = pow_backward,
    .is_elementwise = true,
});

const Operation kAtan2(define(Direct{"atan2", MapOp::Atan2, floating_type, kBoth,
                                     [](Backward& call) {
                                       const auto [y, x] = operands(call);
                                       const Array scale = call.gradient() / (y * y + x * x);
                                       if (call.needs(0)) call.give(0, scale * x);
                                       if (call.needs(1)) call.give(1, -scale * y);
                                     }}));
const Operation kMinimum(define(Direct{"minimum", MapOp::Min, any_type, kBoth,
                                       extreme_backward<false>}));
const Operation kMaximum(define(Direct{"maximum", MapOp::Max, any_type, kBoth,
                                       extreme_backward<true>}));

const Operation kEq(define_comparison("eq", MapOp::Equal, false));
const Operation kNe(define_comparison("ne", MapOp::NotEqual, false));
const Operation kLt(define_comparison("lt", MapOp::Less, false));
const Operation kLe(define_comparison("le", MapOp::LessEqual, false));
const Operation kGt(define_comparison("gt", MapOp::Less, true));
const Operation kGe(define_comparison("ge", MapOp::LessEqual, true));

const Operation kLogicalAnd(define(Direct{"logical_and", MapOp::And, bool_type}));
const Operation kLogicalOr(define(Direct{"logical_or", MapOp::Or, bool_type}));
const Operation kLogicalXor(define(Direct{"logical_xor", MapOp::Xor, bool_type}));
const Operation kBitwiseAnd(define(Direct{"bitwise_and", MapOp::And, bits_type}));
const Operation kBitwiseOr(define(Direct{"bitwise_or", MapOp::Or, bits_type}));
const Operation kBitwiseXor(define(Direct{"bitwise_xor", MapOp::Xor, bits_type}));
const Operation kShiftLeft(define(Direct{"shift_left", MapOp::ShiftLeft, integer_type}));
const Operation kShiftRight(define(Direct{"shift_right", MapOp::ShiftRight, integer_type}));

bool tracked(const Tensor& x) { return x.defined() && grad_enabled() && x.requires_grad(); }

void overwrite(const Tensor& target, const Tensor& source) {
  const Array& destination = *target.impl();
  check_writable(target, tracked(source));
  broadcast_layout(source.impl()->layout, target.shape());
  const bool has_unsupported_type = !target.device().supports(source.dtype());
  const Tensor local =
      (has_unsupported_type ? source.to(target.dtype()) : source).to(target.device());
  assign(destination, *local.impl());
  note_write(target, local);
}

/// The in-place form of `operation`, which `direct` defines.
Definition define_update(std::string_view name, const Direct& direct, const Operation& operation) {
  const auto compose = [&](const Arguments& call) -> std::vector<Tensor> {
    const Array& array = call.array(0);
    const Term other = call.term(1);
    const DType type = direct.rule(common_type({array, other}));
    require(is_floating(array.dtype) ||
                (!is_floating(type) && (array.dtype != DType::Bool || type == DType::Bool)),
            "a result of type {} cannot be written to a tensor of type {}", type, array.dtype);
    if (other.array && other.array->device != array.device) {
      fail(ErrorKind::InvalidArgument, "the tensors are on different devices, {} and {}",
           array.device->info().id, other.array->device->info().id);
    }
    const Tensor& target = call.tensor(0);
    const Tensor operand = other.array ? call.tensor(1) : Tensor();
    check_writable(target, tracked(operand));
    if (!tracked(target) && !tracked(operand)) {
      map_into(array, direct.op, type, {array, other});
      return {};
    }
    // What the gradient reads must outlive the write.
    const bool reads_target = direct.saves[1] != 0 && tracked(operand);
    const bool reads_alias =
        direct.saves[0] != 0 && other.array && other.array->storage == array.storage;
    const Tensor a = reads_target ? anydnn::clone(target) : target;
    overwrite(target, other.array ? operation(a, reads_alias ? anydnn::clone(operand) : operand)
                                  : operation(a, other.number));
    return {};
  };
  return {.name = name,
          .signature = "tensor target, operand other ->",
          .differentiable_outputs = 0,
          .open_numbers = in(1),
          .compose = compose};
}

const Operation kAddTo(define_update("add_", kAddition, kAdd));
const Operation kSubFrom(define_update("sub_", kSubtraction, kSub));
const Operation kMulBy(define_update("mul_", kMultiplication, kMul));
const Operation kDivBy(define_update("div_", kDivision, kDiv));

const Operation kCopyTo({
    .name = "copy_",
    .signature = "tensor target, tensor source ->",
    .differentiable_outputs = 0,
    .compose = [](const Arguments& call) -> std::vector<Tensor> {
      overwrite(call.tensor(0), call.tensor(1));
      return {};
    },
});

const Operation kFill({
    .name = "fill_",
    .signature = "tensor target, number value ->",
    .differentiable_outputs = 0,
    .compose = [](const Arguments& call) -> std::vector<Tensor> {
      check_writable(call.tensor(0), false);
      assign(call.array(0), call.number(1));
      note_write(call.tensor(0), call.number(1));
      return {};
    },
});

}  // namespace
}  // namespace ops

Tensor add(TensorOrScalar a, TensorOrScalar b) { return ops::kAdd(a, b); }
Tensor sub(TensorOrScalar a, TensorOrScalar b) { return ops::kSub(a, b); }
Tensor mul(TensorOrScalar a, TensorOrScalar b) { return ops::kMul(a, b); }
Tensor div(TensorOrScalar a, TensorOrScalar b) { return ops::kDiv(a, b); }
Tensor floor_divide(TensorOrScalar a, TensorOrScalar b) { return ops::kFloorDivide(a, b); }
Tensor remainder(TensorOrScalar a, TensorOrScalar b) { return ops::kRemainder(a, b); }
Tensor fmod(TensorOrScalar a, TensorOrScalar b) { return ops::kFmod(a, b); }
Tensor pow(TensorOrScalar base, TensorOrScalar exponent) { return ops::kPow(base, exponent); }
Tensor atan2(TensorOrScalar y, TensorOrScalar x) { return ops::kAtan2(y, x); }
Tensor minimum(TensorOrScalar a, TensorOrScalar b) { return ops::kMinimum(a, b); }
Tensor maximum(TensorOrScalar a, TensorOrScalar b) { return ops::kMaximum(a, b); }
Tensor eq(TensorOrScalar a, TensorOrScalar b) { return ops::kEq(a, b); }
Tensor ne(TensorOrScalar a, TensorOrScalar b) { return ops::kNe(a, b); }
Tensor lt(TensorOrScalar a, TensorOrScalar b) { return ops::kLt(a, b); }
Tensor le(TensorOrScalar a, TensorOrScalar b) { return ops::kLe(a, b); }
Tensor gt(TensorOrScalar a, TensorOrScalar b) { return ops::kGt(a, b); }
Tensor ge(TensorOrScalar a, TensorOrScalar b) { return ops::kGe(a, b); }
Tensor logical_and(TensorOrScalar a, TensorOrScalar b) { return ops::kLogicalAnd(a, b); }
Tensor logical_or(TensorOrScalar a, TensorOrScalar b) { return ops::kLogicalOr(a, b); }
Tensor logical_xor(TensorOrScalar a, TensorOrScalar b) { return ops::kLogicalXor(a, b); }
Tensor bitwise_and(TensorOrScalar a, TensorOrScalar b) { return ops::kBitwiseAnd(a, b); }
Tensor bitwise_or(TensorOrScalar a, TensorOrScalar b) { return ops::kBitwiseOr(a, b); }
Tensor bitwise_xor(TensorOrScalar a, TensorOrScalar b) { return ops::kBitwiseXor(a, b); }
Tensor shift_left(TensorOrScalar a, TensorOrScalar bits) { return ops::kShiftLeft(a, bits); }
Tensor shift_right(TensorOrScalar a, TensorOrScalar bits) { return ops::kShiftRight(a, bits); }

void copy_(const Tensor& target, const Tensor& source) { ops::kCopyTo(target, source); }
void fill_(const Tensor& target, Scalar value) { ops::kFill(target, value); }
void add_(const Tensor& target, TensorOrScalar other) { ops::kAddTo(target, other); }
void sub_(const Tensor& target, TensorOrScalar other) { ops::kSubFrom(target, other); }
void mul_(const Tensor& target, TensorOrScalar other) { ops::kMulBy(target, other); }
void div_(const Tensor& target, TensorOrScalar other) { ops::kDivBy(target, other); }

}  // namespace anydnn
