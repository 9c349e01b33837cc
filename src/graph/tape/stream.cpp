#include "graph/tape/stream.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/platform.h"
#include "runtime/failures.h"
#include "runtime/fork.h"
#include "runtime/interrupt.h"

namespace anydnn::graph {
namespace {

constexpr size_t kMaxPlans = 256;
/// In nodes. A shorter one is recorded in about the time of two more submissions.
constexpr int64_t kShortestStep = 256;
/// A step of a few recorded functions gains nothing, and must not leave cuts for another's work.
constexpr int64_t kFewestRecords = 16;
/// A run that waits for a download also waits for its records to be dropped. More would take longer
/// than the submission that it saves.
constexpr int kMostHeldRecords = 64;
/// The tape keeps uploads alive, so it runs early when they pile up.
constexpr uint64_t kMaxEarlyBytes = uint64_t{256} << 20;

}  // namespace

bool HeadStart::is_due_before(const Routine& routine) {
  const bool is_due = routine.has_anchor && nodes_ >= marks_[0];
  if (is_due) marks_[0] = std::exchange(marks_[1], INT64_MAX);
  nodes_ += std::ssize(routine.nodes);
  ++records_;
  return is_due;
}

void HeadStart::note_wait() {
  if (nodes_ == 0) return;
  const bool repeats = nodes_ == last_step_ && nodes_ >= kShortestStep && nodes_ < Tape::kWindow &&
                       records_ >= kFewestRecords;
  // The first cut serves a host that is faster than the device, and the second a slower one.
  marks_[0] = repeats ? nodes_ / 5 : INT64_MAX;
  marks_[1] = repeats ? nodes_ / 4 * 3 : INT64_MAX;
  last_step_ = std::exchange(nodes_, 0);
  records_ = 0;
}

Stream& Stream::of(runtime::Device& device) {
  thread_local Stream* last = nullptr;
  if (last && &last->device_ == &device) return *last;
  static std::mutex streams_mutex;
  // Never destroyed, since tensors may outlive every static object.
  static auto& streams = *[] {
    static auto* const all = new std::unordered_map<runtime::Device*, Stream*>;
    platform::on_fork_in_child([] {
      last = nullptr;
      for (const auto& [device, stream] : *all) {
        stream->was_busy_at_fork_ = !std::unique_lock(stream->mutex, std::try_to_lock);
      }
    });
    return all;
  }();
  if (device.gpu()) runtime::refuse_inherited_driver(device.info().id);
  std::scoped_lock lock(streams_mutex);
  auto found = streams.find(&device);
  if (found == streams.end()) found = streams.emplace(&device, new Stream(device)).first;
  if (found->second->was_busy_at_fork_)
    runtime::refuse_in_child(device.info().id, "while another thread was using it");
  last = found->second;
  return *last;
}

void Stream::append(const Primitive& primitive, std::span<const Argument> outputs,
                    std::span<const Argument> inputs) {
  tape_.append(primitive, outputs, inputs);
  run_what_is_due();
}

void Stream::append(const RoutinePtr& routine, std::span<const Use> uses,
                    std::span<const uint64_t> scalars) {
  tape_.append(routine, uses, scalars);
  run_what_is_due();
}

void Stream::run_what_is_due() {
  const int last = tape_.size() - 1;
  // The cpu device works on the recording thread, so it would gain nothing.
  if (head_start_.is_due_before(tape_.routine(last)) && device_.gpu()) {
    const runtime::Pausable pausable;
    run(last);
  }
  if (tape_.is_full()) run_while_full();
}

void Stream::run_while_full() {
  const runtime::Pausable pausable;
  while (!is_stalled_ && tape_.is_full()) run(tape_.choose_cut());
}

void Stream::resume() {
  while (is_stalled_) {
    end_stall();
    run(0);
    run_while_full();
  }
}

void Stream::allocate(Storage& storage) {
  if (bytes_allocated_early_ > kMaxEarlyBytes) flush();
  try {
    assign(storage, device_.pool().allocate(storage.bytes));
  } catch (const Error&) {
    flush();  // frees whatever only the tape holds
    assign(storage, device_.pool().allocate(storage.bytes));
  }
}

void Stream::assign(Storage& storage, runtime::Block block) {
  storage.block = std::move(block);
  storage.address = storage.block.address();
  storage.bytes_written = storage.bytes;
  bytes_allocated_early_ += storage.bytes;
}

void Stream::start() {
  formulas.settle_unused();
  const runtime::Pausable pausable;
  run(tape_.size());
}

void Stream::flush(bool precedes_download) {
  formulas.settle_unused();
  do {
    end_stall();
    run(tape_.size(), precedes_download && tape_.size() <= kMostHeldRecords);
  } while (is_stalled_);
}

void Stream::flush_to_wait(bool by_download) {
  flush(by_download);
  head_start_.note_wait();
}

void Stream::run(int count, bool precedes_download) {
  bytes_allocated_early_ = 0;
  const int later = tape_.size() - count;
  if (run_ && !is_stalled_) queue_run(false);
  while (!is_stalled_ && (count = tape_.size() - later) > 0) {
    int ready = count_ready(count);
    if (ready < count || error_) {  // each optimiser's step is then judged by itself
      judge_first_step();
      ready = count_ready(tape_.end_of_step(count));
    }
    ready == 0 ? give_up_first(missing_contents(0))
               : start_run(ready, precedes_download && ready == count);
  }
}

void Stream::start_run(int count, bool precedes_download) {
  Plan* plan = nullptr;
  try {
    run_.emplace(tape_, count);
    with_all_memory(device_, [&] {
      Plan& found = plan_for(run_->capture());
      found.prepare_run();
      plan = &found;
    });
    try {
      run_->bind(device_, *plan, fault_address());
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::OutOfMemory || !plan->dismiss_libraries()) throw;
      run_->bind(device_, *plan, fault_address());
    }
  } catch (const runtime::Pause&) {
    run_.reset();
    return stall();
  } catch (...) {
    run_.reset();
    // A compiler that is short of memory would only have more to compile.
    const std::exception_ptr reason = std::current_exception();
    return recover(count, reason, plan || !runtime::is_lack_of_memory(reason));
  }
  may_have_fault_ |= plan->checks_indices;
  queue_run(precedes_download);
}

