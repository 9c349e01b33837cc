#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "anydnn/profile.h"

namespace anydnn::runtime {

/// Whether ANYDNN_PROFILE or a Profile object wants kernel timings.
bool profiling();

/// Seconds on the clock that events are placed on.
double profile_clock();

/// Reports one finished kernel.
void profile_kernel(std::string_view device, std::string_view name, double start, double seconds);

/// Reports a GPU's runs, whose times are on a clock of its own.
class RunReporter {
 public:
  /// Kernel i ran from `times[2 * i]` to `times[2 * i + 1]` seconds after the run began, which it
  /// did at `queued` on profile_clock(), or when the run before it ended.
  void report(std::string_view device, std::span<const std::string> names,
              std::span<const double> times, double queued);

 private:
  double busy_until_ = 0;
};

/// Collects what profile_kernel() reports, from its construction until stop().
class KernelLog {
 public:
  /// The trace keeps this many launches; the totals go on counting.
  static constexpr size_t kMostEvents = 1 << 20;
  /// Kernels past this many distinct names are counted together.
  static constexpr size_t kMostNames = 1 << 14;

  /// An empty `device` stands for all of them.
  explicit KernelLog(std::string device = {});
  ~KernelLog();

  void stop();
  /// The slowest first.
  std::vector<KernelTime> totals() const;
  void write_trace(const std::string& path) const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace anydnn::runtime
