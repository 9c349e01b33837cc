// What hipRTC gives a kernel, for the host's compiler. As there, a chip has only its own built-ins.
// The double of hipRTC defines TARGET, THREADS, WAVE and the chip's features.
// Compiled kernels are cached: after a change here, delete build/tests/hip/cache.
#pragma once
// NOLINTBEGIN(bugprone-reserved-identifier)

#include "machine.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static __attribute__((section("lds")))
#define __HIP_MEMORY_SCOPE_AGENT 4

static const doubles::Machine* machine;

static double sqrt(double x) { return __builtin_sqrt(x); }
static double rsqrt(double x) { return 1 / __builtin_sqrt(x); }
static float __builtin_amdgcn_sqrtf(float x) { return __builtin_sqrtf(x); }
static float __builtin_amdgcn_rsqf(float x) { return 1 / __builtin_sqrtf(x); }

#define __builtin_amdgcn_workitem_id_x() (+machine->thread)
#define __builtin_amdgcn_workgroup_id_x() (+machine->group)

// One thread runs at a time.
template <typename T>
static T __hip_atomic_fetch_add(T* place, T value, int /*order*/, int /*scope*/) {
#ifndef HAS_FLOAT_ATOMICS
  static_assert(!__is_same(T, float), "this chip has no float atomics");
#endif
  const T before = *place;
  *place += value;
  return before;
}
#define __hip_atomic_compare_exchange_strong(place, expected, desired, order, failure, scope) \
  __atomic_compare_exchange_n(place, expected, desired, false, order, failure)

static int meet(doubles::Meeting meeting, int source = 0, int word = 0) {
  doubles::Registers registers;
  registers.meeting = meeting;
  registers.source = source;
  registers.word = word;
  machine->meet(&registers);
  return registers.word;
}

static void __builtin_amdgcn_fence(int /*order*/, const char* /*scope*/) {}
static void __builtin_amdgcn_s_barrier() { meet(doubles::Meeting::Barrier); }
static void __builtin_amdgcn_wave_barrier() { meet(doubles::Meeting::WaveBarrier); }

static int __builtin_amdgcn_ds_bpermute(int byte_address, int word) {
  return meet(doubles::Meeting::Permute, byte_address / 4 % WAVE, word);
}

/// Only the comparison for inequality. The result has a bit for each lane.
static unsigned long long __builtin_amdgcn_uicmp(unsigned a, unsigned b, int comparison) {
  unsigned long long lanes = 0;
  for (int lane = 0; lane < WAVE; ++lane) {
    lanes |= (meet(doubles::Meeting::Permute, comparison == 33 ? lane : -1, a != b) & 1ull) << lane;
  }
  return lanes;
}

/// Only the mode of bit masks, which works within 32 lanes.
static int __builtin_amdgcn_ds_swizzle(int word, int pattern) {
  const int lane = machine->thread % WAVE;
  const int source = (lane & pattern & 31 | pattern >> 5 & 31) ^ pattern >> 10 & 31;
  return meet(doubles::Meeting::Permute, pattern >> 15 ? -1 : lane & 32 | source, word);
}

/// Only quad_perm, with every row and bank enabled.
static int __builtin_amdgcn_mov_dpp(int word, int control, int rows, int banks, bool /*zero*/) {
  const int lane = machine->thread % WAVE;
  const bool known = control < 256 && rows == 15 && banks == 15;
  return meet(doubles::Meeting::Permute, known ? lane & ~3 | control >> lane % 4 * 2 & 3 : -1,
              word);
}

#define MATRIX_BUILTIN(name, instruction, Element, factor_bytes, sum_bytes, ...)            \
  static auto __builtin_amdgcn_##name(Element __attribute__((vector_size(factor_bytes))) a, \
                                      Element __attribute__((vector_size(factor_bytes))) b, \
                                      float __attribute__((vector_size(sum_bytes))) c,      \
                                      ##__VA_ARGS__) {                                      \
    doubles::Registers registers = {doubles::Meeting::instruction};                         \
    registers.bfloat = __is_same(Element, short);                                           \
    __builtin_memcpy(registers.a, &a, sizeof a);                                            \
    __builtin_memcpy(registers.b, &b, sizeof b);                                            \
    __builtin_memcpy(registers.c, &c, sizeof c);                                            \
    machine->meet(&registers);                                                              \
    __builtin_memcpy(&c, registers.c, sizeof c);                                            \
    return c;                                                                               \
  }

// MFMA's three modifiers must be a literal 0, which is the only integer that makes a pointer.
#define NO_MODIFIERS void*, void*, void*

#ifdef HAS_WMMA_RDNA3
MATRIX_BUILTIN(wmma_f32_16x16x16_f16_w32, WmmaRdna3, _Float16, 32, 32)
MATRIX_BUILTIN(wmma_f32_16x16x16_bf16_w32, WmmaRdna3, short, 32, 32)
#endif
#ifdef HAS_WMMA_RDNA4
MATRIX_BUILTIN(wmma_f32_16x16x16_f16_w32_gfx12, WmmaRdna4, _Float16, 16, 32)
MATRIX_BUILTIN(wmma_f32_16x16x16_bf16_w32_gfx12, WmmaRdna4, short, 16, 32)
#endif
#ifdef HAS_MFMA
MATRIX_BUILTIN(mfma_f32_16x16x16f16, Mfma, _Float16, 8, 16, NO_MODIFIERS)
MATRIX_BUILTIN(mfma_f32_16x16x16bf16_1k, Mfma, short, 8, 16, NO_MODIFIERS)
#endif

extern char __start_lds[] __attribute__((weak, visibility("hidden")));
extern char __stop_lds[] __attribute__((weak, visibility("hidden")));

template <auto kernel>
struct Entry;

template <typename... Parameters, void (*kernel)(Parameters...)>
struct Entry<kernel> {
  // Braces, unlike a call, evaluate their arguments in order.
  explicit Entry(Parameters... values) { kernel(values...); }

  static void run(const doubles::Machine* running, void** parameters) {
    machine = running;
    Entry{*static_cast<Parameters*>(*parameters++)...};
  }

  static doubles::CodeObject describe() {
    static const int bytes[] = {sizeof(Parameters)...};
    static const bool is_pointer[] = {__is_same(Parameters, char*)...};
    return {TARGET,     THREADS, sizeof...(Parameters), bytes, is_pointer, __start_lds,
            __stop_lds, run};
  }
};

#define EXPORT_KERNEL(name)                                                                 \
  extern "C" __attribute__((visibility("default"))) doubles::CodeObject describe_##name() { \
    return Entry<name>::describe();                                                         \
  }
// NOLINTEND(bugprone-reserved-identifier)
