#include <algorithm>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "backends/cuda_hip/compiler.h"
#include "backends/cuda_hip/script.h"
#include "backends/cuda_hip/staging.h"
#include "core/fail.h"
#include "runtime/limits.h"
#include "runtime/profiler.h"
#include "runtime/short_copy.h"

namespace anydnn::cuda_hip {
namespace {

constexpr size_t kMostRunsInFlight = 8;
constexpr size_t kMostCopiedLaunches = 128, kMostCopies = 32;

class Card final : public runtime::Gpu {
 public:
  explicit Card(const Chip& chip) : context_(chip) {
    info_ = chip.info;
    capabilities_ = chip.capabilities;
    identity_ = text("{} {} {}; {}", info_.name, chip.architecture, info_.driver,
                     runtime::fingerprint(capabilities_));
    native_api_ = {driver_.name, chip.major_version, chip.architecture, [this](const auto& work) {
                     const Current current(context_);
                     work();
                   }};
    if (driver_.kernels_reach_pinned_memory) {
      if (const auto kernel = runtime::ShortCopy::compile(*this)) staging_.use(*kernel);
    }
    finish_opening();
  }

  const std::string& identity() const override { return identity_; }
  const runtime::NativeApi* native_api() const override { return &native_api_; }

  std::unique_ptr<runtime::Memory> allocate(uint64_t bytes) override {
    context_.health.check();
    const Current current(context_);
    auto memory = std::make_unique<Allocation>(context_);
    memory->size = std::max<uint64_t>(bytes, 1);
    Pointer address = 0;
    const Status status = driver_.allocate(&address, memory->size);
    if (status == kOutOfMemory) return nullptr;
    driver_.check(status, "allocate memory");
    memory->address = address;
    return memory;
  }

  void upload(runtime::Address target, std::span<const std::byte> source) override {
    if (source.empty()) return;
    runtime::check_range(target, source.size());
    const Turn turn(*this);
    busy_ = true;
    staging_.upload(pointer_to(target), source, rhythm_.has_waited_lately());
  }

  void download(runtime::Address source, std::span<std::byte> target) override {
    if (target.empty()) return wait();
    runtime::check_range(source, target.size());
    const Turn turn(*this);
    busy_ = true;
    staging_.download(source, target);
    note_idle();
  }

  void wait() override {
    const Turn turn(*this);
    finish();
  }

  std::vector<const runtime::CompiledKernel*> compile(std::span<const ir::Kernel* const> kernels,
                                                      std::string& error) override {
    return compiler_.compile(kernels, error);
  }

  std::unique_ptr<runtime::Recording> record(std::vector<runtime::Dispatch> dispatches) override {
    return std::make_unique<Recording>(context_, std::move(dispatches));
  }

  void submit(runtime::Recording& recording, const runtime::Bindings& bindings) override {
    auto& ours = static_cast<Recording&>(recording);
    if (ours.script.itinerary().dispatches().empty()) return;
    const Turn turn(*this);
    retire_runs(kMostRunsInFlight - 1);
    size_t& progress = ours.progress;
    Script& script = progress > 0 ? ours.script : script_for(ours, bindings);
    start(script, bindings);
    Run run;
    if (runtime::profiling() && progress == 0) {
      for (const auto& dispatch : script.itinerary().dispatches())
        run.names.push_back(dispatch.name);
      run.queued = runtime::profile_clock();
      run.marks.emplace_back(context_, Event::Timed::Yes);
      script.launch_each(progress, &run.marks);
    } else {
      // Building a graph costs more than it saves on a recording that runs only once.
      if (std::exchange(ours.has_run, true) && progress == 0) {
        script.prepare_replay();
        script.replay(progress);
      } else {
        script.launch_each(progress);
      }
      // Just after a wait, too little is queued to need an event.
      if (!rhythm_.has_waited_lately()) run.marks.emplace_back(context_);
    }
    rhythm_.note_run();
    if (!run.marks.empty()) runs_.push_back(std::move(run));
    progress = 0;
  }

  double time(runtime::Recording& recording, const runtime::Bindings& bindings) override {
    Script& script = static_cast<Recording&>(recording).script;
    if (script.itinerary().dispatches().empty()) return 0;
    const Turn turn(*this);
    start(script, bindings);
    script.prepare_replay();
    const Event before(context_, Event::Timed::Yes);
    size_t progress = 0;
    script.replay(progress);
    const Event after(context_, Event::Timed::Yes);
    finish();
    return after.seconds_since(before);
  }

