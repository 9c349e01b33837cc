#pragma once

#include <atomic>
#include <thread>

namespace anydnn_torch {

/// For what every operation locks and two threads seldom want at once. It takes half the atomic
/// instructions of a mutex.
class SpinLock {
 public:
  void lock() {
    while (is_held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_held_ = false;
};

}  // namespace anydnn_torch
