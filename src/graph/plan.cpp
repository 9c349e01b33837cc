#include "graph/plan.h"

#include <algorithm>

#include "core/fail.h"
#include "core/settings.h"
#include "graph/dependencies.h"

namespace anydnn::graph {
namespace {

constexpr int kHotUses = 3;
constexpr int kBuffersPerTask = 24;
/// Several modest arenas fit a fragmented pool better than one huge one.
constexpr uint64_t kArenaLimit = uint64_t{256} << 20;

}  // namespace

std::vector<const Operand*> buffers_of(const Task& task) {
  std::vector<const Operand*> operands;
  if (task.program) operands = task.program->operands();
  if (task.anchor) {
    for (const Operand& input : task.anchor->inputs) operands.push_back(&input);
    for (const Operand& output : task.anchor->outputs) {
      if (!task.program) operands.push_back(&output);
    }
  }
  std::erase_if(operands,
                [](const Operand* operand) { return operand->kind != OperandKind::Buffer; });
  return operands;
}

Plan::Plan(runtime::Device& device, Trace trace, PlanOptions options)
    : device_(device), options_(options), slots_(trace.slots) {
  remove_dead_nodes(trace);
  checks_indices = std::ranges::any_of(trace.nodes, [](const Node& node) {
    return node.primitive.kind >= PrimitiveKind::Gather &&
           node.primitive.kind <= PrimitiveKind::ScatterAdd;
  });
  int buffers = kBuffersPerTask;
  // Two are kept for the fault record and scratch space.
  if (device.gpu()) buffers = std::min(buffers, device.capabilities().buffers_per_kernel - 2);
  tasks_ = fuse(trace, {options.fusion, buffers});
  stand_ins_.obey_switches(options.forced_candidate);
  build();
  ++device.totals().plans_built;
  if (logs(LogLevel::Info)) {
    log(LogLevel::Info,
        text("planned {} operations as {} launches", trace.nodes.size(), executable_->launches));
  }
}

void Plan::build() {
  executable_ =
      make_executable(device_, tasks_, slots_, stand_ins_.recipes(), options_.forced_candidate);
  has_run_ = false;
  temporaries = executable_->scratch;
  buffer_count = static_cast<int>(slots_.size() + 1 + temporaries.size());

  std::vector<int> known(slots_.size(), -1);
  for (size_t i = 0; i < tasks_.size(); ++i) {
    const auto [first, last] = executable_->waves[i];
    for (const Operand* operand : buffers_of(tasks_[i].task)) {
      const Slot& slot = slots_[operand->slot];
      if (slot.external || slot.live) continue;
      if (known[operand->slot] < 0) {
        known[operand->slot] = static_cast<int>(temporaries.size());
        temporaries.push_back({operand->slot, slot.bytes, first, last});
      }
      Temporary& temporary = temporaries[known[operand->slot]];
      temporary.first_wave = std::min(temporary.first_wave, first);
      temporary.last_wave = std::max(temporary.last_wave, last);
    }
  }
  arenas = place_in_arenas(temporaries,
                           std::min(kArenaLimit, device_.capabilities().largest_allocation));
}

void Plan::prepare_run() {
  bool changed = !executable_->failures.empty();
  for (const auto& [task, message] : executable_->failures) {
    log(LogLevel::Warning,
        text("the built-in kernel takes {} back: {}", describe(tasks_[task].task), message));
    stand_ins_.withdraw(task);
  }
  if (++uses_ == kHotUses && options_.forced_candidate < 0 && settings().enabled(Feature::Tuning)) {
    stand_ins_.invite();  // first, so that libraries load while the built-in kernels are tuned
    changed |= executable_->tune();
  }
  if (stand_ins_.review() || changed) build();
}

bool Plan::dismiss_libraries() {
  if (stand_ins_.recipes().empty()) return false;
  stand_ins_.dismiss();
  build();
  return true;
}

void Plan::run(const runtime::Bindings& bindings) {
  const bool replay = has_run_ && settings().enabled(Feature::Replay);
  executable_->run(bindings, replay);
  has_run_ = true;
  device_.totals().kernels_launched += executable_->launches;
  if (replay) device_.totals().kernels_replayed += executable_->launches;
}

}  // namespace anydnn::graph
