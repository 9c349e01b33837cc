#include "ir/hip.h"

#include "core/fail.h"
#include "ir/amdgcn.h"
#include "ir/c_family.h"

namespace anydnn::ir {
namespace {

// HIP's own uint2 and uint4 are classes, which differ between releases and compile slowly.
constexpr const char* kPrelude = R"(typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef uint words2 __attribute__((vector_size(8)));
typedef uint words4 __attribute__((vector_size(16)));
#define uint2 words2
#define uint4 words4
#define INLINE static __device__ __forceinline__
#define BARRIER(scope, wait) \
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, scope), wait(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, scope)
template <typename T> INLINE T exact_add(T a, T b) {
#pragma clang fp contract(off)
  return a + b;
}
template <typename T> INLINE T exact_sub(T a, T b) {
#pragma clang fp contract(off)
  return a - b;
}
template <typename T> INLINE T exact_mul(T a, T b) {
#pragma clang fp contract(off)
  return a * b;
}
INLINE float fast_exp2(float x) {
#if __has_builtin(__builtin_amdgcn_exp2f)
  return __builtin_amdgcn_exp2f(x);
#else
  return __builtin_exp2f(x);
#endif
}
INLINE uint half_bits(float x) { return __builtin_bit_cast(ushort, (_Float16)x); }
INLINE uint compare_swap(uint* place, uint expected, uint desired) {
  __hip_atomic_compare_exchange_strong(place, &expected, desired, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  return expected;
}
)";

constexpr const char* kThread = "__builtin_amdgcn_workitem_id_x()";

/// The compiler's built-in for a float32 operation. Without its last letter, it is float64's.
const char* float_builtin(Op op) {
  switch (op) {
    case Op::Min: return "fminf";
    case Op::Max: return "fmaxf";
    case Op::Abs: return "fabsf";
    case Op::Floor: return "floorf";
    case Op::Ceil: return "ceilf";
    case Op::Trunc: return "truncf";
    case Op::RoundEven: return "rintf";
    case Op::Fma: return "fmaf";
    default: return nullptr;
  }
}

/// The cheapest instruction that reads `word` from the thread whose number differs by `mask`.
std::string shuffle(const std::string& word, uint64_t mask) {
  constexpr uint64_t kSwizzleWidth = 32;
  if (mask < 4) {  // DPP names the source of each of four neighbours, in two bits
    constexpr uint64_t kIdentity = 0b11'10'01'00, kInEachField = 0b01'01'01'01;
    return text("__builtin_amdgcn_mov_dpp({}, {}, 15, 15, true)", word,
                kIdentity ^ mask * kInEachField);
  }
  if (mask < kSwizzleWidth) {  // the pattern holds five bits each to and, or and xor with
    return text("__builtin_amdgcn_ds_swizzle({}, {})", word, (kSwizzleWidth - 1) | mask << 10);
  }
  return text("__builtin_amdgcn_ds_bpermute((({} & 63) ^ {}) * 4, {})", kThread, mask, word);
}

class Hip : public CFamily {
 public:
  Hip(const Kernel& kernel, MatrixLayout layout) : CFamily(kernel, "", ""), layout_(layout) {}

  std::string type_name(Type type) const override { return cuda_type_name(type); }

  std::string preamble() const override {
    std::string result = kPrelude + amdgcn_functions(kernel_, layout_, "INLINE");
    result += text(
        "extern \"C\" __global__ __attribute__((amdgpu_flat_work_group_size({0}, {0})))\nvoid ",
        kernel_.threads);
    result += cuda_signature(kernel_) + " {\n";
    for (size_t i = 0; i < kernel_.shared.size(); ++i) {
      result += text("  __shared__ {} shared{}[{}];\n", type_name(kernel_.shared[i].element), i,
                     kernel_.shared[i].count);
    }
    return result;
  }

