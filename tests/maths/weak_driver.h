// Runs the maths library as a driver might that keeps only Vulkan's promises. A software driver
// rounds better than real ones do, and so cannot show that the error bounds hold on those.
#pragma once

#include <vector>

#include "core/primitive.h"

namespace maths_test {

/// Either way denormals flush; division, roots and exp2 err at random by nearly all that is
/// allowed, in float64 by as much as in float32; and min and max of NaN give either argument.
enum class Fma { Fused, RoundsTwice };

template <typename T>
std::vector<T> run_on_weak_driver(Fma fma, anydnn::MapOp op, const std::vector<T>& a,
                                  const std::vector<T>& b);

}  // namespace maths_test
