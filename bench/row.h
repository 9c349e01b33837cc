#pragma once

#include <functional>

#include "bench/bench.h"

namespace anydnn::bench {

/// A row with its data on a device.
struct Job {
  /// Records one launch of a kernel row, or one step of a workload.
  std::function<void()> step;
  /// Gives Result::check after the timing, or throws if the latest output is wrong.
  std::function<double()> check;
  /// The work of a step. A kernel row has one of the two.
  double flops = 0;
  double bytes = 0;
};

struct Row {
  std::string name;
  std::function<Job(Device, Size)> prepare;
};

std::vector<Row> kernel_rows();
std::vector<Row> workload_rows(bool float32 = false);

}  // namespace anydnn::bench