  std::string spell(const Instruction& instruction,
                    std::span<const std::string> args) const override {
    if (std::string own = spell_amdgcn(instruction, args); !own.empty()) return own;
    if (is_float(instruction.type)) {
      if (std::string maths = spell_maths(instruction, args); !maths.empty()) return maths;
    }
    const Type type = instruction.type;
    switch (instruction.op) {
      case Op::GroupId: return "(__builtin_amdgcn_workgroup_id_x() + first_group)";
      case Op::ThreadId: return kThread;
      case Op::Min: return text("{0} < {1} ? {0} : {1}", args[0], args[1]);
      case Op::Max: return text("{0} < {1} ? {1} : {0}", args[0], args[1]);
      case Op::MulHigh: return text("(uint)((unsigned long long){} * {} >> 32)", args[0], args[1]);
      case Op::IsNan: return call("__builtin_isnan", args);
      case Op::PackHalves: return text("half_bits({}) | half_bits({}) << 16", args[0], args[1]);
      case Op::UnpackHalf:
        return text("(float)__builtin_bit_cast(_Float16, (ushort)({} >> {}))", args[0],
                    16 * instruction.immediate);
      case Op::MakeWords: return text("{}{{{}}}", type_name(type), list_of(args));
      case Op::Word:
        if (type == Type::Words4) break;
        return text("{}[{}]", args[0], instruction.immediate);
      case Op::AtomicAdd:
        return text("__hip_atomic_fetch_add({}, {}, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)",
                    address(instruction, args, type_name(type_of(instruction, 2))), args[2]);
      case Op::AtomicCompareSwap:
        return text("compare_swap({}, {}, {})", address(instruction, args, "uint"), args[2],
                    args[3]);
      case Op::Barrier: return "BARRIER(\"workgroup\", __builtin_amdgcn_s_barrier)";
      case Op::SubgroupBarrier: return "BARRIER(\"wavefront\", __builtin_amdgcn_wave_barrier)";
      case Op::SubgroupAny:  // 33 compares for inequality
        return text("__builtin_amdgcn_uicmp({}, 0, 33) != 0", args[0]);
      case Op::ShuffleXor:
        return bitcast(shuffle(bitcast(args[0], type, Type::I32), instruction.immediate), Type::I32,
                       type);
      default: break;
    }
    return CFamily::spell(instruction, args);
  }

 private:
  static std::string list_of(std::span<const std::string> args) {
    const std::string parenthesised = call("", args);
    return parenthesised.substr(1, parenthesised.size() - 2);
  }

  /// Nothing for what CFamily spells. That includes roots of float64, which need HIP's library.
  static std::string spell_maths(const Instruction& instruction,
                                 std::span<const std::string> args) {
    const Op op = instruction.op;
    const char* exact = exact_name(instruction);
    if (exact && op != Op::Fma) return call(exact, args);
    // This leaves the choice to the compiler: on Polaris, a fused one runs at a quarter of the
    // rate.
    if (!exact && op == Op::Fma) return text("{} * {} + {}", args[0], args[1], args[2]);
    if (const char* builtin = float_builtin(op)) {
      std::string name = text("__builtin_{}", builtin);
      if (instruction.type == Type::F64) name.pop_back();
      return call(name, args);
    }
    if (instruction.type == Type::F64) return {};
    switch (op) {
      case Op::Sqrt: return call("__builtin_amdgcn_sqrtf", args);
      case Op::Rsqrt: return call("__builtin_amdgcn_rsqf", args);
      case Op::Exp2: return call("fast_exp2", args);
      default: return {};
    }
  }

  std::string bitcast(const std::string& value, Type /*from*/, Type to) const override {
    return text("__builtin_bit_cast({}, {})", type_name(to), value);
  }

  const MatrixLayout layout_;
};

}  // namespace

std::string print_hip(const Kernel& kernel, MatrixLayout layout) {
  return print(kernel, Hip(kernel, layout));
}

}  // namespace anydnn::ir
