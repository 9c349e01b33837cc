#include "graph/tape/plan_run.h"

#include <climits>

#include "core/fail.h"
#include "graph/switches.h"

namespace anydnn::graph {

void PlanRun::bind(runtime::Device& device, Plan& plan, runtime::Address fault) {
  plan_ = &plan;
  blocks_.clear();
  if (switches().guarded) guards_.emplace(device);
  auto obtain = [&](uint64_t bytes) {
    runtime::Block& block = blocks_.emplace_back();
    if (guards_) return guards_->allocate(bytes, block);
    block = device.pool().allocate(bytes);
    return block.address();
  };
  const std::vector<Capture::Entry>& entries = capture_.entries();
  buffers_.assign(plan.buffer_count, {});
  buffers_[capture_.slot_count()] = fault;
  blocks_.reserve(plan.arenas.size() + entries.size());
  if (!guards_) {
    for (uint64_t bytes : plan.arenas) obtain(bytes);
  }
  first_result_ = blocks_.size();
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].slot.external) {
      buffers_[i] = entries[i].storage->address + entries[i].shift;
    } else if (entries[i].slot.live) {
      buffers_[i] = obtain(entries[i].slot.bytes);
    }
  }
  for (const Temporary& item : plan.temporaries) {
    buffers_[item.slot] =
        guards_ ? obtain(item.bytes)
                : (item.lender < 0 ? blocks_[item.arena].address() : buffers_[item.lender]) +
                      item.offset;
  }
}

void PlanRun::queue(bool precedes_download) {
  if (!is_queued_) plan_->run({buffers_, capture_.scalars(), precedes_download});
  is_queued_ = true;
  ensure(!guards_ || guards_->intact(), "a kernel wrote outside its output");
}

void PlanRun::finish() {
  const std::vector<Capture::Entry>& entries = capture_.entries();
  for (size_t i = 0, next = first_result_; i < entries.size(); ++i) {
    if (entries[i].slot.external || !entries[i].slot.live) continue;
    entries[i].storage->block = std::move(blocks_[next++]);
    entries[i].storage->address = buffers_[i];
  }
}

bool PlanRun::take_back() {
  std::vector<bool> changed = plan_->slots_written(0, is_queued_ ? INT_MAX : plan_->reach().begun);
  for (const Temporary& item : plan_->temporaries) {
    if (item.lender >= 0 && changed[item.slot]) changed[item.lender] = true;
  }
  const std::vector<Capture::Entry>& entries = capture_.entries();
  for (size_t i = 0; i < entries.size(); ++i) {
    if (changed[i] && entries[i].slot.external) return false;
  }
  plan_->forget_run();
  return true;
}

std::unordered_set<const Storage*> PlanRun::abandon(const std::exception_ptr& reason) {
  const auto [finished, begun] = is_queued_ ? Executable::Reach{0, INT_MAX} : plan_->reach();
  plan_->forget_run();
  const std::vector<Capture::Entry>& entries = capture_.entries();
  const std::vector<bool> changed = plan_->slots_written(0, begun);
  const std::vector<bool> half_written = plan_->slots_written(finished, begun);
  std::unordered_set<const Storage*> storages;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!changed[i]) continue;
    storages.insert(entries[i].storage);
    if (half_written[i]) entries[i].storage->failure = reason;
  }
  return storages;
}

}  // namespace anydnn::graph
