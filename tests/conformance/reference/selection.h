// The operations of anydnn/selection.h and anydnn/sampling.h on Arrays.
#pragma once

#include "anydnn/sampling.h"
#include "anydnn/selection.h"
#include "conformance/reference/array.h"

namespace reference {

Array index(const Array& x, const Arrays& indices);
Array index_put(const Array& x, const Arrays& indices, const Array& values,
                bool accumulate = false);
Array masked_select(const Array& x, const Array& mask);
Array masked_scatter(const Array& x, const Array& mask, const Array& source);
Array nonzero(const Array& x);
Array roll(const Array& x, const Dims& shifts, const Dims& dims);
Array scatter_reduce(const Array& x, int dim, const Array& index, const Array& source,
                     anydnn::Combination combination, bool include_self = true);
Array searchsorted(const Array& sorted, const Array& values, bool right = false);
inline Array cdist(const Array& a, const Array& b, double order) {
  return vector_norm(unsqueeze(a, -2) - unsqueeze(b, -3), order, {-1});
}
Array isin(const Array& x, const Array& choices);

/// These work along the last dimension, and return values, then indices.
Arrays kthvalue(const Array& x, int64_t k);
Arrays median(const Array& x);
Arrays mode(const Array& x);
Arrays cummax(const Array& x, int dim);
Arrays cummin(const Array& x, int dim);
Array logcumsumexp(const Array& x, int dim);

Array interpolate(const Array& x, int dim, const Array& places,
                  const anydnn::InterpolateOptions& options = {});

/// These take two spatial dimensions.
Array resample(const Array& x, const Dims& size, const anydnn::ResampleOptions& options);
Array grid_sample(const Array& x, const Array& grid, anydnn::ResizeMode mode,
                  anydnn::PadMode padding, bool align_corners);
Array unfold(const Array& x, const anydnn::PatchOptions& options);
Array fold(const Array& columns, const Dims& size, const anydnn::PatchOptions& options);
Array max_unpool(const Array& x, const Array& indices, const Dims& size);

struct BagArrays {
  anydnn::BagMode mode = anydnn::BagMode::Mean;
  Array sample_weights;
  bool include_last_offset = false;
  std::optional<int64_t> padding_index;
};
Array embedding_bag(const Array& index, const Array& weight, const Array& offsets,
                    const BagArrays& options);
/// Sums over every path, with class 0 as the blank.
Array ctc_loss(const Array& log_probabilities, const Array& targets, const Array& input_lengths,
               const Array& target_lengths);

}  // namespace reference
