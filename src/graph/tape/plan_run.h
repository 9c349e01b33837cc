#pragma once

#include <exception>
#include <optional>
#include <unordered_set>

#include "graph/plan/guards.h"
#include "graph/tape/capture.h"

namespace anydnn::graph {

/// One run of a tape's oldest records, from its capture until all of it is queued. It must end
/// before the tape drops them.
class PlanRun {
 public:
  PlanRun(const Tape& tape, int count) : capture_(tape, count), count_(count) {}

  const Capture& capture() const { return capture_; }
  int count() const { return count_; }

  /// Obtains all of the run's memory. A failure leaves no trace.
  void bind(runtime::Device& device, Plan& plan, runtime::Address fault);
  /// After it has thrown, call it again or abandon().
  void queue(bool precedes_download);
  /// Whether a queue() that threw had begun any of the work.
  bool is_midway() const { return is_queued_ || plan_->reach().begun > 0; }
  /// Gives the results their memory.
  void finish();
  /// Forgets a run that threw, if it has written only to memory of its own. Returns whether it did.
  bool take_back();
  /// Marks the storages that may be half written as failed. Returns all that may have changed.
  std::unordered_set<const Storage*> abandon(const std::exception_ptr& reason);

 private:
  const Capture capture_;
  const int count_;
  Plan* plan_ = nullptr;
  std::optional<Guards> guards_;
  std::vector<runtime::Address> buffers_;
  std::vector<runtime::Block> blocks_;  // the arenas, then the results in order
  size_t first_result_ = 0;
  bool is_queued_ = false;
};

}  // namespace anydnn::graph
