#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "anydnn/device.h"
#include "core/capabilities.h"
#include "ir/kernel.h"

namespace anydnn::targets {

struct Work {
  using Step = std::function<void()>;

  DType products;  // the type that a step's matmuls, convolutions and attention take
  std::function<Step(Device)> prepare;
};

struct Collected {
  ir::Kernel kernel;
  std::string name;  // these two are of its first launch
  double flops = 0;
  /// Work::products, if a step launches it and not only the preparation.
  std::optional<DType> products;

  /// Part of a matmul, convolution or attention.
  bool is_heavy() const;
  /// Such a part that multiplies tiles. Depthwise convolution does not, nor does the sum of split
  /// parts, nor a phase of a strided convolution's gradient that no tap reaches.
  bool is_tiled() const;
};

/// The distinct kernels that the works launch on an untuned device with these capabilities. Nothing
/// is compiled or run, and no memory is taken, so any size is cheap. Every tensor reads as zeros.
std::vector<Collected> collect(const Capabilities& capabilities, std::span<const Work> works);

}  // namespace anydnn::targets
