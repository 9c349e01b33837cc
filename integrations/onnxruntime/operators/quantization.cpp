// Quantised models. They compute in float32, so they give their usual results but gain no speed.
#include "operators/operator.h"

namespace anydnn_ort {
namespace {

/// A scale or zero point, which is for the whole of x, for each of its slices, or for each block.
Tensor parameter_of(const Call& call, int input) {
  const Tensor parameter = cast(call[input], ANYDNN_FLOAT32);
  if (parameter.numel() == 1) return reshape(parameter, {});
  const int dim = call.axis(1);
  const int64_t block = call.node.integer("block_size");
  if (block == 0) return along(parameter, dim, call[0].rank());
  return take(parameter, dim, run("floor_divide", {counting(call[0].size(dim)), block}));
}

Tensor quantize(Call& call) {
  Tensor levels = run("round", {cast(call[0], ANYDNN_FLOAT32) / parameter_of(call, 1)});
  if (call[2]) levels = levels + parameter_of(call, 2);
  const int64_t count = int64_t{1} << 8 * size_of(call.output_type());
  const int64_t least = call.output_type() == ANYDNN_UINT8 ? 0 : -count / 2;
  return run("clamp", {levels, least, least + count - 1});
}

const char* quantize_refusal(const Node& node, anydnn_device*) {
  const bool is_plain = node.inputs[1].dtype == ANYDNN_FLOAT32 && node.integer("precision") <= 1;
  return is_plain ? nullptr : "a division in another type than float32 is not implemented";
}

Tensor dequantize(Call& call) {
  const Tensor levels = cast(call[0], ANYDNN_FLOAT32);
  return (call[2] ? levels - parameter_of(call, 2) : levels) * parameter_of(call, 1);
}

Tensor quantize_dynamically(Call& call) {
  const Tensor& x = call[0];
  const auto bound = [&](const char* extreme, const char* with_zero) {
    if (x.numel() == 0) return full({}, 0, ANYDNN_FLOAT32);
    return run(with_zero, {run(extreme, {x, Ints(), false}), 0});
  };
  const auto saturated = [](const Tensor& levels) { return run("clamp", {levels, 0, 255}); };
  const Tensor least = bound("amin", "minimum"), span = bound("amax", "maximum") - least;
  const Tensor scale = where(run("eq", {span, 0}), 1, span / 255);
  const Tensor zero = run("round", {saturated(0 - least / scale)});
  call.more_outputs = {scale, zero};
  return saturated(run("round", {x / scale}) + zero);
}

Tensor integer_matmul(Call& call) {
  constexpr int64_t kExactDepth = 256;  // sums of so many products of bytes stay below 2^24
  const auto centred = [&](int input) {
    const Tensor levels = cast(call[input], ANYDNN_FLOAT32);
    const Tensor zero = cast(call[input + 2], ANYDNN_FLOAT32);
    if (!zero) return levels;
    const bool is_by_rows = input == 0 && zero.rank() == 1 && levels.rank() > 1;
    return levels - (is_by_rows ? unsqueeze(zero, 1) : zero);
  };
  const Tensor a = centred(0), b = centred(1);
  const int inner = b.rank() > 1 ? -2 : -1;
  if (a.size(-1) != b.size(inner)) fail("the shapes cannot be multiplied");
  Tensor total;
  for (int64_t start = 0; !total || start < a.size(-1); start += kExactDepth) {
    const int64_t end = start + kExactDepth;
    const Tensor sums = run("matmul", {slice(a, -1, start, end), slice(b, inner, start, end)});
    total = total ? total + cast(sums, ANYDNN_INT32) : cast(sums, ANYDNN_INT32);
  }
  return total;
}

const Family kQuantization = {
    {"DequantizeLinear", 10, dequantize},
    {"DynamicQuantizeLinear", 11, quantize_dynamically},
    {"MatMulInteger", 10, integer_matmul, kHeavy},
    {"QuantizeLinear", 10, quantize, 0, quantize_refusal},
};

}  // namespace
}  // namespace anydnn_ort
