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

inline constexpr int kQuietSteps = 12;  // more than a plan needs to get hot and be tuned

/// The milliseconds per step of one batch, with all its work finished.
double time_batch(const Job& job, Device device, int steps);

/// Runs batches until `quiet_batches` in a row have planned, compiled and tuned nothing. Returns
/// the time per step of the last.
double warm_up(const Job& job, Device device, int steps, int quiet_batches);

}  // namespace anydnn::bench
