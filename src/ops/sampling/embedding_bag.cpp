// Sums, means and maxima over bags of embeddings.
#include "anydnn/sampling.h"
#include "ops/scattering.h"
#include "ops/selection/lines.h"

namespace anydnn {
namespace ops {
namespace {

using X = const Array&;

const uint16_t kLabel = label_for("embedding_bag");

enum Parameter { kIndex, kWeight, kOffsets, kMode, kSampleWeights, kIncludeLastOffset, kPadding };
enum Output { kValues, kBags, kSizes, kWinners };

/// Each entry's bag. Padding goes to a spare one after the last.
Array bags_of(const Arguments& call, int64_t count) {
  const Array& index = call.array(kIndex);
  const Array bags = bisected(call.array(kOffsets), counting(index, index.size(0)), true) - 1;
  if (!call.has(kPadding)) return cast(bags, index.dtype);
  const int64_t padding = call.integer(kPadding), rows = call.array(kWeight).size(0);
  require(padding >= -rows && padding < rows, "the padding index {} is out of range for {} rows",
          padding, rows);
  return cast(where(equal(index, (padding + rows) % rows), count, bags), index.dtype);
}

/// The rows of x for `bags`, and zeros for the spare one.
Array per_entry(X x, X bags) {
  const Array real = bags.unsqueeze(1) < x.size(0);
  return where(real, gathered(x, 0, where(real, bags.unsqueeze(1), 0), kLabel), 0);
}

Array embedding_bag(Forward& call) {
  const Array &index = call.array(kIndex), &weight = call.array(kWeight);
  const Array& offsets = call.array(kOffsets);
  const BagMode mode = call.choice(kMode, BagMode::Max);
  check_index_type(index);
  check_index_type(offsets);
  check_floating(weight);
  require(index.rank() == 1 && offsets.rank() == 1 && weight.rank() == 2,
          "expected a vector of indices, a matrix and a vector of offsets, got {}, {} and {}",
          index.shape(), weight.shape(), offsets.shape());
  check_parameter(call.optional(kSampleWeights), index.shape(), "sample_weights");
  require(!call.has(kSampleWeights) || mode == BagMode::Sum, "only sums take sample weights");
  const int64_t count = offsets.size(0) - call.flag(kIncludeLastOffset);
  require(count >= 0, "there is no last offset");

  const Array bags = count == 0 ? zeros_like(index) : bags_of(call, count);
  const Array sizes = occurrences(bags, 0, count + 1, kLabel).narrow(0, 0, count);
  call.more_outputs = {bags, cast(clone(sizes), index.dtype), {}};
  Array rows = gathered(weight, 0, index.unsqueeze(1), kLabel);
  if (mode == BagMode::Max) {
    const auto extreme = [&](ReduceOp op, X values) {
      const DType type = compute_type(values.dtype);
      Array result = allocate_beside(values, {count + 1, values.size(1)}, type);
      assign(result, identity_of(op, type));
      scatter_combine_into(op, result, 0, bags.unsqueeze(1), values, kLabel);
      return result;
    };
    const auto of_real_bags = [&](X x) {
      return where(sizes.unsqueeze(1) > 0, x.narrow(0, 0, count), 0);
    };
    const Array best = extreme(ReduceOp::Max, rows);
    const Array wins = equal(rows, gathered(best, 0, bags.unsqueeze(1))) | unequal(rows, rows);
    const int64_t none = index.size(0);
    const Array first =
        of_real_bags(extreme(ReduceOp::Min, where(wins, coordinates(rows, 0), none)));
    call.more_outputs[kWinners - 1] =
        index.empty() ? cast(first, index.dtype) : gathered(index.unsqueeze(1), 0, first);
    return spread(of_real_bags(best), first, weight.dtype);
  }
  if (call.has(kSampleWeights)) rows = rows * call.array(kSampleWeights).unsqueeze(1);
  const Array sums = untake(rows, 0, bags, count + 1, kLabel).narrow(0, 0, count);
  return spread(mode == BagMode::Mean ? sums / max(sizes, 1).unsqueeze(1) : sums, sums,
                weight.dtype);
}

void embedding_bag_backward(Backward& call) {
  const Array &index = call.array(kIndex), &weight = call.array(kWeight);
  const BagMode mode = call.choice(kMode, BagMode::Max);
  const Array sizes = call.output(kSizes).unsqueeze(1),
              total = spread(0, weight, compute_type(weight.dtype));
  Array g = call.gradient();
  if (g.empty() || index.empty()) {
    if (call.needs(kSampleWeights))
      call.give(kSampleWeights, zeros_like(call.array(kSampleWeights)));
    return call.give(kWeight, total);
  }
  if (mode == BagMode::Max) {
    scatter_add_into(total, 0, call.output(kWinners), where(sizes > 0, g, 0), kLabel);
    return call.give(kWeight, total);
  }
  g = per_entry(mode == BagMode::Mean ? g / sizes : g, call.output(kBags));
  if (call.needs(kSampleWeights)) {
    const Array rows = gathered(weight, 0, index.unsqueeze(1), kLabel);
    call.give(kSampleWeights, sum(g * rows, axis(1)).select(1, 0));
  }
  if (!call.needs(kWeight)) return;
  if (call.has(kSampleWeights)) g = g * call.array(kSampleWeights).unsqueeze(1);
  scatter_add_into(total, 0, index.unsqueeze(1), g, kLabel);
  call.give(kWeight, total);
}

constexpr Saved kEntries = in(kIndex) | out(kBags) | out(kSizes);

const Operation kEmbeddingBag({
    .name = "embedding_bag",
    .signature = "tensor index, tensor weight, tensor offsets, int mode, tensor? sample_weights, "
                 "bool include_last_offset, int? padding_index -> y, bags, sizes, winners",
    .forward = embedding_bag,
    .saves = {0, kEntries | in(kSampleWeights) | out(kWinners), kEntries | in(kWeight)},
    .backward = embedding_bag_backward,
});

}  // namespace
}  // namespace ops

Tensor embedding_bag(const Tensor& index, const Tensor& weight, const Tensor& offsets,
                     const BagOptions& options) {
  return ops::kEmbeddingBag(index, weight, offsets, options.mode, options.sample_weights,
                            options.include_last_offset, options.padding_index);
}

}  // namespace anydnn
