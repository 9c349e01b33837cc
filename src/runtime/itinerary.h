#pragma once

#include "runtime/discovery.h"
#include "runtime/gpu.h"

namespace anydnn::runtime {

/// A range of one dispatch's workgroups.
struct Piece {
  uint32_t dispatch, first_group, groups;
};

/// A recording's dispatches, checked, and cut into submissions that no watchdog will object to.
class Itinerary {
 public:
  /// `most_groups` is the driver's limit on one launch.
  Itinerary(std::vector<Dispatch> dispatches, DeviceClass device_class, int compute_units,
            uint32_t most_groups);

  /// Without those that have no workgroups.
  const std::vector<Dispatch>& dispatches() const { return dispatches_; }
  const std::vector<std::vector<Piece>>& submissions() const { return submissions_; }
  /// Throws if an argument refers to something that `bindings` lack.
  void check(const Bindings& bindings) const;

 private:
  void count_arguments(const Dispatch& dispatch);

  std::vector<Dispatch> dispatches_;
  std::vector<std::vector<Piece>> submissions_;
  size_t buffers_needed_ = 0, scalars_needed_ = 0;
};

namespace testing {

/// Has later recordings take their device to run this many operations a second; 0 ends it.
void set_flop_rate(double flops_per_second);

}  // namespace testing
}  // namespace anydnn::runtime
