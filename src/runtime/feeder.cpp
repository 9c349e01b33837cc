#include "runtime/feeder.h"

#include <system_error>

namespace anydnn::runtime {

bool Feeder::try_post(Job job, std::span<const std::byte> data) {
  if (is_stuck_ || posted_ - done_ == kMostJobs || data.size() > kMostBytes) return false;
  try {
    if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
  } catch (const std::system_error&) {
    return false;
  }
  Slot& slot = slots_[posted_ % kMostJobs];
  slot.data.assign(data.begin(), data.end());
  slot.job = std::move(job);
  ++posted_;
  posted_.notify_one();
  return true;
}

void Feeder::catch_up() {
  await_rest();
  if (!is_stuck_) return;
  work_off();
  is_stuck_ = false;
}

void Feeder::await_rest() {
  // A signal's handler may run on any thread.
  if (is_idle() || thread_.get_id() == std::this_thread::get_id()) return;
  const Patience endless(health_, 0);  // the jobs' own waits have limits
  poll_until([&] { return is_stuck_ || is_idle(); }, endless, device_class_);
}

void Feeder::serve() {
  for (uint32_t seen = 0;;) {
    posted_.wait(seen);
    seen = posted_;
    try {
      if (!is_stuck_) work_off();
    } catch (...) {
      is_stuck_ = true;
    }
  }
}

void Feeder::work_off() {
  for (; !is_idle(); ++done_) {
    Slot& slot = slots_[done_ % kMostJobs];
    slot.job(slot.data);
    slot.job = nullptr;
  }
}

}  // namespace anydnn::runtime
