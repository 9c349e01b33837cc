#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <span>
#include <thread>
#include <vector>

#include "runtime/waiting.h"

namespace anydnn::runtime {

/// Makes slow calls into a driver on a thread of its own, in order, while the program records its
/// next step. Its callers take turns. Once it has taken a job, it must never be destroyed.
class Feeder {
 public:
  static constexpr uint32_t kMostJobs = 8;
  static constexpr size_t kMostBytes = 4 << 20;

  /// One that throws stays first in line, and is called again by the next catch_up().
  using Job = std::function<void(std::span<const std::byte> data)>;

  Feeder(Health& health, DeviceClass device_class) : health_(health), device_class_(device_class) {}

  bool is_idle() const { return done_ == posted_; }
  /// Keeps a copy of `data` for the job. If false, the caller must catch up and do the work itself.
  bool try_post(Job job, std::span<const std::byte> data = {});
  /// Waits until every job is done, or throws what one of them does.
  void catch_up();
  /// Waits only until the thread has left the driver. It needs no turn, so that exit() can call it.
  void await_rest();

 private:
  struct Slot {
    Job job;
    std::vector<std::byte> data;
  };

  void serve();
  void work_off();

  Health& health_;
  const DeviceClass device_class_;
  std::array<Slot, kMostJobs> slots_;
  std::atomic<uint32_t> posted_ = 0, done_ = 0;
  /// A job has failed on the thread, which leaves the rest to the callers.
  std::atomic<bool> is_stuck_ = false;
  std::thread thread_;
};

}  // namespace anydnn::runtime
