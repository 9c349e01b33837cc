#include <unistd.h>

#include <cstdlib>
#include <mutex>

#include "backends/vulkan/compiler.h"
#include "backends/vulkan/runner.h"
#include "backends/vulkan/transfers.h"
#include "backends/vulkan/vulkan.h"
#include "core/fail.h"
#include "runtime/matrix_check.h"
#include "runtime/profiler.h"

namespace anydnn::vulkan {
namespace {

class VulkanDevice;

/// Every open device, as a list that needs neither a lock nor a destructor.
std::atomic<VulkanDevice*> last_opened = nullptr;

void drain_devices();

class VulkanDevice final : public runtime::Gpu {
 public:
  explicit VulkanDevice(const Chip& chip) : context_(chip) {
    info_ = chip.info;
    capabilities_ = chip.capabilities;
    capabilities_.matrix_units = runtime::working_matrix_units(*this);
    capabilities_.matrix_row_operations &= !capabilities_.matrix_units.empty();
    // Opening is no part of the user's work.
    totals().kernels_compiled = totals().submissions = totals().host_syncs = 0;
    while (!last_opened.compare_exchange_weak(opened_before_, this)) {
    }
    runtime::profiling();  // its exit handler must be older than ours, so that it runs later
    std::atexit(drain_devices);
  }

  const std::string& identity() const override { return context_.chip.identity; }

  std::unique_ptr<runtime::Memory> allocate(uint64_t bytes) override {
    if (bytes > capabilities_.largest_allocation) return nullptr;
    auto memory = std::make_unique<TensorMemory>(*this);
    if (!memory->allocate(Purpose::Tensors, std::max<uint64_t>(bytes, 1))) return nullptr;
    return memory;
  }

  void upload(runtime::Address target, std::span<const std::byte> source) override {
    if (source.empty()) return;
    check_range(target, source.size());
    std::lock_guard lock(mutex_);
    transfers_.upload(target, source);
  }

  void download(runtime::Address source, std::span<std::byte> target) override {
    if (target.empty()) return wait();
    check_range(source, target.size());
    std::lock_guard lock(mutex_);
    transfers_.download(source, target);
    count_sync();
  }

  void wait() override {
    std::lock_guard lock(mutex_);
    queue_.finish();
    count_sync();
  }

  std::vector<const runtime::CompiledKernel*> compile(std::span<const ir::Kernel* const> kernels,
                                                      std::string& error) override {
    return compiler_.compile(kernels, error);
  }

  std::unique_ptr<runtime::Recording> record(std::vector<runtime::Dispatch> dispatches) override {
    return std::make_unique<Recording>(*this, std::move(dispatches));
  }

  void submit(runtime::Recording& recording, const runtime::Bindings& bindings) override {
    auto& ours = static_cast<Recording&>(recording);
    if (ours.script.dispatches().empty()) return;
    std::lock_guard lock(mutex_);
    if (runtime::profiling() && context_.chip.timestamp_bits > 0) {
      runner_.profile(ours.script, bindings);
    } else {
      runner_.replay(ours.script, ours.replays, bindings);
    }
  }

  double time(runtime::Recording& recording, const runtime::Bindings& bindings) override {
    const Script& script = static_cast<Recording&>(recording).script;
    if (script.dispatches().empty()) return 0;
    std::lock_guard lock(mutex_);
    double seconds = runner_.time(script, bindings);
    count_sync();
    return seconds;
  }

  /// Lets submitted work finish. Returns the next device to drain.
  VulkanDevice* drain() noexcept {
    // A forked child has none of the driver's threads, and would wait for ever.
    if (getpid() != process_) return nullptr;
    std::unique_lock lock(mutex_, std::try_to_lock);  // a signal handler may have called exit()
    if (lock) wait_quietly(queue_.submitted());
    return opened_before_;
  }

 private:
  struct TensorMemory : Buffer {
    explicit TensorMemory(VulkanDevice& device) : Buffer(device.context_), device(device) {}
    ~TensorMemory() override {
      if (!address) return;
      std::lock_guard lock(device.mutex_);
      device.wait_quietly(device.queue_.submitted() + device.queue_.has_copies());
    }
    VulkanDevice& device;
  };

