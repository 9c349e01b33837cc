// Keys' cubic kernel, on arrays or tensors.
#pragma once

#include <array>

#include "ops/lowering.h"

namespace anydnn::ops {

/// At distances in [0, 1].
template <typename T>
T cubic_near(const T& distance, double a) {
  return (distance * (a + 2) - (a + 3)) * distance * distance + 1;
}

/// At distances in [1, 2].
template <typename T>
T cubic_far(const T& distance, double a) {
  return (((distance - 5) * distance + 8) * distance - 4) * a;
}

/// The weights of four elements, for a place `t` past the second.
template <typename T>
std::array<T, 4> cubic_weights(const T& t) {
  constexpr double kA = -0.75;  // as in PyTorch
  return {cubic_far(t + 1, kA), cubic_near(t, kA), cubic_near(1 - t, kA), cubic_far(2 - t, kA)};
}

}  // namespace anydnn::ops
