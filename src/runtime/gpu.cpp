#include "runtime/gpu.h"

#include <unistd.h>

#include <cstdlib>

#include "runtime/profiler.h"
#include "runtime/self_test.h"

namespace anydnn::runtime {
namespace {

/// Every open GPU, as a list that needs neither a lock nor a destructor.
struct Opened {
  Gpu* gpu;
  pid_t process;
  Opened* earlier;
};
std::atomic<Opened*> last_opened = nullptr;

void drain_devices() {
  for (Opened* opened = last_opened; opened; opened = opened->earlier) {
    // A forked child has none of the driver's threads, and would wait for ever.
    if (opened->process == getpid()) opened->gpu->drain();
  }
}

// Drivers tear down their static objects at exit, under any work still in flight, and some make
// those objects later than any atexit() of ours. The main thread's locals go before all of them.
const bool drains_with_main_thread = [] {
  thread_local struct Drain {
    ~Drain() { drain_devices(); }
  } drain;
  return true;
}();

}  // namespace

void Gpu::finish_opening() {
  self_test(*this, info_, capabilities_);
  // Opening is no part of the user's work.
  totals().kernels_compiled = totals().submissions = totals().host_syncs = 0;
  auto* opened = new Opened{this, getpid(), nullptr};
  while (!last_opened.compare_exchange_weak(opened->earlier, opened)) {
  }
  profiling();  // its exit handler must be older than ours, so that it runs later
  std::atexit(drain_devices);
}

}  // namespace anydnn::runtime
