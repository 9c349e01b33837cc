#pragma once

#include <algorithm>
#include <cstdint>

#include "core/integers.h"

namespace anydnn::cpu {

/// The number of processors that this process may run on.
int thread_count();

/// The entry points of an OpenMP runtime, which GNU's, LLVM's and Intel's all have.
struct OpenMp {
  void (*parallel)(void (*work)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
};

/// Runs this thread's loops on OpenMP's threads for a moment. They spin after a library has used
/// them, and would take the cores from our own.
void borrow_threads(const OpenMp& openmp);

void run_in_parallel(int64_t count, void (*call)(const void* body, int64_t item), const void* body);

/// Calls body(item) for every item in [0, count), in any order and on any threads, and rethrows
/// the first exception. A call that finds the pool busy runs on its own thread.
template <typename Body>
void parallel_for(int64_t count, const Body& body) {
  if (count == 1) return body(int64_t{0});
  run_in_parallel(
      count, [](const void* erased, int64_t item) { (*static_cast<const Body*>(erased))(item); },
      &body);
}

/// Calls body(first, last) on ranges that cover [0, count). `cost` is roughly the number of
/// elements that one item touches. The ranges do not depend on the number of threads.
template <typename Body>
void parallel_ranges(int64_t count, int64_t cost, const Body& body) {
  constexpr int64_t kWorthAThread = 1 << 15;
  const int64_t length = ceil_div(kWorthAThread, std::max<int64_t>(cost, 1));
  parallel_for(ceil_div(count, length),
               [&](int64_t range) { body(range * length, std::min(count, (range + 1) * length)); });
}

}  // namespace anydnn::cpu
