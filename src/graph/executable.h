#pragma once

#include <memory>
#include <vector>

#include "graph/arena.h"
#include "graph/fusion.h"
#include "runtime/gpu.h"

namespace anydnn::graph {

/// Tasks made ready for one device. Its buffers are the trace's slots, then the device's
/// IndexFault, then scratch space.
class Executable {
 public:
  virtual ~Executable() = default;

  /// `replay` allows reusing the commands of an earlier run.
  virtual void run(const runtime::Bindings& bindings, bool replay) = 0;
  /// Times the candidates of tasks that have not been tuned. Returns whether a choice changed,
  /// in which case the tasks should be made ready again.
  virtual bool tune() { return false; }

  struct Waves {
    int first, last;
  };
  /// When each task runs. Everything in one wave may run at the same time.
  std::vector<Waves> waves;
  std::vector<Temporary> scratch;
  int launches = 0;
};

std::unique_ptr<Executable> make_cpu_executable(runtime::Device& device,
                                                const std::vector<OrderedTask>& tasks,
                                                const std::vector<Slot>& slots);

/// A `forced_candidate` other than -1 overrides the tuner.
std::unique_ptr<Executable> make_gpu_executable(runtime::Gpu& gpu,
                                                const std::vector<OrderedTask>& tasks,
                                                const std::vector<Slot>& slots,
                                                int forced_candidate);

/// Whether later writes have left a task with nothing to store.
inline bool is_idle(const Task& task) { return task.program && task.program->stores.empty(); }

/// The buffer operands that a task reads or writes.
std::vector<const Operand*> buffers_of(const Task& task);

}  // namespace anydnn::graph