  struct Recording : runtime::Recording {
    Recording(VulkanDevice& device, std::vector<runtime::Dispatch> dispatches)
        : device(device), script(device.context_, std::move(dispatches)) {}
    ~Recording() override {
      std::lock_guard lock(device.mutex_);
      for (Replay& replay : replays) device.runner_.retire(std::move(replay));
    }
    VulkanDevice& device;
    const Script script;
    std::vector<Replay> replays;
  };

  static void check_range(runtime::Address address, uint64_t bytes) {
    ensure(address.memory && address.offset + bytes <= address.memory->size,
           "a transfer of {} bytes at offset {} leaves its allocation", bytes, address.offset);
  }

  /// For destructors. The queue keeps its error, and the next call that can throw does.
  void wait_quietly(uint64_t submission) noexcept {
    try {
      queue_.wait_for(submission);
    } catch (const std::exception& error) {
      log(LogLevel::Warning, error.what());
    }
  }

  /// A wait with nothing submitted since the last one is no synchronisation.
  void count_sync() {
    if (std::exchange(synced_at_, queue_.submitted()) != queue_.submitted()) ++totals().host_syncs;
  }

  const Context context_;
  Compiler compiler_{context_, totals()};
  const pid_t process_ = getpid();
  VulkanDevice* opened_before_ = nullptr;

  std::mutex mutex_;  // guards the rest
  Queue queue_{context_, totals()};
  Transfers transfers_{context_, queue_};
  Runner runner_{context_, queue_};
  uint64_t synced_at_ = 0;
};

void drain_devices() {
  for (VulkanDevice* device = last_opened; device;) device = device->drain();
}

// Drivers tear down their static objects at exit, under any work still in flight, and some make
// those objects later than any atexit() of ours. The main thread's locals go before all of them.
const bool drains_with_main_thread = [] {
  thread_local struct Drain {
    ~Drain() { drain_devices(); }
  } drain;
  return true;
}();

runtime::FoundDevice found_device(const Chip& chip) {
  const Capabilities& can = chip.capabilities;
  double gibibytes = static_cast<double>(chip.info.memory_bytes) / (1 << 30);
  // Matrix units multiply a card's speed; memory only breaks ties.
  double speed = can.compute_units * (can.matrix_units.empty() ? 1 : 3) + gibibytes / 1024;
  return {chip.info, chip.device_class, speed, chip.uuid,
          [chip] { return std::make_unique<VulkanDevice>(chip); }};
}

}  // namespace

std::vector<runtime::FoundDevice> discover(const Settings& settings) {
  std::vector<runtime::FoundDevice> found;
  auto add = [&](Chip chip) {
    chip.info.id = text("vulkan:{}", found.size());
    found.push_back(found_device(chip));
  };
  auto add_unusable = [&](const std::string& reason) {
    add({.info = {.name = "a Vulkan driver", .reason = reason}});
  };
  const Instance& vulkan = instance();
  std::string problem = vulkan.failure;
  std::vector<VkPhysicalDevice> handles;
  try {
    if (vulkan.handle)
      handles = enumerate(VkPhysicalDevice{}, vulkan.EnumeratePhysicalDevices, vulkan.handle);
  } catch (const Error& error) {
    problem = text("no Vulkan driver found a GPU ({})", error.what());
  }
  for (VkPhysicalDevice handle : handles) {
    try {
      add(inspect(handle, settings));
    } catch (const Error& error) {
      add_unusable(error.what());
    }
  }
  if (found.empty() && problem.empty()) problem = "no Vulkan driver found a GPU";
  if (!vulkan.complaints.empty()) {
    problem += text("{}the loader reports: {}", problem.empty() ? "" : "; ", vulkan.complaints);
  }
  if (!problem.empty()) add_unusable(problem);
  return found;
}

}  // namespace anydnn::vulkan
