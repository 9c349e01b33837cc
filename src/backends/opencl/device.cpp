#include "backends/opencl/device.h"

#include <algorithm>
#include <mutex>

#include "backends/opencl/queue.h"
#include "runtime/feeder.h"
#include "runtime/limits.h"
#include "runtime/llvm_clash.h"
#include "runtime/profiler.h"

namespace anydnn::opencl {
namespace {

/// Keeps the threads of a launch countable in 32 bits, as some drivers need.
constexpr uint32_t kMostGroups = 1 << 21;

Owned<cl_context> create_context(const Chip& chip) {
  const cl_context_properties properties[] = {
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(chip.platform), 0};
  return create("clCreateContext", api().CreateContext, properties, 1, &chip.handle, nullptr,
                nullptr);
}

/// OpenCL 1.2 cannot record commands, so each run queues them again.
struct Recording : runtime::Recording {
  explicit Recording(runtime::Itinerary planned)
      : itinerary(std::make_shared<const runtime::Itinerary>(std::move(planned))) {}
  const std::shared_ptr<const runtime::Itinerary> itinerary;
};

class OpenclDevice final : public runtime::Gpu {
 public:
  explicit OpenclDevice(const Chip& chip) : chip_(chip) {
    info_ = chip.info;
    capabilities_ = chip.capabilities;
    finish_opening();
    is_open_ = true;
  }

  const std::string& identity() const override { return chip_.identity; }
  bool compiles_in_parallel() const override {
    return !chip_.quirks.has(runtime::Quirk::BuildsOneAtATime);
  }

  std::unique_ptr<runtime::Memory> allocate(uint64_t bytes) override {
    bytes = std::max<uint64_t>(bytes, 1);
    const auto lock = enter();
    feeder_.await_rest();  // a job that is stuck may be waiting for the pool to make room
    if (allocated_ + bytes > chip_.memory_budget) return nullptr;
    cl_int status = CL_SUCCESS;
    Owned<cl_mem> handle(
        api().CreateBuffer(context_.get(), CL_MEM_READ_WRITE, bytes, nullptr, &status));
    // Drivers find the memory at a buffer's first use, and a failure then must not be a launch's.
    if (status == CL_SUCCESS) status = timed_queue_.touch(handle.get());
    if (status == CL_OUT_OF_RESOURCES) queue_.finish();  // which throws if it stands for a fault
    if (is_lack_of_memory(status) || status == CL_OUT_OF_RESOURCES) return nullptr;
    check(status, "clCreateBuffer");
    auto buffer = std::make_shared<const Buffer>(Buffer{std::move(handle), ++buffers_made_});
    return std::make_unique<TensorMemory>(std::move(buffer), bytes, allocated_);
  }

  void upload(runtime::Address target, std::span<const std::byte> source) override {
    if (source.empty()) return;
    runtime::check_range(target, source.size());
    const auto write = [this, place = Place(target)](std::span<const std::byte> data) {
      queue_.upload(place.buffer->handle.get(), place.offset, data);
    };
    const auto lock = enter();
    if (!feeder_.is_idle() && feeder_.try_post(write, source)) return;
    feeder_.catch_up();
    write(source);
  }

  void download(runtime::Address source, std::span<std::byte> target) override {
    if (target.empty()) return wait();
    runtime::check_range(source, target.size());
    const auto turn = take_turn();
    queue_.download(Place(source).buffer->handle.get(), source.offset, target);
    rhythm_.note_wait();
    ++totals().host_syncs;
  }

  void wait() override {
    const auto turn = take_turn();
    totals().host_syncs += queue_.busy();
    queue_.finish();
    rhythm_.note_wait();
  }

  std::vector<const runtime::CompiledKernel*> compile(std::span<const ir::Kernel* const> kernels,
                                                      std::string& error) override {
    // Some drivers compile at a launch too, and not all can compile in parallel.
    if (!feeder_.is_idle()) take_turn();
    return compiler_.compile(kernels, error);
  }

  std::unique_ptr<runtime::Recording> record(std::vector<runtime::Dispatch> dispatches) override {
    return std::make_unique<Recording>(runtime::Itinerary(
        std::move(dispatches), chip_.device_class, capabilities_.compute_units, kMostGroups));
  }

  void submit(runtime::Recording& recording, const runtime::Bindings& bindings) override {
    const auto& itinerary = static_cast<Recording&>(recording).itinerary;
    if (itinerary->dispatches().empty()) return;
    itinerary->check(bindings);
    const auto lock = enter();
    size_t& progress = recording.progress;  // in pieces
    if (runtime::profiling() && progress == 0) {
      feeder_.catch_up();
      profile(*itinerary, Operands(bindings), progress);
    } else if (progress > 0 || !is_worth_feeding(bindings) || !try_feeding(itinerary, bindings)) {
      feeder_.catch_up();
      launch(*itinerary, Operands(bindings), progress);
    }
    progress = 0;
    rhythm_.note_run();
    totals().submissions += itinerary->submissions().size();
  }

  double time(runtime::Recording& recording, const runtime::Bindings& bindings) override {
    const runtime::Itinerary& itinerary = *static_cast<Recording&>(recording).itinerary;
    if (itinerary.dispatches().empty()) return 0;
    itinerary.check(bindings);
    const auto turn = take_turn();
    ++totals().host_syncs;
    totals().submissions += itinerary.submissions().size();
    size_t progress = 0;
    return run_timed(itinerary, Operands(bindings), false, progress).back();
  }

