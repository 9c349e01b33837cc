#include "backends/cpu/cpu.h"
#include "graph/executable.h"
#include "runtime/profiler.h"

namespace anydnn::graph {
namespace {

class CpuExecutable : public Executable {
 public:
  CpuExecutable(runtime::Device& device, const std::vector<OrderedTask>& tasks, int fault_slot)
      : device_(device), fault_slot_(fault_slot) {
    for (const OrderedTask& ordered : tasks) {
      waves.push_back({launches, launches});
      if (is_idle(ordered.task)) continue;
      kernels_.push_back({cpu::prepare(ordered.task), describe(ordered.task)});
      ++launches;
    }
  }

  void run(const runtime::Bindings& bindings, bool /*replay*/) override {
    pointers_.clear();
    for (const runtime::Address& address : bindings.buffers) {
      pointers_.push_back(address.memory ? address.host() : nullptr);
    }
    const cpu::Arguments arguments{pointers_, bindings.scalars,
                                   reinterpret_cast<IndexFault*>(pointers_[fault_slot_])};
    const bool profiling = runtime::profiling();
    for (const auto& [kernel, name] : kernels_) {
      const double start = profiling ? runtime::profile_clock() : 0;
      kernel->run(arguments);
      if (profiling) {
        runtime::profile_kernel(device_.info().id, name, start, runtime::profile_clock() - start);
      }
    }
  }

 private:
  struct Named {
    std::unique_ptr<cpu::Kernel> kernel;
    std::string name;
  };

  runtime::Device& device_;
  int fault_slot_;
  std::vector<Named> kernels_;
  std::vector<std::byte*> pointers_;
};

}  // namespace

std::unique_ptr<Executable> make_cpu_executable(runtime::Device& device,
                                                const std::vector<OrderedTask>& tasks,
                                                const std::vector<Slot>& slots) {
  return std::make_unique<CpuExecutable>(device, tasks, static_cast<int>(slots.size()));
}

}  // namespace anydnn::graph
