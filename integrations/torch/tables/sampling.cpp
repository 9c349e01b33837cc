// Distributions, resampled images, bags of embeddings and CTC.
#include <numeric>

#include "table.h"

namespace anydnn_torch {
namespace {

enum Mode { kNearest, kLinear, kCubic };
enum Variant { kPlain, kAntialiased, kCentred };

/// Serves an upsample and its backward, whose scales are their last parameters.
template <Mode mode, Variant variant = kPlain>
Results upsample(Call& call) {
  const bool is_backward = call.has("grad_output");
  const Array x = is_backward ? stand_in(call.dims("input_size"), call.array(0)) : call.array(0);
  if (mode != kNearest && !is_floating(x.dtype())) decline("integers");
  const Dims size = call.dims("output_size");
  const int first = 2 + is_backward + (mode != kNearest);
  Value scales[3];
  for (int i = 0; i < size.size() && i < 3; ++i) scales[3 - size.size() + i] = call[first + i];
  const Op::Braced arguments = {x,
                                size,
                                mode,
                                call.flag("align_corners"),
                                variant == kAntialiased,
                                variant == kCentred,
                                scales[0],
                                scales[1],
                                scales[2]};
  return is_backward ? op<"resample">.gradient(call.array(0), arguments)
                     : op<"resample">.run(arguments);
}

Results grid_sample(Call& call) {
  constexpr int kModes[] = {kLinear, kNearest, kCubic}, kPaddings[] = {0, 2, 1};
  const uint64_t mode = call.integer("interpolation_mode"), padding = call.integer("padding_mode");
  require(mode < 3 && padding < 3, "grid_sampler: unknown interpolation or padding mode");
  const Array x = call.array("input"), grid = call.array("grid");
  const Op::Braced arguments = {x, grid, kModes[mode], kPaddings[padding],
                                call.flag("align_corners")};
  if (!call.has("grad_output")) return op<"grid_sample">.run(arguments);
  const Dims wanted = call.dims("output_mask");
  return op<"grid_sample">.backward(arguments, {wanted[0] != 0, wanted[1] != 0}, {},
                                    {call.array("grad_output")});
}

/// Runs `function` on "self", with a batch dimension if its rank is below `rank`.
template <typename Function>
Array batched(Call& call, int rank, Function function) {
  const Array x = call.array("self");
  return x.rank() < rank ? op<"squeeze">(function(op<"unsqueeze">(x, 0)), 0) : function(x);
}

Results max_unpool(Call& call) {
  const Dims size = call.dims("output_size");
  return batched(call, size.size() + 2, [&](const Array& x) {
    return op<"max_unpool">(x, op<"reshape">(call["indices"], x.shape()), size);
  });
}

Results fractional_max_pool(Call& call) {
  const Dims size = call.dims("output_size");
  // In two dimensions, PyTorch's samples come in the order (W, H).
  Array samples = call.array("random_samples"), indices;
  if (size.size() == 2) samples = op<"flip">(samples, Dims{-1});
  const Array values = batched(call, size.size() + 2, [&](const Array& x) {
    const Arrays both = op<"fractional_max_pool">.all(
        {x, call["kernel_size"], size, op<"slice">(samples, 0, 0, x.size(0), 1)}, 2);
    indices = both[1];
    return both[0];
  });
  return {values, op<"reshape">(indices, values.shape())};
}

Results fractional_max_pool_backward(Call& call) {
  const Array x = call.array("self");
  const auto flat = [&](const char* name) {
    return op<"flatten">(call[name], -std::ssize(call.dims("output_size")), -1);
  };
  return op<"reshape">(
      op<"gather">.gradient(flat("grad_output"), {flat("self"), -1, flat("indices")}), x.shape());
}

Value padding_index(Call& call) {
  return call.integer("padding_idx") < 0 ? Value() : call["padding_idx"];
}

Results embedding_bag(Call& call) {
  Arrays results = op<"embedding_bag">.all(
      {call["indices"], call["weight"], call["offsets"], call["mode"], call["per_sample_weights"],
       call["include_last_offset"], padding_index(call)},
      4);
  if (!results[3].defined()) results[3] = results[2];  // PyTorch saves a tensor in every mode
  return results;
}

/// The gradients of the weight, or of the sample weights.
template <bool OfWeight>
Results embedding_bag_backward(Call& call) {
  if (call.flag("sparse")) decline("a sparse gradient");
  if (call.flag("scale_grad_by_freq")) decline("scale_grad_by_freq");
  const Array g = call.array("grad"), index = call.array("indices");
  const Array offsets = stand_in(Dims{g.size(0)}, index);
  const Array weight =
      OfWeight ? stand_in(Dims{call.integer("num_weights"), g.size(1)}, g) : call.array("weight");
  const Array sample_weights =
      OfWeight ? call.array("per_sample_weights") : stand_in(index.shape(), g);
  return op<"embedding_bag">.backward(
      {index, weight, offsets, call["mode"], sample_weights, false, nullptr},
      {false, OfWeight, false, false, !OfWeight},
      {{},
       call.array("offset2bag"),
       OfWeight ? call.array("bag_size") : offsets,
       OfWeight ? call.array("maximum_indices") : Array()},
      {g})[OfWeight ? 1 : 4];
}

/// Shortens the rows that "indices" names to at most "max_norm".
Results embedding_renorm(Call& call) {
  const Array weight = call.array("self"), index = call.array("indices");
  require(weight.rank() == 2, "embedding_renorm_: the weight must be a matrix");
  const Array rows = widened(op<"index">(weight, index));
  const Array norm = op<"vector_norm">(rows, Dims{-1}, true, call["norm_type"]);
  const Array scale = op<"where">(op<"gt">(norm, call["max_norm"]),
                                  op<"div">(call["max_norm"], op<"add">(norm, 1e-7)), 1);
  return op<"index_put_">(weight, cast(op<"mul">(rows, scale), weight.dtype()), false, index);
}

struct CtcArguments {
  explicit CtcArguments(Call& call)
      : x(call.array("log_probs")),
        targets(call.array("targets")),
        steps(uploaded(call.dims("input_lengths"))),
        lengths(uploaded(call.dims("target_lengths"))) {
    if (targets.rank() != 1) return;
    // The targets lie end to end. Rows run on into the next target, which is never read.
    const Dims all = call.dims("target_lengths");
    require(!all.empty() && std::reduce(all.begin(), all.end()) == targets.numel(),
            "ctc_loss: the target lengths do not add up to the size of the targets");
    const Array starts = op<"unsqueeze">(op<"sub">(op<"cumsum">(lengths, 0), lengths), 1);
    const Array places = op<"add">(starts, counting(std::ranges::max(all)));
    targets = op<"index">(targets, op<"minimum">(places, targets.numel() - 1));
  }

