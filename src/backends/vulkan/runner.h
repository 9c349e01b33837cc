#pragma once

#include "backends/vulkan/script.h"
#include "runtime/profiler.h"

namespace anydnn::vulkan {

/// A table, and the command buffers that read it. One run at a time can use them.
struct Replay {
  Table table;
  std::vector<VkCommandBuffer> commands;
  uint64_t last_use = 0;
};

/// Runs scripts on the queue.
class Runner {
 public:
  Runner(const Context& context, Queue& queue)
      : context_(context), queue_(queue), tables_(context) {}

  /// Resubmits one of the script's `replays`, adding another only if all are in flight.
  void replay(const Script& script, std::vector<Replay>& replays,
              const runtime::Bindings& bindings);
  /// Runs with timestamps, which reach the profiler when the queue sees the run finished.
  void profile(const Script& script, const runtime::Bindings& bindings);
  /// As Gpu::time().
  double time(const Script& script, const runtime::Bindings& bindings);
  /// Reuses a replay's resources once the device has finished with them.
  void retire(Replay replay);

 private:
  /// Receives timestamps, as seconds after the first.
  using Report = std::function<void(const std::vector<double>&)>;

  void submit(const Script& script, Replay& replay, const runtime::Bindings& bindings);
  void submit_timed(const Script& script, const runtime::Bindings& bindings, Timing timing,
                    Report report);
  std::vector<double> read_timestamps(VkQueryPool pool, uint32_t count) const;

  const Context& context_;
  Queue& queue_;
  Tables tables_;
  runtime::RunReporter reporter_;
};

}  // namespace anydnn::vulkan
