// Matrix products, convolution and attention.
#include "table.h"

namespace anydnn_torch {
namespace {

/// The product of the parameters `First` and the next, which must have these ranks. One that
/// follows "self" is yet to be scaled and added, so it is not rounded to 16 bits.
template <int LeftRank, int RightRank, int First = 0>
Array product(Call& call) {
  const Array a = call.array(First), b = call.array(First + 1);
  require(a.rank() == LeftRank && b.rank() == RightRank && (LeftRank < 3 || a.size(0) == b.size(0)),
          "the factors of a matrix product have the wrong ranks or batch sizes");
  return (First == 0 ? op<"matmul"> : op<"wide_matmul">)(a, b);
}

/// beta * self + alpha * terms. With a beta of 0, NaN in self does not count.
Array accumulate(Call& call, const Array& terms) {
  require(call.dtype("self") == call.dtype(1), "self and the factors must have the same dtype");
  const auto factor = [&](Parameter name) {
    return is_floating(terms.dtype()) ? call[name] : Value(call.integer(name));
  };
  Value start = op<"expand">(call["self"], terms.shape());
  if (call.real("beta") == 0) {
    start = false;
  } else if (call.real("beta") != 1) {
    start = op<"mul">(widened(start.array), factor("beta"));
  }
  return cast(op<"add_scaled">(start, terms, factor("alpha")), call.dtype("self"));
}

Results addmm(Call& call) {
  if (call.real("alpha") == 1 && call.real("beta") == 1) {
    const Array bias = call.array("self"), a = call.array("mat1"), b = call.array("mat2");
    if (is_floating(a.dtype()) && bias.dtype() == a.dtype() && a.rank() == 2 && b.rank() == 2 &&
        bias.rank() == 1 && bias.size(0) == b.size(1)) {
      return op<"linear">(a, op<"transpose">(b, 0, 1), bias);  // it rounds only once
    }
  }
  return accumulate(call, product<2, 2, 1>(call));
}

Results linear_backward(Call& call) {
  const Array g = call.array("grad_output");
  const Dims mask = call.dims("output_mask");
  const Array bias = mask[2] != 0 ? stand_in(Dims{g.size(-1)}, g) : Array();
  const Arrays found = op<"linear">.backward({call["self"], call["weight"], bias},
                                             {mask[0] != 0, mask[1] != 0, mask[2] != 0}, {}, {g});
  return {found[0], call.like("weight", found[1]), found[2]};
}

/// The library's arguments for either direction. It keeps both tensors channels-last in memory, so
/// that they are converted once, and not by each use.
class Convolution {
 public:
  Convolution(Call& call, Array bias)
      : values_{call.image("input"), call.image("weight"), std::move(bias), call["stride"],
                call["padding"],     call["dilation"],     call["groups"]},
        is_transposed_(call.flag("transposed")) {
    if (!is_floating(values_[0].array.dtype())) decline("integers");
    if (is_transposed_) values_.push_back(call["output_padding"]);
  }

  const Op& operation() const { return is_transposed_ ? op<"conv_transpose"> : op<"conv">; }
  std::vector<Argument> arguments() const {
    return std::vector<Argument>(values_.begin(), values_.end());
  }

 private:
  c10::SmallVector<Value, 8> values_;
  const bool is_transposed_;
};

Results convolution(Call& call) {
  const Convolution conv(call, call.array("bias"));
  require(!call.has("bias") || call.dtype("bias") == call.dtype("input"),
          "Input type and bias type should be the same");
  return channels_last_if(call.is_channels_last("input") || call.is_channels_last("weight"),
                          conv.operation().run(conv.arguments()));
}

Results convolution_backward(Call& call) {
  const Array g = call.array("grad_output");
  const Dims mask = call.dims("output_mask");
  const bool needed[] = {mask[0] != 0, mask[1] != 0, mask[2] != 0};
  const Convolution conv(call, needed[2] ? stand_in(Dims{g.size(1)}, g) : Array());
  const Arrays found = conv.operation().backward(conv.arguments(), needed, {}, {&g, 1});
  return {call.like("input", found[0]), call.like("weight", found[1]), found[2]};
}

// The slots that cuDNN has for its random state carry the key and the library's third output.

Results attention(Call& call) {
  const int64_t key = call.real("dropout_p") > 0 ? call.key() : 0;
  const Arrays outputs =
      op<"attention">.all({call["query"], call["key"], call["value"], call["attn_bias"],
                           call["is_causal"], call["dropout_p"], call["scale"], key},
                          3);
  const int64_t queries = outputs[0].size(2), keys = call.array("key").size(2);
  return {call.like("query", outputs[0]), outputs[1], {}, {}, queries, keys, key, outputs[2], {}};
}

Results attention_backward(Call& call) {
  const Dims mask = call.dims("grad_input_mask");
  const Arrays found = op<"attention">.backward(
      {call["query"], call["key"], call["value"], call["attn_bias"], call["is_causal"],
       call["dropout_p"], call["scale"], call.host_integers("philox_seed")[0]},
      {mask[0] != 0, mask[1] != 0, mask[2] != 0, mask[3] != 0},
      {call.array("out"), call.array("logsumexp"), call.array("philox_offset")},
      {call.array("grad_out")});
  return {call.like("query", found[0]), call.like("key", found[1]), call.like("value", found[2]),
          found[3]};
}

const Table kProducts = {
    {"mm", [](Call& call) { return product<2, 2>(call); }},
    {"bmm", [](Call& call) { return product<3, 3>(call); }},
    {"mv", [](Call& call) { return product<2, 1>(call); }},
    {"dot vdot", [](Call& call) { return product<1, 1>(call); }},
    {"addmm", addmm},
    {"linear_backward", linear_backward},
    {"addmv", [](Call& call) { return accumulate(call, product<2, 1, 1>(call)); }},
    {"baddbmm", [](Call& call) { return accumulate(call, product<3, 3, 1>(call)); }},
    {"convolution convolution_overrideable", convolution},
    {"convolution_backward convolution_backward_overrideable", convolution_backward},
    {"_scaled_dot_product_fused_attention_overrideable", attention},
    {"_scaled_dot_product_fused_attention_overrideable_backward", attention_backward},
};

}  // namespace
}  // namespace anydnn_torch
