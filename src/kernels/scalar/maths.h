#pragma once

#include "kernels/common/kernel_builder.h"

namespace anydnn::kernels {

/// A MapOp other than Copy, with the meaning that core/primitive.h gives it on every device.
Value apply(MapOp op, const Values& args);

}  // namespace anydnn::kernels