  Array counting(int64_t count) const {
    return op<"arange">(0, count, 1, ANYDNN_INT64, x.device());
  }
  Array uploaded(const Dims& values) const {
    const auto count = static_cast<int64_t>(values.size());
    anydnn_tensor* handle = nullptr;
    check(anydnn_tensor_from_host(values.data(), count * sizeof(int64_t), &count, 1, ANYDNN_INT64,
                                  x.device(), &handle));
    return Array(handle);
  }

  Array x, targets, steps, lengths;
};

/// PyTorch adds the probabilities, as if a log_softmax came first, whose gradient drops them again.
Results ctc_loss_backward(Call& call) {
  const CtcArguments ctc(call);
  const Array losses = call.array("neg_log_likelihood"), g = call.array("grad");
  const Array plain =
      op<"ctc_loss">.gradient(g, {ctc.x, ctc.targets, ctc.steps, ctc.lengths, call["blank"]},
                              {{}, call.array("log_alpha"), losses});
  const Array shifted = op<"add">(plain, op<"mul">(op<"exp">(ctc.x), op<"unsqueeze">(g, 1)));
  const Array impossible = op<"unsqueeze">(op<"isinf">(losses), 1);
  const Array running = op<"lt">(op<"unsqueeze">(ctc.counting(ctc.x.size(0)), 1), ctc.steps);
  return op<"where">(
      op<"unsqueeze">(running, 2),
      op<"where">(impossible, call.flag("zero_infinity") ? 0 : __builtin_nan(""), shifted), 0);
}

const Table kSampling = {
    {"linspace.out logspace.out",
     [](Call& call) {
       return op<"linspace">(call["start"], call["end"], call["steps"],
                             call.has("base") ? call["base"] : Value(), call.dtype("out"),
                             call.device());
     }},
    {"exponential_",
     [](Call& call) {
       require(call.real("lambd") > 0, "exponential_: lambd must be positive");
       const Array x = call.array("self");
       return op<"div">(op<"exponential">(x.shape(), x.dtype(), x.device(), call.key()),
                        call["lambd"]);
     }},
    {"_standard_gamma", [](Call& call) { return op<"standard_gamma">(call["self"], call.key()); }},
    {"_sample_dirichlet",
     [](Call& call) {
       const Array parts = op<"standard_gamma">(widened(call.array("self")), call.key());
       return cast(op<"div">(parts, op<"sum">(parts, Dims{-1}, true)), call.dtype("self"));
     }},
    {"poisson", [](Call& call) { return op<"poisson">(call["self"], call.key()); }},
    {"multinomial",
     [](Call& call) {
       require(call.array("self").rank() <= 2,
               "multinomial: the weights must have one or two dimensions");
       return op<"multinomial">(call["self"], call["num_samples"], call["replacement"], call.key());
     }},

    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_nearest1d_backward "
     "upsample_nearest2d_backward upsample_nearest3d_backward",
     upsample<kNearest>, Strides::Format},
    {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d "
     "_upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward "
     "_upsample_nearest_exact3d_backward",
     upsample<kNearest, kCentred>, Strides::Format},
    {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_linear1d_backward "
     "upsample_bilinear2d_backward upsample_trilinear3d_backward",
     upsample<kLinear>, Strides::Format},
    {"upsample_bicubic2d upsample_bicubic2d_backward", upsample<kCubic>, Strides::Format},
    {"_upsample_bilinear2d_aa _upsample_bilinear2d_aa_backward", upsample<kLinear, kAntialiased>,
     Strides::Format},
    {"_upsample_bicubic2d_aa _upsample_bicubic2d_aa_backward", upsample<kCubic, kAntialiased>,
     Strides::Format},
    {"grid_sampler_2d grid_sampler_3d grid_sampler_2d_backward grid_sampler_3d_backward",
     grid_sample},
    {"im2col",
     [](Call& call) {
       return batched(call, 4, [&](const Array& x) {
         return op<"unfold">(x, call[1], call[2], call[3], call[4]);
       });
     }},
    {"col2im",
     [](Call& call) {
       return batched(call, 3, [&](const Array& x) {
         return op<"fold">(x, call[1], call[2], call[3], call[4], call[5]);
       });
     }},
    {"max_unpool2d max_unpool3d", max_unpool},
    {"fractional_max_pool2d fractional_max_pool3d", fractional_max_pool},
    {"fractional_max_pool2d_backward fractional_max_pool3d_backward", fractional_max_pool_backward},

    {"embedding_renorm_", embedding_renorm},
    {"_embedding_bag _embedding_bag_forward_only", embedding_bag},
    {"_embedding_bag_backward _embedding_bag_dense_backward", embedding_bag_backward<true>},
    {"_embedding_bag_per_sample_weights_backward", embedding_bag_backward<false>},
    {"_ctc_loss",
     [](Call& call) {
       const CtcArguments ctc(call);
       return op<"ctc_loss">.all({ctc.x, ctc.targets, ctc.steps, ctc.lengths, call["blank"]}, 2);
     }},
    {"_ctc_loss_backward", ctc_loss_backward},
};

}  // namespace
}  // namespace anydnn_torch
