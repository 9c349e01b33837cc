#pragma once

#include "kernels/lower.h"

namespace anydnn::kernels {

/// A program without a reduction.
void lower_map(const Program& program, Lowering& lowering);
void lower_reduction(const Program& program, Lowering& lowering);

}  // namespace anydnn::kernels
