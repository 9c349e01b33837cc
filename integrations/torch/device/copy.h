#pragma once

#include <ATen/core/Tensor.h>

#include "library.h"

namespace anydnn_torch {

/// A CPU tensor's values, in its order of strides.
Array upload(const at::Tensor& source, anydnn_device* device);
/// Tensor.copy_, between the CPU and any of our devices.
void copy_tensor(const at::Tensor& target, const at::Tensor& source);

}  // namespace anydnn_torch
