// Each thread of a workgroup is a fiber. A wave runs alone until its next barrier, and so does a
// lane until its wave next meets, so a kernel that lacks a barrier reads stale shared memory.
#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks

#include "emulator.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <vector>

namespace doubles {
namespace {

constexpr size_t kMostThreads = 1024, kWidestWave = 64, kStackBytes = size_t{1} << 20;

/// Only its start takes a ucontext, whose every switch is a system call.
struct Fiber {
  std::jmp_buf place;
  char* stack = nullptr;
  Registers* waits_at = nullptr;  // null once it has finished the kernel
};

Fiber fibers[kMostThreads];
std::jmp_buf scheduler;
Machine machine;
const CodeObject* running_code;
void** running_parameters;

// NOLINTBEGIN(cert-err52-cpp): no frame in between has a destructor
void meet(Registers* registers) {
  Fiber& self = fibers[machine.thread];
  self.waits_at = registers;
  if (_setjmp(self.place) == 0) _longjmp(scheduler, 1);
}

void run_kernels() {
  for (;;) {
    running_code->run(&machine, running_parameters);
    meet(nullptr);
  }
}

/// Lets a thread go on until it next waits.
void resume(unsigned thread) {
  machine.thread = thread;
  if (_setjmp(scheduler) != 0) return;
  Fiber& fiber = fibers[machine.thread];
  if (fiber.stack) _longjmp(fiber.place, 1);
  static char* const stacks =
      static_cast<char*>(mmap(nullptr, kMostThreads * kStackBytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  fiber.stack = stacks + machine.thread * kStackBytes;
  static ucontext_t start;
  getcontext(&start);
  // Stacks that all ended alike would fight over the same lines of the cache.
  start.uc_stack = {fiber.stack, 0, kStackBytes - machine.thread % 256 * 320};
  makecontext(&start, run_kernels, 0);
  setcontext(&start);
}
// NOLINTEND(cert-err52-cpp)

const char* permute(std::span<Registers* const> wave) {
  int words[kWidestWave];
  for (size_t lane = 0; lane < wave.size(); ++lane) words[lane] = wave[lane]->word;
  for (Registers* lane : wave) {
    if (lane->source < 0 || lane->source >= wave.size()) return "a shuffle within the wave";
    lane->word = words[lane->source];
  }
  return nullptr;
}

/// Runs a wave to its next barrier, or to its end.
const char* advance(unsigned first, unsigned count) {
  Registers* lanes[kWidestWave];
  const std::span wave(lanes, count);
  for (;;) {
    for (unsigned lane = 0; lane < count; ++lane) {
      resume(first + lane);
      wave[lane] = fibers[first + lane].waits_at;
    }
    auto is_with_first = [&](const Registers* lane) {
      return lane && wave[0] ? lane->meeting == wave[0]->meeting : lane == wave[0];
    };
    if (!std::ranges::all_of(wave, is_with_first)) return "all lanes at the same instruction";
    if (!wave[0] || wave[0]->meeting == Meeting::Barrier) return nullptr;
    if (wave[0]->meeting == Meeting::WaveBarrier) continue;
    const char* broken = wave[0]->meeting == Meeting::Permute ? permute(wave) : multiply_add(wave);
    if (broken) return broken;
  }
}

const char* run_group(const CodeObject& code, unsigned wave) {
  std::fill(code.shared_begin, code.shared_end, '\xff');  // NaN in every type
  do {
    for (unsigned first = 0; first < code.threads; first += wave) {
      if (const char* broken = advance(first, std::min(wave, code.threads - first))) return broken;
      if (!fibers[first].waits_at != !fibers[0].waits_at) return "all waves at each barrier";
    }
  } while (fibers[0].waits_at);
  return nullptr;
}

}  // namespace

const char* run_grid(const CodeObject& code, unsigned groups, unsigned wave, void** parameters) {
  running_code = &code;
  running_parameters = parameters;
  machine.meet = meet;
  for (machine.group = 0; machine.group < groups; ++machine.group) {
    if (const char* broken = run_group(code, wave)) {
      for (Fiber& fiber : fibers) fiber.stack = nullptr;  // they start afresh
      return broken;
    }
  }
  return nullptr;
}

}  // namespace doubles