  void drain() noexcept override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!runtime::wait_quietly([&] { feeder_.await_rest(); }) || !lock) return;
    for (Queue* queue : {&timed_queue_, &queue_}) {
      if (queue->busy()) runtime::wait_quietly([&] { queue->finish(); });
    }
  }

 private:
  /// The right to post to the feeder. A timed run that threw may still be at work on its queue.
  std::unique_lock<std::mutex> enter() {
    std::unique_lock lock(mutex_);
    health_.check();
    if (timed_queue_.busy()) timed_queue_.finish();
    return lock;
  }

  /// The right to use the queues.
  std::unique_lock<std::mutex> take_turn() {
    std::unique_lock lock = enter();
    feeder_.catch_up();
    return lock;
  }

  /// The feeder adds latency, and gains nothing while the host is waiting for the device anyway.
  bool is_worth_feeding(const runtime::Bindings& bindings) const {
    return is_open_ && !rhythm_.has_waited_lately() && !bindings.precedes_download &&
           !queue_.is_behind();
  }

  bool try_feeding(const std::shared_ptr<const runtime::Itinerary>& itinerary,
                   const runtime::Bindings& bindings) {
    return feeder_.try_post([this, itinerary, operands = Operands(bindings),
                             progress = size_t{0}](std::span<const std::byte>) mutable {
      launch(*itinerary, operands, progress);
    });
  }

  void launch(const runtime::Itinerary& itinerary, const Operands& operands, size_t& progress) {
    size_t number = 0;
    for (const std::vector<runtime::Piece>& pieces : itinerary.submissions()) {
      queue_.pace();
      for (const runtime::Piece& piece : pieces) {
        if (number++ < progress) continue;
        Owned<cl_event> end = queue_.launch(itinerary.dispatches()[piece.dispatch], piece, operands,
                                            &piece == &pieces.back());
        ++progress;
        if (end) queue_.note_submission(std::move(end));
      }
      queue_.flush();
    }
  }

  void profile(const runtime::Itinerary& itinerary, const Operands& operands, size_t& progress) {
    std::vector<std::string> names;
    for (const runtime::Dispatch& dispatch : itinerary.dispatches()) names.push_back(dispatch.name);
    const double queued = runtime::profile_clock();
    reporter_.report(info_.id, names, run_timed(itinerary, operands, true, progress), queued);
  }

  /// Runs and waits. Returns when each dispatch began and ended, in seconds from the first; unless
  /// `each_dispatch`, only those of the first and the last are known.
  std::vector<double> run_timed(const runtime::Itinerary& itinerary, const Operands& operands,
                                bool each_dispatch, size_t& progress) {
    if (queue_.busy()) queue_.finish();
    const std::vector<runtime::Dispatch>& dispatches = itinerary.dispatches();
    std::vector<std::pair<runtime::Piece, Owned<cl_event>>> events;
    for (const std::vector<runtime::Piece>& pieces : itinerary.submissions()) {
      for (const runtime::Piece& piece : pieces) {
        const bool watched =
            each_dispatch || piece.dispatch == 0 || piece.dispatch + 1 == dispatches.size();
        Owned<cl_event> event =
            timed_queue_.launch(dispatches[piece.dispatch], piece, operands, watched);
        ++progress;
        if (watched) events.emplace_back(piece, std::move(event));
      }
      timed_queue_.flush();
    }
    timed_queue_.finish(events.back().second.get());

    auto nanoseconds = [](const Owned<cl_event>& event, cl_profiling_info moment) {
      return query<cl_ulong>(api().GetEventProfilingInfo, event.get(), moment);
    };
    const cl_ulong origin = nanoseconds(events.front().second, CL_PROFILING_COMMAND_START);
    std::vector<double> times(2 * dispatches.size());
    for (const auto& [piece, event] : events) {
      if (piece.first_group == 0) {
        times[2 * piece.dispatch] =
            1e-9 * static_cast<double>(nanoseconds(event, CL_PROFILING_COMMAND_START) - origin);
      }
      times[2 * piece.dispatch + 1] =
          1e-9 * static_cast<double>(nanoseconds(event, CL_PROFILING_COMMAND_END) - origin);
    }
    return times;
  }

  const Chip chip_;
  const Owned<cl_context> context_ = create_context(chip_);
  Compiler compiler_{*this, chip_, context_.get()};
  std::atomic<uint64_t> allocated_ = 0;

  std::mutex mutex_;  // guards the rest, and the arguments of every kernel
  runtime::Health health_{chip_.info.id};
  Queue queue_{chip_, context_.get(), 0, health_};
  /// Timestamps slow a queue down, so they have one of their own.
  Queue timed_queue_{chip_, context_.get(), CL_QUEUE_PROFILING_ENABLE, health_};
  /// Until it is idle, `queue_` and the kernels' arguments are its own.
  runtime::Feeder feeder_{health_, chip_.device_class};
  runtime::Rhythm rhythm_;
  bool is_open_ = false;  // and so will never be destroyed under the feeder
  runtime::RunReporter reporter_;
  uint64_t buffers_made_ = 0;
};

}  // namespace

std::unique_ptr<runtime::Device> open(const Chip& chip) {
  const std::string extensions =
      query_text(api().GetPlatformInfo, chip.platform, CL_PLATFORM_EXTENSIONS);
  if (extensions.find("cl_khr_icd") != std::string::npos) {
    // Such a driver's handles begin with the address of its table of entry points.
    runtime::refuse_clashing_llvm(*reinterpret_cast<const void* const*>(chip.platform));
  }
  return std::make_unique<OpenclDevice>(chip);
}

}  // namespace anydnn::opencl
