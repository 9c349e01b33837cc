#include "graph/lowerings.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "libraries/tasks.h"

namespace anydnn::graph {
namespace {

constexpr size_t kMostRemembered = 8192;

/// A task's own numbers for the plan's slots.
struct Slots {
  std::vector<int> buffers, scalars;

  void renumber(Operand& operand) {
    if (operand.kind == OperandKind::Index) return;
    std::vector<int>& known = operand.kind == OperandKind::Buffer ? buffers : scalars;
    const size_t place = std::ranges::find(known, operand.slot) - known.begin();
    if (place == known.size()) known.push_back(operand.slot);
    operand.slot = static_cast<int>(place);
  }

  void restore(ir::Argument& argument, int fault_slot) const {
    if (argument.kind == ir::Argument::Kind::Scalar) argument.slot = scalars[argument.slot];
    if (argument.kind != ir::Argument::Kind::Buffer) return;
    const int past_end = argument.slot - static_cast<int>(buffers.size());
    argument.slot = past_end < 0 ? buffers[argument.slot] : fault_slot + past_end;
  }
};

class Memory {
 public:
  Launches recall(const runtime::Gpu& gpu, const Task& task, const kernels::Candidate& candidate,
                  int fault_slot) {
    std::string name = libraries::exact_key(task) + gpu.identity();
    name.append(reinterpret_cast<const char*>(&candidate), sizeof(candidate));
    const Digest key = digest_of(name);
    std::scoped_lock lock(mutex_);
    if (auto found = launches_.find(key); found != launches_.end()) return found->second;
    if (launches_.size() == kMostRemembered) {
      launches_.clear();
      kernels_.clear();
    }
    Launches launches(gpu, task, candidate, fault_slot, fault_slot + 1);
    for (auto& kernel : launches.pending)
      kernel = kernels_.try_emplace(kernel->digest, kernel).first->second;
    return launches_.emplace(key, std::move(launches)).first->second;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<Digest, Launches, Digest::Hash> launches_;
  /// Tasks of many sizes share one kernel.
  std::unordered_map<Digest, std::shared_ptr<const ir::Kernel>, Digest::Hash> kernels_;
};

}  // namespace

Launches lower_or_recall(const runtime::Gpu& gpu, const Task& task,
                         const kernels::Candidate& candidate, int fault_slot) {
  static Memory& memory = *new Memory;
  Task own = task;
  Slots slots;
  for (Operand* operand : libraries::operands_of(own)) slots.renumber(*operand);
  if (own.anchor && own.program) own.anchor->outputs[0].slot = -1;  // only its shape is read
  Launches launches = memory.recall(gpu, own, candidate, static_cast<int>(slots.buffers.size()));
  for (runtime::Dispatch& dispatch : launches.dispatches) {
    for (ir::Argument& argument : dispatch.arguments) slots.restore(argument, fault_slot);
  }
  return launches;
}

}  // namespace anydnn::graph
