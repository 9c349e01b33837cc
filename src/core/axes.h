#pragma once

#include <span>

#include "anydnn/dims.h"

namespace anydnn {

/// Rewrites an iteration space with as few axes as all `strides` allow, and none of size 1.
/// Axes are ordered by their `kinds` (say, kept before reduced), and within a kind by falling
/// stride of `leader`. Axes of different kinds never merge.
void simplify_axes(Dims& sizes, Dims& kinds, Dims leader, std::span<Dims* const> strides);

}  // namespace anydnn
