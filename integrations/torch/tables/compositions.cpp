// Operations that are a few of the library's in a row. Rarer ones are left to PyTorch's
// decompositions, in anydnn/torch/_decompositions.py.
#include <cfloat>
#include <cmath>
#include <numbers>

#include "table.h"

namespace anydnn_torch {
namespace {

using enum Strides;

Array as_floating(const Array& x) { return is_floating(x.dtype()) ? x : cast(x, ANYDNN_FLOAT32); }

double largest(anydnn_dtype type) {
  if (type == ANYDNN_FLOAT16) return 65504;
  if (type == ANYDNN_BFLOAT16) return 0x1.fep127;
  return type == ANYDNN_FLOAT32 ? FLT_MAX : DBL_MAX;
}

Results nan_to_num(Call& call) {
  const Array x = call.array("self");
  if (!is_floating(x.dtype())) return x;
  const auto given = [&](const char* name, double usual) {
    return call.has(name) ? call.real(name) : usual;
  };
  Array y = op<"where">(op<"isnan">(x), given("nan", 0), x);
  y = op<"where">(op<"eq">(x, HUGE_VAL), given("posinf", largest(x.dtype())), y);
  return op<"where">(op<"eq">(x, -HUGE_VAL), given("neginf", -largest(x.dtype())), y);
}

/// The extreme of two, unless one of them is NaN.
template <OpName Extreme>
Results ignoring_nan(Call& call) {
  const Array a = call.array(0), b = call.array(1);
  return op<"where">(op<"isnan">(a), b, op<"where">(op<"isnan">(b), a, op<Extreme>(a, b)));
}

Results round_decimals(Call& call) {
  const Array x = call.array("self");
  if (!is_floating(x.dtype())) decline("integers");
  const double decimals = call.real("decimals"), scale = std::pow(10.0, std::abs(decimals));
  const Op &out = decimals < 0 ? op<"div"> : op<"mul">,
           &back = decimals < 0 ? op<"mul"> : op<"div">;
  return cast(back(op<"round">(out(widened(x), scale)), scale), x.dtype());
}

/// The halves of "self".
Arrays halves(Call& call) {
  const Array x = widened(call.array("self"));
  const int64_t size = x.size(call.integer("dim"));
  require(size % 2 == 0, "glu: the dimension that is halved must have an even size");
  return {op<"slice">(x, call["dim"], 0, size / 2, 1),
          op<"slice">(x, call["dim"], size / 2, size, 1)};
}

Results glu_backward(Call& call) {
  const Arrays x = halves(call);
  const Array g = widened(call.array("grad_output")), gate = op<"sigmoid">(x[1]);
  const Array of_gate = op<"sigmoid">.gradient(op<"mul">(g, x[0]), {x[1]}, {gate});
  return cast(op<"cat">(call["dim"], op<"mul">(g, gate), of_gate), call.dtype("self"));
}

Array uniform_between(Call& call, const Array& model) {
  const Array unit = op<"rand">(model.shape(), ANYDNN_FLOAT32, model.device(), call.key());
  return op<"add">(op<"mul">(unit, call.real("upper") - call.real("lower")), call["lower"]);
}

Results rrelu(Call& call) {
  const Array x = call.array("self");
  if (!call.flag("training"))
    return op<"leaky_relu">(x, (call.real("lower") + call.real("upper")) / 2);
  op<"copy_">(call["noise"], op<"where">(op<"le">(x, 0), uniform_between(call, x), 1));
  return op<"mul">(x, call["noise"]);
}

Results normal(Call& call) {
  const Value mean = call["mean"], deviation = call["std"];
  require(!deviation.is_number() || deviation.real() >= 0, "normal: std must not be negative");
  const Array model = op<"add">(mean, deviation);
  const Array noise = op<"randn">(model.shape(), model.dtype(), model.device(), call.key());
  // A negative deviation gives NaN, since an error would have to wait for the device.
  const Value checked =
      deviation.is_number() ? deviation : op<"where">(op<"lt">(deviation, 0), NAN, deviation);
  return op<"add">(op<"mul">(noise, checked), mean);
}

const Table kCompositions = {
    {"frac", [](Call& call) { return op<"sub">(call[0], op<"trunc">(call[0])); }, Elementwise},
    {"angle",
     [](Call& call) {
       const Array x = as_floating(call.array(0));
       return op<"where">(op<"lt">(x, 0), std::numbers::pi, op<"where">(op<"isnan">(x), x, 0));
     },
     Elementwise},
    {"nan_to_num", nan_to_num, Elementwise},
    {"fmax", ignoring_nan<"maximum">, Elementwise},
    {"fmin", ignoring_nan<"minimum">, Elementwise},
    {"round.decimals", round_decimals, Elementwise},
    {"count_nonzero.dim_IntList",
     [](Call& call) { return op<"sum">(op<"ne">(call["self"], 0), call["dim"], false); }},

    {"glu",
     [](Call& call) {
       const Arrays x = halves(call);
       return cast(op<"mul">(x[0], op<"sigmoid">(x[1])), call.dtype("self"));
     }},
    {"glu_backward", glu_backward},
    {"hardshrink_backward softshrink_backward",
     [](Call& call) {
       return op<"where">(op<"le">(op<"abs">(call["self"]), call["lambd"]), 0, call[0]);
     },
     Elementwise},
    {"rrelu_with_noise", rrelu, Elementwise},
    {"normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor", normal},
    {"addbmm",
     [](Call& call) {
       const Array a = widened(call.array("batch1")), b = widened(call.array("batch2"));
       require(a.rank() == 3 && b.rank() == 3 && a.size(0) == b.size(0) && a.size(2) == b.size(1),
               "addbmm: expected batches [B, N, K] and [B, K, M]");
       const int64_t depth = a.size(0) * a.size(2);
       const Array rows = op<"reshape">(op<"transpose">(a, 0, 1), Dims{a.size(1), depth});
       Array y =
           op<"mul">(op<"matmul">(rows, op<"reshape">(b, Dims{depth, b.size(2)})), call["alpha"]);
       const Array start = op<"expand">(widened(call.array("self")), y.shape());
       if (call.real("beta") != 0) y = op<"add">(y, op<"mul">(start, call["beta"]));
       return cast(y, call.dtype("self"));
     }},
};

}  // namespace
}  // namespace anydnn_torch
