// Waiting for a device that may never answer.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <mutex>
#include <string>

#include "anydnn/error.h"
#include "runtime/discovery.h"

namespace anydnn::runtime {

/// Whether a device can still be used. Safe from any thread.
class Health {
 public:
  explicit Health(std::string device) : device_(std::move(device)) {}

  /// Throws the error that ended the device's use, if one has.
  void check() const;
  /// Ends its use for good, and throws.
  [[noreturn]] void give_up(const std::string& cause);

 private:
  const std::string device_;
  std::once_flag once_;
  std::atomic<bool> is_lost_ = false;
  std::string message_;
};

/// Tells whether latency counts for more than throughput. Not safe from several threads.
class Rhythm {
 public:
  void note_run() { ++runs_; }
  void note_wait() { runs_ = 0; }
  bool has_waited_lately() const { return runs_ < kFewRuns; }

 private:
  /// The most that a loop which waits in every round makes between its waits.
  static constexpr size_t kFewRuns = 3;
  size_t runs_ = 0;
};

/// The time limit of one wait: ANYDNN_TIMEOUT, for each of `submissions`. With 0 there is none.
class Patience {
 public:
  explicit Patience(Health& health, size_t submissions = 1);

  /// Call it whenever the device turns out to be still busy. It throws a Pause if one is due, and
  /// gives the device up at the limit. Returns the seconds waited so far.
  double spend();
  /// The device has finished some of its work.
  void renew() { waited_ = 0; }

 private:
  Health& health_;
  const double limit_;
  double waited_ = 0;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

/// For drivers whose own waits have no time limit.
void poll_until(const std::function<bool()>& is_done, Patience patience, DeviceClass device_class);

/// For destructors. If the wait fails the device may still be at work, so whatever it uses must be
/// left to it. A lost device says so again at its next use.
bool wait_quietly(const std::function<void()>& wait) noexcept;

}  // namespace anydnn::runtime
