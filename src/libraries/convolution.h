#pragma once

#include "core/task.h"

namespace anydnn::libraries {

/// A convolution or one of its gradients, in the terms that libraries share: channels on axis 1,
/// and two spatial axes unless it needs three.
struct Convolution {
  explicit Convolution(const Node& node);

  Operand x, w, y;  // one of them is the result, and a gradient takes the place of its tensor
  Dims stride, padding, dilation;
  int64_t groups;
};

constexpr bool is_convolution(PrimitiveKind kind) {
  return kind >= PrimitiveKind::Conv && kind <= PrimitiveKind::ConvWeightGrad;
}

}  // namespace anydnn::libraries
