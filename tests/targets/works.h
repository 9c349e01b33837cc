#pragma once

#include <vector>

#include "targets/collector.h"

namespace anydnn::targets {

/// The benchmark's nine, at full size.
std::vector<Work> workloads();
/// Their most demanding kernels, and a few of each other kind.
std::vector<Work> sample();
/// A large float32 matmul, with each factor as it is and transposed.
std::vector<Work> float32_matmuls();
/// With a bias and an activation.
Work dense_layer(DType type);
/// These two come with their gradients.
Work convolution(DType type);
Work self_attention(DType type, int64_t head_size = 64);

}  // namespace anydnn::targets