void Stream::queue_run(bool precedes_download) {
  try {
    with_all_memory(device_, [&] { run_->queue(precedes_download); });
  } catch (const runtime::Pause&) {
    return stall();
  } catch (...) {
    return recover_run(std::current_exception());
  }
  const int count = run_->count();
  run_->finish();
  run_.reset();
  for (int i = 0; i < count; ++i) {
    if (OptimizerStep* step = tape_.step(i); step && !step->has_begun() && is_update(i)) {
      step->note_update();
    }
    const Routine::Port* port = tape_.routine(i).ports.data();
    for (const Binding& binding : tape_.bindings(i)) {
      const uint64_t bytes = port++->bytes_written;
      if (bytes == 0) continue;
      Storage& storage = *binding.storage;
      if (storage.failure) storage.failure = nullptr;
      if (storage.bytes_written < storage.bytes) storage.bytes_written += bytes;
    }
  }
  tape_.drop(count);
}

Plan& Stream::plan_for(const Capture& capture) {
  auto found = plans_.find(capture.key());
  if (found == plans_.end()) {
    auto plan = std::make_unique<Plan>(device_, capture.trace(), capture.options());
    if (plans_.size() == kMaxPlans) {
      plans_.erase(
          std::ranges::min_element(plans_, {}, [](auto& entry) { return entry.second.last_use; }));
    }
    found = plans_.emplace(capture.key(), CachedPlan{std::move(plan)}).first;
  }
  found->second.last_use = ++clock_;
  return *found->second.plan;
}

runtime::Address Stream::fault_address() {
  if (!fault_) {
    runtime::Block block = device_.pool().allocate(sizeof(IndexFault));
    clear_fault(block.address());
    fault_ = std::move(block);
  }
  return fault_.address();
}

void Stream::clear_fault(runtime::Address fault) {
  const IndexFault none{};
  device_.upload(fault, std::as_bytes(std::span(&none, 1)));
}

void Stream::raise_errors() {
  IndexFault fault{};
  if (may_have_fault_) {
    device_.download(fault_.address(), std::as_writable_bytes(std::span(&fault, 1)));
    if (fault.label_plus_one != 0) clear_fault(fault_.address());
    may_have_fault_ = false;
  }
  raise_failure();
  if (fault.label_plus_one != 0) {
    fail(ErrorKind::IndexOutOfRange, "{}: index {} is out of range for a dimension of size {}",
         label_name(fault.label_plus_one - 1), fault.index, fault.extent);
  }
}

}  // namespace anydnn::graph
