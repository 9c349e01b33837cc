#include <mutex>

#include "backends/vulkan/compiler.h"
#include "backends/vulkan/runner.h"
#include "backends/vulkan/transfers.h"
#include "backends/vulkan/vulkan.h"
#include "core/fail.h"
#include "runtime/limits.h"
#include "runtime/profiler.h"
#include "runtime/short_copy.h"

namespace anydnn::vulkan {
namespace {

class VulkanDevice final : public runtime::Gpu {
 public:
  explicit VulkanDevice(const Chip& chip) : context_(chip) {
    info_ = chip.info;
    capabilities_ = chip.capabilities;
    if (!capabilities_.unified_memory) {
      if (const auto kernel = runtime::ShortCopy::compile(*this)) transfers_.use(*kernel);
    }
    finish_opening();
  }

  const std::string& identity() const override { return context_.chip.identity; }
  bool dozes() const override {
    return context_.chip.device_class != runtime::DeviceClass::SoftwareRasteriser;
  }

  std::unique_ptr<runtime::Memory> allocate(uint64_t bytes) override {
    auto memory = std::make_unique<TensorMemory>(*this);
    if (!memory->allocate(Purpose::Tensors, std::max<uint64_t>(bytes, 1))) return nullptr;
    return memory;
  }

  void upload(runtime::Address target, std::span<const std::byte> source) override {
    if (source.empty()) return;
    runtime::check_range(target, source.size());
    std::lock_guard lock(mutex_);
    transfers_.upload(target, source);
  }

  void download(runtime::Address source, std::span<std::byte> target) override {
    if (target.empty()) return wait();
    runtime::check_range(source, target.size());
    std::lock_guard lock(mutex_);
    transfers_.download(source, target);
    // Unlike a wait, it has put a barrier before the host.
    if (capabilities_.unified_memory || context_.chip.maps_small_tensors) pool().note_rest();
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
    if (ours.progress > 0) {
      runner_.run_once(ours.script, bindings, ours.progress);
    } else if (runtime::profiling() && context_.chip.timestamp_bits > 0) {
      runner_.profile(ours.script, bindings, ours.progress);
    } else {
      runner_.replay(ours.script, ours.replays, bindings, ours.progress);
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

  void drain() noexcept override {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock) runtime::wait_quietly([&] { queue_.wait_for(queue_.submitted()); });
  }

 private:
  struct TensorMemory : Buffer {
    explicit TensorMemory(VulkanDevice& device) : Buffer(device.context_), device(device) {}
    ~TensorMemory() override {
      if (!address) return;
      std::lock_guard lock(device.mutex_);
      if (!runtime::wait_quietly([&] { device.queue_.finish(); })) abandon();
    }
    VulkanDevice& device;
  };

  struct Recording : runtime::Recording {
    Recording(VulkanDevice& device, std::vector<runtime::Dispatch> dispatches)
        : device(device),
          script(device.context_, std::move(dispatches),
                 device.context_.chip.capabilities.unified_memory) {}
    ~Recording() override {
      std::lock_guard lock(device.mutex_);
      for (Replay& replay : replays) device.runner_.retire(std::move(replay));
    }
    VulkanDevice& device;
    const Script script;
    std::vector<Replay> replays;
  };

  /// A wait with nothing submitted since the last one is no synchronisation.
  void count_sync() {
    if (std::exchange(synced_at_, queue_.submitted()) != queue_.submitted()) ++totals().host_syncs;
  }

  const Context context_;
  Compiler compiler_{*this, context_};

  std::mutex mutex_;  // guards the rest
  Queue queue_{context_, totals()};
  Runner runner_{context_, queue_};
  Transfers transfers_{context_, queue_, runner_};
  uint64_t synced_at_ = 0;
};

runtime::FoundDevice found_device(const Chip& chip) {
  return {.info = chip.info,
          .device_class = chip.device_class,
          .speed = runtime::rough_speed(chip.info, chip.capabilities),
          .uuid = chip.uuid,
          .open = [chip] { return std::make_unique<VulkanDevice>(chip); },
          .pci = chip.pci};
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
