#include "libraries/matrices.h"

#include <algorithm>

namespace anydnn::libraries {
namespace {

std::optional<Matrices::Factor> factor_of(const Layout& layout) {
  const auto& [sizes, strides, offset] = layout;
  const int row_axis = layout.rank() - 2, column_axis = row_axis + 1;
  Matrices::Factor factor;
  int64_t batches = 1;
  for (int axis = row_axis - 1; axis >= 0; --axis) {
    if (sizes[axis] == 1) continue;
    if (batches == 1) factor.batch_stride = strides[axis];
    if (strides[axis] != factor.batch_stride * batches) return {};
    batches *= sizes[axis];
  }
  for (const bool transposed : {false, true}) {
    const int inner = transposed ? row_axis : column_axis;
    const int outer = transposed ? column_axis : row_axis;
    factor.transposed = transposed;
    factor.leading = sizes[outer] == 1 ? sizes[inner] : strides[outer];
    if ((sizes[inner] == 1 || strides[inner] == 1) && factor.leading >= sizes[inner]) return factor;
  }
  return {};
}

}  // namespace

std::optional<Matrices> Matrices::of(const Node& matmul) {
  const auto a = factor_of(matmul.inputs[0].layout), b = factor_of(matmul.inputs[1].layout);
  if (!a || !b) return {};
  const Dims& sizes = matmul.outputs[0].layout.sizes;
  const int64_t m = sizes[sizes.size() - 2], n = sizes.back();
  const int64_t k = matmul.inputs[0].layout.sizes.back(), batches = sizes.product() / (m * n);
  if (std::max({batches, m, n, k, a->leading, b->leading}) > INT32_MAX) return {};
  return Matrices{batches, m, n, k, *a, *b};
}

}  // namespace anydnn::libraries
