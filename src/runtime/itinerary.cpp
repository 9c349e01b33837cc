#include "runtime/itinerary.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"

namespace anydnn::runtime {
namespace {

/// Desktop drivers reset a GPU that one submission keeps busy for 2 seconds.
constexpr double kSecondsPerSubmission = 0.5;
constexpr double kSecondsPerLaunch = 10e-6;

std::atomic<double> forced_flop_rate = 0;

/// From rates well under what any device of the class reaches.
double estimated_seconds(const Dispatch& dispatch, DeviceClass device_class, int compute_units) {
  double flop_rate = 5e9 * compute_units;
  double byte_rate = 5e9;
  if (device_class == DeviceClass::DiscreteGpu) {
    flop_rate *= 4;
    byte_rate = 2e9 * std::max(compute_units, 5);
  }
  if (double forced = forced_flop_rate; forced > 0) flop_rate = forced;
  return kSecondsPerLaunch + std::max(dispatch.flops / flop_rate, dispatch.bytes / byte_rate);
}

/// An empty dispatch hands its barrier on.
void drop_empty(std::vector<Dispatch>& dispatches) {
  bool owed = false;
  for (Dispatch& dispatch : dispatches) {
    dispatch.barrier |= owed;
    owed = dispatch.barrier && dispatch.groups == 0;
  }
  std::erase_if(dispatches, [](const Dispatch& dispatch) { return dispatch.groups == 0; });
}

}  // namespace

Itinerary::Itinerary(std::vector<Dispatch> dispatches, DeviceClass device_class, int compute_units,
                     uint32_t most_groups)
    : dispatches_(std::move(dispatches)) {
  drop_empty(dispatches_);
  double queued = 0;
  for (uint32_t i = 0; i < dispatches_.size(); ++i) {
    count_arguments(dispatches_[i]);
    const uint32_t groups = dispatches_[i].groups;
    const double seconds = estimated_seconds(dispatches_[i], device_class, compute_units);
    // Equal pieces, so that none is too small to fill the device.
    const double pieces = std::ceil(
        std::max(seconds / kSecondsPerSubmission, static_cast<double>(groups) / most_groups));
    const auto length = static_cast<uint32_t>(std::max(1.0, std::ceil(groups / pieces)));
    for (uint32_t first = 0; first < groups;) {
      Piece piece{i, first, std::min(length, groups - first)};
      double cost = seconds * piece.groups / groups;
      if (submissions_.empty() || queued + cost > kSecondsPerSubmission) {
        submissions_.emplace_back();
        queued = 0;
      }
      submissions_.back().push_back(piece);
      queued += cost;
      first += piece.groups;
    }
  }
}

void Itinerary::count_arguments(const Dispatch& dispatch) {
  ensure(dispatch.call ||
             (dispatch.kernel && dispatch.kernel->parameters == dispatch.arguments.size()),
         "the {} arguments of '{}' do not match its kernel", dispatch.arguments.size(),
         dispatch.name);
  for (const ir::Argument& argument : dispatch.arguments) {
    if (argument.kind == ir::Argument::Kind::Literal) continue;
    size_t& needed =
        argument.kind == ir::Argument::Kind::Buffer ? buffers_needed_ : scalars_needed_;
    needed = std::max<size_t>(needed, argument.slot + 1);
  }
}

void Itinerary::check(const Bindings& bindings) const {
  ensure(bindings.buffers.size() >= buffers_needed_ && bindings.scalars.size() >= scalars_needed_,
         "a recording needs {} buffers and {} scalars, and was given {} and {}", buffers_needed_,
         scalars_needed_, bindings.buffers.size(), bindings.scalars.size());
}

void testing::set_flop_rate(double flops_per_second) { forced_flop_rate = flops_per_second; }

}  // namespace anydnn::runtime
