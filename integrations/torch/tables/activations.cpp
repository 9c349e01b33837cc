// Activations and their gradients.
#include "table.h"

namespace anydnn_torch {
namespace {

constexpr Strides kEach = Strides::Elementwise;

/// For a backward overload that takes the gradient, and then the forward's own arguments.
template <OpName Name, int Options = 0>
Results from_input(Call& call) {
  const Value values[] = {call[1], Options > 0 ? call[2] : Value(),
                          Options > 1 ? call[3] : Value()};
  const Argument arguments[] = {values[0], values[1], values[2]};
  const Array gradient = call.array(0);
  const bool needed = true;
  return op<Name>.backward(std::span(arguments, 1 + Options), {&needed, 1}, {}, {&gradient, 1})[0];
}

/// For one that takes the gradient and the forward's result.
template <OpName Name>
Results from_output(Call& call) {
  const Array y = call.array(1);
  return op<Name>.gradient(call.array(0), {y}, {y});
}

const Op& gelu(Call& call) {
  const std::string_view form = call.text("approximate");
  require(form == "none" || form == "tanh", "approximate argument must be either none or tanh.");
  return form == "tanh" ? op<"gelu_tanh"> : op<"gelu">;
}

Results elu(Call& call) {
  const Array x = call.array("self"), wide = widened(x);
  const Array below = op<"elu">(op<"mul">(wide, call.real("input_scale")), call["alpha"]);
  return cast(op<"mul">(op<"where">(op<"gt">(x, 0), wide, below), call.real("scale")), x.dtype());
}

Results elu_backward(Call& call) {
  const Array g = call.array("grad_output"), kept = widened(call.array("self_or_result"));
  const double scale = call.real("scale"), input_scale = call.real("input_scale");
  const double floor = call.real("alpha") * scale;
  const Array below = call.flag("is_result")
                          ? op<"add">(kept, floor)
                          : op<"mul">(op<"exp">(op<"mul">(kept, input_scale)), floor);
  const Array slope = op<"where">(op<"le">(kept, 0), op<"mul">(below, input_scale), scale);
  return cast(op<"mul">(g, slope), g.dtype());
}

/// `if_low` where self is at most the threshold.
Array threshold(Call& call, const Value& if_low, const Array& otherwise) {
  const Array low = op<"le">(call["self"], call["threshold"]);
  return cast(op<"where">(low, if_low, otherwise), otherwise.dtype());
}

Results prelu(Call& call) {
  const Array x = call.array("self");
  return op<"where">(op<"gt">(x, 0), x, op<"mul">(x, call["weight"]));
}

Results prelu_backward(Call& call) {
  const Array g = call.array("grad_output"), x = call.array("self"), positive = op<"gt">(x, 0);
  return {op<"where">(positive, g, op<"mul">(g, call["weight"])),
          op<"where">(positive, 0, op<"mul">(x, g))};
}

template <OpName Name>
Results softmax(Call& call) {
  const Array x = call.array("self");
  return op<Name>(call.flag("half_to_float") ? widened(x) : x, call["dim"]);
}

template <OpName Name>
Results softmax_backward(Call& call) {
  const Array y = call.array("output");
  return call.cast_to("input_dtype", op<Name>.gradient(call.array(0), {y, call["dim"]}, {y}));
}

const Table kActivations = {
    {"relu", "relu", kEach},
    {"threshold", [](Call& call) { return threshold(call, call["value"], call.array(0)); }, kEach},
    {"threshold_backward", [](Call& call) { return threshold(call, 0, call.array(0)); }, kEach},
    {"hardtanh", "hardtanh", kEach},
    {"hardtanh_backward", from_input<"hardtanh", 2>, kEach},
    {"leaky_relu", "leaky_relu", kEach},
    {"leaky_relu_backward",
     [](Call& call) {
       require(!call.flag("self_is_result") || call.real("negative_slope") >= 0,
               "In-place leakyReLu backward calculation is triggered with a negative slope");
       return from_input<"leaky_relu", 1>(call);
     },
     kEach},
    {"_prelu_kernel", prelu, kEach},
    {"_prelu_kernel_backward", prelu_backward, kEach},
    {"elu", elu, kEach},
    {"elu_backward", elu_backward, kEach},
    {"gelu", [](Call& call) { return gelu(call)(call[0]); }, kEach},
    {"gelu_backward", [](Call& call) { return gelu(call).gradient(call.array(0), {call[1]}); },
     kEach},
    {"silu", "silu", kEach},
    {"silu_backward", from_input<"silu">, kEach},
    {"mish", "mish", kEach},
    {"mish_backward", from_input<"mish">, kEach},
    {"softplus", "softplus", kEach},
    {"softplus_backward", from_input<"softplus", 2>, kEach},
    {"log_sigmoid_forward",
     [](Call& call) -> Results {
       const Array x = call.array(0);
       return {op<"log_sigmoid">(x), stand_in(Dims{0}, x)};
     }},
    {"log_sigmoid_backward", from_input<"log_sigmoid">, kEach},
    {"hardsigmoid", "hardsigmoid", kEach},
    {"hardsigmoid_backward", from_input<"hardsigmoid">, kEach},
    {"hardswish", "hardswish", kEach},
    {"hardswish_backward", from_input<"hardswish">, kEach},
    {"sigmoid_backward", from_output<"sigmoid">, kEach},
    {"tanh_backward", from_output<"tanh">, kEach},
    {"_softmax", softmax<"softmax">},
    {"_softmax_backward_data", softmax_backward<"softmax">},
    {"_log_softmax", softmax<"log_softmax">},
    {"_log_softmax_backward_data", softmax_backward<"log_softmax">},
};

}  // namespace
}  // namespace anydnn_torch
