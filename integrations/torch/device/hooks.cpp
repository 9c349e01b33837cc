// What PyTorch asks of an accelerator: the current device, streams, events, pinned memory, timers.
// A device runs its work in the order of the calls, so all its streams are one.
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/ApproximateClock.h>
#include <torch/csrc/profiler/stubs/base.h>

#include <chrono>
#include <set>

#include "device/generator.h"
#include "device/storage.h"

namespace anydnn_torch {
namespace {

using Clock = std::chrono::steady_clock;

void synchronize(c10::DeviceIndex index) { check(anydnn_device_synchronize(open_device(index))); }

/// An event is passed once the host has waited for its device. One that is timed waits at once.
struct Event {
  c10::DeviceIndex device;
  std::optional<Clock::time_point> passed;

  void wait() {
    if (passed) return;
    synchronize(device);
    passed = Clock::now();
  }
  double milliseconds_until(const Event& later) const {
    TORCH_CHECK(passed && later.passed, "both events must have been recorded with timing");
    return std::chrono::duration<double, std::milli>(*later.passed - *passed).count();
  }
};

class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kAnydnn; }
  c10::Device getDevice() const override { return {kAnydnn, current_device()}; }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    current_device() = or_current(device.index());
  }
  void setDevice(c10::Device device) const override {
    TORCH_CHECK(device.index() <= 0 || device.index() < device_count(), "there is no device ",
                device, "; the number of devices is ", device_count());
    uncheckedSetDevice(device);
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }
  c10::DeviceIndex deviceCount() const noexcept override {
    try {
      return static_cast<c10::DeviceIndex>(device_count());
    } catch (const std::exception&) {
      return 0;  // using the device reports why
    }
  }

  c10::Stream getStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, {kAnydnn, or_current(device.index())});
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream getNewStream(c10::Device device, int) const override { return getStream(device); }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool) const override {
    return getStream(device);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override { return stream; }
  void synchronizeDevice(c10::DeviceIndex index) const override { synchronize(index); }
  void synchronizeStream(const c10::Stream& stream) const override {
    synchronize(stream.device_index());
  }
  bool queryStream(const c10::Stream& stream) const override {
    synchronizeStream(stream);
    return true;
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex,
              c10::EventFlag flag) const override {
    Event now{stream.device_index()};
    if (flag == c10::EventFlag::BACKEND_DEFAULT) now.wait();
    delete static_cast<Event*>(std::exchange(*event, new Event(now)));
  }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void*, const c10::Stream&) const override {}
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) static_cast<Event*>(event)->wait();
  }
  bool queryEvent(void* event) const override {
    synchronizeEvent(event);
    return true;
  }
  double elapsedTime(void* first, void* second, c10::DeviceIndex) const override {
    return static_cast<Event*>(first)->milliseconds_until(*static_cast<Event*>(second));
  }
};

/// The library copies host memory at the call, so pinned memory is plain memory that is listed.
class PinnedAllocator final : public c10::Allocator {
 public:
  static PinnedAllocator& instance() {
    static auto* allocator = new PinnedAllocator;
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    void* data = c10::alloc_cpu(bytes);
    const std::scoped_lock lock(mutex_);
    if (data != nullptr) blocks_.insert(data);
    return {data, data, release, c10::Device(c10::kCPU)};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
  bool holds(const void* data) {
    if (is_forked_child()) return false;
    const std::scoped_lock lock(mutex_);
    return blocks_.contains(data);
  }

 private:
  static void release(void* data) {
    if (!is_forked_child()) {  // a thread that is gone may hold the lock
      const std::scoped_lock lock(instance().mutex_);
      instance().blocks_.erase(data);
    }
    c10::free_cpu(data);
  }

  std::mutex mutex_;
  std::set<const void*> blocks_;
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return deviceCount() > 0; }
  c10::DeviceIndex deviceCount() const override { return Guard().deviceCount(); }
  c10::DeviceIndex getCurrentDevice() const override { return current_device(); }
  void setCurrentDevice(c10::DeviceIndex index) const override {
    Guard().setDevice({kAnydnn, index});
  }
  c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
    return Guard().exchangeDevice({kAnydnn, index}).index();
  }
  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override {
    return exchangeDevice(index);
  }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return is_any_device_open(); }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return default_generator(index);
  }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return new_generator(index);
  }
  bool isPinnedPtr(const void* data) const override {
    // Where PyTorch has CUDA, empty(pin_memory=True) takes CUDA's memory whatever the accelerator.
    return PinnedAllocator::instance().holds(data) || at::detail::getCUDAHooks().isPinnedPtr(data);
  }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &PinnedAllocator::instance(); }
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    resize_storage(*storage.unsafeGetStorageImpl(), bytes);
  }
};

/// The profiler's device times. It waits around each operation, which therefore runs unfused.
class Timers final : public torch::profiler::impl::ProfilerStubs {
 public:
  using Stamp = torch::profiler::impl::ProfilerVoidEventStub;

  void record(c10::DeviceIndex* device, Stamp* stamp, int64_t* cpu_ns) const override {
    auto event = std::make_shared<Event>(Event{current_device()});
    if (device != nullptr) *device = event->device;
    if (cpu_ns != nullptr) *cpu_ns = c10::getTime();
    event->wait();
    *stamp = std::move(event);
  }
  float elapsed(const Stamp* first, const Stamp* second) const override {
    const auto& start = *static_cast<Event*>(first->get());
    return static_cast<float>(1e3 * start.milliseconds_until(*static_cast<Event*>(second->get())));
  }
  bool enabled() const override { return true; }
  void onEachDevice(std::function<void(int)> visit) const override { visit(current_device()); }
  void synchronize() const override { anydnn_torch::synchronize(-1); }
  void mark(const char*) const override {}
  void rangePush(const char*) const override {}
  void rangePop() const override {}
};

[[maybe_unused]] const bool kRegistered = [] {
  const c10::impl::DeviceGuardImplRegistrar guard(kAnydnn, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  torch::profiler::impl::registerPrivateUse1Methods(new Timers);
  return true;
}();

}  // namespace
}  // namespace anydnn_torch