  void drain() noexcept override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    const Current current(context_);
    if (busy_) runtime::wait_quietly([&] { finish(); });
  }

 private:
  /// The right to use the stream.
  struct Turn {
    explicit Turn(Card& device) : lock(device.mutex_), current(device.context_) {
      device.context_.health.check();
    }
    std::lock_guard<std::mutex> lock;
    Current current;
  };

  struct Allocation : DeviceMemory {
    explicit Allocation(const Context& context) : context(context) {}
    ~Allocation() override {
      if (address == 0) return;
      const Current current(context);
      if (runtime::wait_quietly([&] { context.await_stream(); })) context.driver.free(address);
    }
    const Context& context;
  };

  struct Recording : runtime::Recording {
    Recording(const Context& context, std::vector<runtime::Dispatch> dispatches)
        : script(context, std::move(dispatches)) {}
    Script script;
    bool has_run = false;
    Digest addresses;  // that `script` last ran with
    /// For other addresses that it has met. Null until they come again.
    std::unordered_map<Digest, std::unique_ptr<Script>, Digest::Hash> copies;
  };

  /// The last mark is its end. A profiled run has one before and after each named dispatch.
  struct Run {
    std::vector<Event> marks;
    std::vector<std::string> names;
    double queued = 0;
  };

  /// A short step can cost less than updating its graph, so one that rotates through a few batches
  /// gets a graph for each.
  Script& script_for(Recording& recording, const runtime::Bindings& bindings) const {
    const auto& dispatches = recording.script.itinerary().dispatches();
    if (dispatches.size() > kMostCopiedLaunches) return recording.script;
    std::vector<Pointer> pointers(bindings.buffers.size());
    std::ranges::transform(bindings.buffers, pointers.begin(), pointer_to);
    const Digest addresses = digest_of(std::as_bytes(std::span(pointers)));
    if (addresses == recording.addresses) return recording.script;
    if (const auto met = recording.copies.find(addresses); met != recording.copies.end()) {
      if (!met->second) {
        met->second = std::make_unique<Script>(
            context_, std::vector<runtime::Dispatch>(dispatches.begin(), dispatches.end()));
      }
      return *met->second;
    }
    if (recording.copies.size() == kMostCopies)
      std::erase_if(recording.copies, [](const auto& copy) { return !copy.second; });
    if (recording.copies.size() < kMostCopies) recording.copies[addresses];
    recording.addresses = addresses;
    return recording.script;
  }

  void start(Script& script, const runtime::Bindings& bindings) {
    script.bind(bindings);
    busy_ = true;
    const size_t submissions = script.itinerary().submissions().size();
    totals().submissions += submissions;
    if (submissions > context_.longest_run) context_.longest_run = submissions;
  }

  void retire_runs(size_t kept) {
    for (; runs_.size() > kept; runs_.pop_front()) {
      const Run& run = runs_.front();
      run.marks.back().wait();
      std::vector<double> times;
      for (size_t i = 0; i < run.names.size(); ++i) {
        times.push_back(i == 0 ? 0 : times.back());
        times.push_back(run.marks[i + 1].seconds_since(run.marks[0]));
      }
      if (!times.empty()) reporter_.report(info_.id, run.names, times, run.queued);
    }
  }

  void finish() {
    context_.await_stream();
    if (busy_) note_idle();
  }

  void note_idle() {
    retire_runs(0);
    rhythm_.note_wait();
    staging_.rewind();
    busy_ = false;
    ++totals().host_syncs;
  }

  const Context context_;
  const Driver& driver_ = context_.driver;
  std::string identity_;
  runtime::NativeApi native_api_;
  Compiler compiler_{*this, context_};

  std::mutex mutex_;  // guards the rest
  Staging staging_{context_};
  std::deque<Run> runs_;
  runtime::Rhythm rhythm_;
  runtime::RunReporter reporter_;
  bool busy_ = false;  // since the last wait
};

}  // namespace

std::unique_ptr<runtime::Device> open_device(const Chip& chip) {
  return std::make_unique<Card>(chip);
}

}  // namespace anydnn::cuda_hip
