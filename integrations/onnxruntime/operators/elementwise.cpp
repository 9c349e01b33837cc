// Arithmetic, comparisons, activations and conversions.
#include <cfloat>

#include "operators/operator.h"

namespace anydnn_ort {
namespace {

/// A constant of one element goes to the kernel as a number, which saves it a buffer.
Argument operand(const Tensor& x, const Tensor& other) {
  const bool is_number = x.is_constant() && x.numel() == 1 && x.rank() <= other.rank() &&
                         !other.is_constant() && x.dtype() == other.dtype();
  return is_number ? number(x) : Argument(x);
}

Tensor binary(const char* operation, const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) {  // the float16 option has narrowed one of them
    return binary(operation, cast(a, ANYDNN_FLOAT32), cast(b, ANYDNN_FLOAT32));
  }
  return run(operation, {operand(a, b), operand(b, a)});
}

Tensor combined(const char* operation, const Call& call) {
  Tensor result = call[0];
  for (size_t i = 1; i < call.inputs.size(); ++i) result = binary(operation, result, call[i]);
  return result;
}

#define COMBINED(operation) [](Call& call) { return combined(operation, call); }

Tensor divide(Call& call) {
  if (is_floating(call[0].dtype())) return combined("div", call);
  return run("floor_divide", {call[0] - combined("fmod", call), call[1]});  // towards zero
}

Tensor power(Call& call) {
  const Tensor &base = call[0], &exponent = call[1];
  if (is_floating(base.dtype()) || !is_floating(exponent.dtype())) {
    const anydnn_dtype type = exponent.dtype() == ANYDNN_FLOAT64 ? ANYDNN_FLOAT64 : base.dtype();
    return binary("pow", cast(base, type), cast(exponent, type));
  }
  return binary("pow", cast(base, ANYDNN_FLOAT64), cast(exponent, ANYDNN_FLOAT64));
}

const char* power_refusal(const Node& node, anydnn_device* device) {
  const bool is_mixed = !is_floating(node.inputs[0].dtype) && is_floating(node.inputs[1].dtype);
  return is_mixed && !supports(device, ANYDNN_FLOAT64) ? "the device has no float64" : nullptr;
}

Tensor clip(Call& call) {
  Tensor x = call[0];
  if (call.node.version < 11) {
    const Tensor wide = x.dtype() == ANYDNN_FLOAT64 ? x : cast(x, ANYDNN_FLOAT32);
    return run("clamp", {wide, call.node.real("min", -FLT_MAX), call.node.real("max", FLT_MAX)});
  }
  for (const int i : {1, 2}) {
    if (!call[i]) continue;
    x = binary(i == 1 ? "maximum" : "minimum", x, reshape(cast(call[i], x.dtype()), {}));
  }
  return x;
}

Tensor is_inf(Call& call) {
  const auto is = [&](double value, const char* attribute) {
    return run("logical_and", {run("eq", {call[0], value}), call.node.flag(attribute, true)});
  };
  return run("logical_or", {is(kInfinity, "detect_positive"), is(-kInfinity, "detect_negative")});
}

Tensor shrink(Call& call) {
  const Tensor& x = call[0];
  const double bias = call.node.real("bias", 0), bound = call.node.real("lambd", 0.5);
  return where(run("lt", {x, -bound}), x + bias, where(run("gt", {x, bound}), x - bias, 0));
}

Tensor dropout(Call& call) {
  if (call.node.has_output(1)) {
    call.more_outputs = {run("expand", {full({}, true, ANYDNN_BOOL), call[0].shape()})};
  }
  return call[0];
}

const char* dropout_refusal(const Node& node, anydnn_device*) {
  const bool may_train = node.has_input(2) && node.inputs[2].values != std::vector<float>{0};
  return may_train ? "training is not implemented" : nullptr;
}

double alpha(const Call& call, double otherwise) { return call.node.real("alpha", otherwise); }
Tensor same(Call& call) { return call[0]; }

const Family kArithmetic = {
    {"Abs", 6, ANYDNN_UNARY("abs")},
    {"Acos", 7, ANYDNN_UNARY("acos")},
    {"Acosh", 9, ANYDNN_UNARY("acosh")},
    {"Add", 7, COMBINED("add"), kKeepsHalf},
    {"Asin", 7, ANYDNN_UNARY("asin")},
    {"Asinh", 9, ANYDNN_UNARY("asinh")},
    {"Atan", 7, ANYDNN_UNARY("atan")},
    {"Atanh", 9, ANYDNN_UNARY("atanh")},
    {"Ceil", 6, ANYDNN_UNARY("ceil")},
    {"Clip", 6, clip, kKeepsHalf},
    {"Cos", 7, ANYDNN_UNARY("cos")},
    {"Cosh", 9, ANYDNN_UNARY("cosh")},
    {"Div", 7, divide},
    {"Erf", 9, ANYDNN_UNARY("erf"), kFloatsOnly},
    {"Exp", 6, ANYDNN_UNARY("exp")},
    {"Floor", 6, ANYDNN_UNARY("floor")},
    {"Log", 6, ANYDNN_UNARY("log")},
    {"Max", 6, COMBINED("maximum"), kKeepsHalf},
    {"Mean", 6, [](Call& call) { return combined("add", call) / std::ssize(call.inputs); }},
    {"Min", 6, COMBINED("minimum"), kKeepsHalf},
    {"Mod", 10,
     [](Call& call) { return combined(call.node.flag("fmod") ? "fmod" : "remainder", call); }},
    {"Mul", 7, COMBINED("mul"), kKeepsHalf},
    {"Neg", 6, ANYDNN_UNARY("neg")},
    {"Pow", 7, power, 0, power_refusal},
    {"Reciprocal", 6, ANYDNN_UNARY("reciprocal")},
    {"Round", 11, ANYDNN_UNARY("round")},
    {"Sign", 9, ANYDNN_UNARY("sign")},
    {"Sin", 7, ANYDNN_UNARY("sin")},
    {"Sinh", 9, ANYDNN_UNARY("sinh")},
    {"Sqrt", 6, ANYDNN_UNARY("sqrt")},
    {"Sub", 7, COMBINED("sub")},
    {"Sum", 6, COMBINED("add")},
    {"Tan", 7, ANYDNN_UNARY("tan")},
};

const Family kLogic = {
    {"And", 7, COMBINED("logical_and")},
    {"BitShift", 11,
     [](Call& call) {
       return combined(call.node.text("direction") == "LEFT" ? "shift_left" : "shift_right", call);
     }},
    {"BitwiseAnd", 18, COMBINED("bitwise_and")},
    {"BitwiseNot", 18, ANYDNN_UNARY("bitwise_not")},
    {"BitwiseOr", 18, COMBINED("bitwise_or")},
    {"BitwiseXor", 18, COMBINED("bitwise_xor")},
    {"Equal", 7, COMBINED("eq")},
    {"Greater", 7, COMBINED("gt")},
    {"GreaterOrEqual", 12, COMBINED("ge")},
    {"IsInf", 10, is_inf},
    {"IsNaN", 9, ANYDNN_UNARY("isnan")},
    {"Less", 7, COMBINED("lt")},
    {"LessOrEqual", 12, COMBINED("le")},
    {"Not", 1, ANYDNN_UNARY("logical_not")},
    {"Or", 7, COMBINED("logical_or")},
    {"Where", 9, [](Call& call) { return where(call[0], call[1], call[2]); }},
    {"Xor", 7, COMBINED("logical_xor")},
};

const Family kActivations = {
    {"Celu", 12,
     [](Call& call) {
       const Tensor below = run("expm1", {call[0] / alpha(call, 1)}) * alpha(call, 1);
       return where(run("gt", {call[0], 0}), call[0], below);
     }},
    {"Elu", 6, [](Call& call) { return run("elu", {call[0], alpha(call, 1)}); }},
    {"Gelu", 20,
     [](Call& call) {
       return run(call.node.text("approximate") == "tanh" ? "gelu_tanh" : "gelu", {call[0]});
     },
     kKeepsHalf},
    {"HardSigmoid", 6,
     [](Call& call) {
       return run("clamp", {call[0] * alpha(call, 0.2) + call.node.real("beta", 0.5), 0, 1});
     }},
    {"HardSwish", 14, ANYDNN_UNARY("hardswish"), kKeepsHalf},
    {"LeakyRelu", 6, [](Call& call) { return run("leaky_relu", {call[0], alpha(call, 0.01)}); },
     kKeepsHalf},
    {"Mish", 18, ANYDNN_UNARY("mish"), kKeepsHalf},
    {"PRelu", 7,
     [](Call& call) { return where(run("lt", {call[0], 0}), call[0] * call[1], call[0]); }},
    {"Relu", 6, ANYDNN_UNARY("relu"), kKeepsHalf},
    {"Selu", 6,
     [](Call& call) {
       return run("elu", {call[0], alpha(call, 1.67326319)}) * call.node.real("gamma", 1.05070102);
     }},
    {"Shrink", 9, shrink, kFloatsOnly},
    {"Sigmoid", 6, ANYDNN_UNARY("sigmoid"), kKeepsHalf},
    {"Softplus", 1, [](Call& call) { return run("logaddexp", {call[0], 0}); }},
    {"Softsign", 1, [](Call& call) { return call[0] / (run("abs", {call[0]}) + 1); }},
    {"Swish", 24, [](Call& call) { return call[0] * run("sigmoid", {call[0] * alpha(call, 1)}); }},
    {"Tanh", 6, ANYDNN_UNARY("tanh"), kKeepsHalf},
    {"ThresholdedRelu", 10,
     [](Call& call) { return where(run("gt", {call[0], alpha(call, 1)}), call[0], 0); }},
};

const Family kConversions = {
    {"Cast", 6, same},  // as every output is cast to its declared type
    {"CastLike", 15, same},
    {"Dropout", 7, dropout, kKeepsHalf, dropout_refusal},
    {"Identity", 1, same, kKeepsHalf},
};

}  // namespace
}  // namespace anydnn_ort
