#include "graph/plan/plan.h"

#include <algorithm>
#include <climits>

#include "core/fail.h"
#include "core/settings.h"
#include "graph/fusion/rewrites.h"

namespace anydnn::graph {
namespace {

constexpr int kHotUses = 3;
constexpr int kBuffersPerTask = 24;
/// Several modest arenas fit a fragmented pool better than one huge one.
constexpr uint64_t kArenaLimit = uint64_t{256} << 20;

}  // namespace

std::vector<Operand> buffers_of(const Task& task) {
  std::vector<Operand> operands = outputs_of(task);
  for (const Operand& input : inputs_of(task)) {
    if (input.kind == OperandKind::Buffer) operands.push_back(input);
  }
  return operands;
}

Plan::Plan(runtime::Device& device, Trace trace, PlanOptions options)
    : device_(device), options_(options), slots_(trace.slots) {
  remove_dead_nodes(trace);
  if (options.fusion) {
    bypass_copies(trace);
    remove_dead_nodes(trace);
    narrow_to_what_is_read(trace);
  }
  checks_indices = std::ranges::any_of(trace.nodes, [](const Node& node) {
    const PrimitiveKind kind = node.primitive.kind;
    return (kind == PrimitiveKind::Gather || is_scatter(kind)) && node.primitive.label != kInRange;
  });
  int buffers = kBuffersPerTask;
  // Two are kept for the fault record and scratch space.
  if (device.gpu()) buffers = std::min(buffers, device.capabilities().buffers_per_kernel - 2);
  tasks_ = fuse(trace, {options.fusion, buffers});
  if (!options.kernels.is_repeatable) stand_ins_.obey_switches(options.kernels.forced_candidate);
  build();
  ++device.totals().plans_built;
  if (logs(LogLevel::Info)) {
    log(LogLevel::Info,
        text("planned {} operations as {} launches", trace.nodes.size(), executable_->launches));
  }
}

void Plan::build() {
  executable_ = make_executable(device_, tasks_, slots_, stand_ins_.recipes(), options_.kernels);
  has_run_ = is_stale_ = false;
  buffer_count = static_cast<int>(slots_.size() + 1 + executable_->scratch.size());
  place_temporaries();
}

std::vector<Temporary> Plan::lifetimes() const {
  std::vector<Temporary> used;
  std::vector<int> known(slots_.size(), -1);
  for (size_t i = 0; i < tasks_.size(); ++i) {
    const auto [first, last] = executable_->waves[i];
    for (const Operand& operand : buffers_of(tasks_[i].task)) {
      if (known[operand.slot] < 0) {
        known[operand.slot] = static_cast<int>(used.size());
        used.push_back({operand.slot, slots_[operand.slot].bytes, first, last});
      }
      Temporary& item = used[known[operand.slot]];
      item.first_wave = std::min(item.first_wave, first);
      item.last_wave = std::max(item.last_wave, last);
      item.bytes = std::max<uint64_t>(item.bytes, operand.layout.end() * size_of(operand.dtype));
    }
  }
  return used;
}

void Plan::place_temporaries() {
  // An input that nothing reads after the plan lends its memory once it has been used, and a
  // result lends its own until it is written.
  std::vector<Temporary> lenders;
  temporaries.clear();
  for (Temporary item : lifetimes()) {
    const Slot& slot = slots_[item.slot];
    if (slot.external) item.first_wave = 0;
    if (slot.live) item.last_wave = INT_MAX;
    if (!slot.external || !slot.live)
      (slot.external || slot.live ? lenders : temporaries).push_back(item);
  }
  const std::vector<Temporary> lodged = place_in_lenders(temporaries, std::move(lenders));
  // Libraries want their scratch space better aligned than an input need be.
  temporaries.insert(temporaries.end(), executable_->scratch.begin(), executable_->scratch.end());
  arenas = place_in_arenas(temporaries,
                           std::min(kArenaLimit, device_.capabilities().largest_allocation));
  temporaries.insert(temporaries.end(), lodged.begin(), lodged.end());
}

void Plan::prepare_run() {
  for (const auto& [task, message] : executable_->failures) {
    log(LogLevel::Warning,
        text("the built-in kernel takes {} back: {}", describe(tasks_[task].task), message));
    stand_ins_.withdraw(task);
    is_stale_ = true;
  }
  if (++uses_ >= kHotUses && !is_tuned_) tune();
  is_stale_ |= stand_ins_.review();
  if (is_stale_) build();
}

void Plan::tune() {
  if (options_.kernels.follows_timings() && settings().enabled(Feature::Tuning)) {
    stand_ins_.invite();  // first, so that libraries load while the built-in kernels are tuned
    try {
      is_stale_ |= executable_->tune();
    } catch (const Error& error) {  // the run itself will tell if the device is lost
      log(LogLevel::Warning, text("a plan stays untuned: {}", error.what()));
    }
  }
  is_tuned_ = true;
}

std::vector<bool> Plan::slots_written(int first, int end) const {
  std::vector<bool> written(slots_.size());
  for (int i = first; i < std::min<int64_t>(end, std::ssize(tasks_)); ++i) {
    for (const Operand& output : outputs_of(tasks_[i].task)) written[output.slot] = true;
  }
  return written;
}

bool Plan::dismiss_libraries() {
  if (stand_ins_.recipes().empty()) return false;
  stand_ins_.dismiss();
  is_stale_ = true;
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
