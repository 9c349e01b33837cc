#include "graph/launches.h"

#include <algorithm>

namespace anydnn::graph {

Launches::Launches(const runtime::Gpu& gpu, const Task& task, const kernels::Candidate& candidate,
                   int fault_slot, int first_scratch_slot)
    : candidate(candidate) {
  kernels::Lowering lowering(gpu.capabilities(), fault_slot, first_scratch_slot);
  kernels::lower(task, candidate, lowering);
  pending = std::move(lowering.launches);
  scratch_bytes = std::move(lowering.scratch_bytes);
  const std::string name = describe(task);
  for (kernels::Launch& launch : pending) {
    const std::string part = dispatches.empty() ? "" : " #" + std::to_string(dispatches.size() + 1);
    dispatches.push_back({nullptr, name + part, launch.groups, std::move(launch.arguments),
                          launch.waits, launch.flops, launch.bytes});
  }
}

bool Launches::refused() const {
  return std::ranges::any_of(dispatches,
                             [](const runtime::Dispatch& item) { return !item.kernel; });
}

std::string compile(runtime::Gpu& gpu, std::span<Launches* const> tasks) {
  std::vector<const ir::Kernel*> kernels;
  for (const Launches* task : tasks) {
    for (const kernels::Launch& launch : task->pending) kernels.push_back(&launch.kernel);
  }
  std::string error;
  const std::vector<const runtime::CompiledKernel*> compiled = gpu.compile(kernels, error);
  auto next = compiled.begin();
  for (Launches* task : tasks) {
    for (size_t i = 0; i < task->pending.size(); ++i) task->dispatches[i].kernel = *next++;
    task->pending = {};
  }
  return error;
}

}  // namespace anydnn::graph
