// The rows of `anydnn bench`: single kernels, and whole steps of training or inference.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "anydnn/device.h"

namespace anydnn::bench {

enum class Size {
  Full,
  Small,  // checks that a row works, on any device; its time means little
};

struct Result {
  std::string name;
  /// Per launch or step: the median over batches, and the two extremes.
  double ms = 0;
  double fastest_ms = 0;
  double slowest_ms = 0;
  /// A kernel row has one of these rates, from the median.
  std::optional<double> tflops;
  std::optional<double> gigabytes_per_second;
  uint64_t peak_bytes = 0;  // device memory in use, once warm
  /// Kernel rows: the largest error of sampled outputs against a host reference, as a share of
  /// the outputs' size. Workloads: the loss, or in inference the output's norm, at the tenth step.
  double check = 0;
  /// If asked for: the time in each kernel over one further batch, as a table.
  std::string profile;
};

/// The kernel rows, then the workloads.
std::vector<std::string> row_names();

/// Warms a row up, times it and checks it. Throws Error for an unknown name or a wrong answer.
Result run(std::string_view name, Device device, Size size = Size::Full, bool profile = false);

}  // namespace anydnn::bench
