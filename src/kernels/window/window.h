#pragma once

#include "kernels/lower.h"

namespace anydnn::kernels {

/// MaxPool, AvgPool and their gradients.
void lower_pool(const Node& node, Lowering& lowering);

/// Whether a convolution, or a gradient of one, has several groups of one input channel each.
bool is_depthwise(const Node& node);
void lower_depthwise(const Node& node, const Program& epilogue, Lowering& lowering);

}  // namespace anydnn::kernels
