// ROCm's libraries, for `hip` devices.
#pragma once

#include "libraries/library.h"

namespace anydnn::libraries::rocm {

/// Matrix products.
Provider rocblas();
/// Convolution and its gradients, average pooling and its gradient, batch norm and softmax.
Provider miopen();

}  // namespace anydnn::libraries::rocm
