#include "ir/opencl.h"

#include <algorithm>

#include "core/fail.h"
#include "core/integers.h"
#include "ir/c_family.h"
#include "ir/dpas.h"
#include "ir/ptx.h"

namespace anydnn::ir {
namespace {

// Every device converts halves in memory, with or without cl_khr_fp16.
constexpr const char* kCoreHalves = R"(uint pack_halves(float low, float high) {
  uint word;
  vstore_half2_rte((float2)(low, high), 0, (half*)&word);
  return word;
}
float unpack_half(ushort bits) { return vload_half(0, (const half*)&bits); }
)";

constexpr const char* kIntelSubgroups = R"(#pragma OPENCL EXTENSION cl_intel_subgroups : enable
#define shuffle_xor intel_sub_group_shuffle_xor
#define subgroup_any sub_group_any
#define subgroup_barrier() sub_group_barrier(CLK_LOCAL_MEM_FENCE)
)";

constexpr const char* kKhronosSubgroups = R"(#define shuffle_xor sub_group_shuffle_xor
#define subgroup_any sub_group_any
#define subgroup_barrier() sub_group_barrier(CLK_LOCAL_MEM_FENCE)
)";

// A wave holds consecutive threads, and the instruction counts lanes in bytes. Comparison 33 is
// inequality.
constexpr const char* kAmdSubgroups = R"(uint shuffle_xor(uint value, uint mask) {
  return __builtin_amdgcn_ds_bpermute(4 * (get_local_id(0) % WAVE ^ mask), value);
}
#define subgroup_any(vote) __builtin_amdgcn_uicmp(vote, 0, 33)
void subgroup_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
)";

constexpr const char* kPtxSubgroups = R"(#define SHARED_ADDRESS(pointer) (uint)(size_t)(pointer)
uint shuffle_xor(uint value, uint mask) {
  uint other;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=r"(other) : "r"(value), "r"(mask));
  return other;
}
uint subgroup_any(int vote) {
  uint votes;
  asm volatile("{ .reg .pred p; setp.ne.s32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }"
               : "=r"(votes) : "r"(vote));
  return votes;
}
void subgroup_barrier() { asm volatile("bar.warp.sync -1;" ::: "memory"); }
)";

constexpr const char* kPtxFloatAtomics = R"(void atomic_add_float(global float* sum, float value) {
  asm volatile("red.global.add.f32 [%0], %1;" :: "l"((ulong)sum), "f"(value) : "memory");
}
)";

class Opencl : public CFamily {
 public:
  Opencl(const Kernel& kernel, const OpenclOptions& options)
      : CFamily(kernel, "global ", "local "), options_(options) {}

  std::string type_name(Type type) const override {
    constexpr const char* kNames[] = {"void",  "bool",  "int",   "uint",
                                      "long",  "ulong", "float", "double",
                                      "uint2", "uint4", "uint8", "global uchar*"};
    ensure(type <= Type::Pointer, "OpenCL C has no opaque matrices");
    return kNames[static_cast<int>(type)];
  }

  std::string preamble() const override {
    const bool doubles = uses(Type::F64) || std::ranges::count(kernel_.parameters, Type::F64) > 0;
    return (doubles ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "") + helpers() +
           block() + signature() + declarations();
  }

  std::string spell(const Instruction& instruction,
                    std::span<const std::string> args) const override {
    if (const char* name = exact_name(instruction)) {
      return call(text("{}_{}", name, type_name(instruction.type)), args);
    }
    if (has_ptx()) {
      if (std::string ptx = spell_ptx(instruction, args); !ptx.empty()) return ptx;
      // Other drivers promise nothing of this.
      if (instruction.op == Op::Exp2) return call("native_exp2", args);
    }
    switch (instruction.op) {
      case Op::LaneMultiplyAdd: return spell_dpas(kernel_, args);
      case Op::GroupId: return "group";
      case Op::ThreadId: return "thread";
      // fma() is emulated, very slowly, where the hardware has none.
      case Op::Fma: return text("{} * {} + {}", args[0], args[1], args[2]);
      case Op::MulHigh: return call("mul_hi", args);
      case Op::MakeWords: return call("(" + type_name(instruction.type) + ")", args);
      case Op::PackHalves: return call("pack_halves", args);
      case Op::UnpackHalf:
        return text("unpack_half((ushort)({} >> {}))", args[0], 16 * instruction.immediate);
      case Op::AtomicAdd:
        if (type_of(instruction, 2) == Type::F32) {
          return text("atomic_add_float({}, {})", address(instruction, args, "float"), args[2]);
        }
        return text("atomic_add({}, (uint){})", address(instruction, args, "uint"), args[2]);
      case Op::AtomicCompareSwap:
        return text("atomic_cmpxchg({}, {}, {})", address(instruction, args, "uint"), args[2],
                    args[3]);
      case Op::Barrier:
        return text("barrier(CLK_LOCAL_MEM_FENCE{})",
                    instruction.immediate != 0 ? " | CLK_GLOBAL_MEM_FENCE" : "");
      case Op::SubgroupBarrier: return "subgroup_barrier()";
      case Op::SubgroupAny: return text("subgroup_any((int){}) != 0", args[0]);
      case Op::ShuffleXor:
        return text("as_{}(shuffle_xor(as_uint({}), {}u))", type_name(instruction.type), args[0],
                    instruction.immediate);
      default: return CFamily::spell(instruction, args);
    }
  }

 private:
  bool has_ptx() const { return options_.compute_capability > 0; }
  /// Whether the kernel uses subgroups through an extension, which numbers threads in its own way.
  bool has_standard_subgroups() const {
    return kernel_.subgroup_size > 0 && !has_ptx() && options_.subgroups != OpenclSubgroups::Amd;
  }

  std::string subgroup_functions() const {
    if (has_ptx()) return kPtxSubgroups;
    switch (options_.subgroups) {
      case OpenclSubgroups::Intel: return kIntelSubgroups;
      case OpenclSubgroups::Amd:
        return text("#define WAVE {}\n{}", kernel_.subgroup_size, kAmdSubgroups);
      default: return kKhronosSubgroups;
    }
  }

  std::string bitcast(const std::string& value, Type /*from*/, Type to) const override {
    return text("as_{}({})", type_name(to), value);
  }

  std::string helpers() const {
    std::string result;
    if (has_ptx()) {
      result += ptx_functions(kernel_, options_.compute_capability, "static inline");
    } else if (uses(Op::PackHalves) || uses(Op::UnpackHalf)) {
      result += kCoreHalves;
    }
    if (kernel_.subgroup_size > 0) result += subgroup_functions();
    if (uses(Op::AtomicAdd) && has_ptx()) result += kPtxFloatAtomics;
    for (Type type : {Type::F32, Type::F64}) {
      auto is_exact = [&](const Instruction& item) {
        return item.type == type && exact_name(item);
      };
      if (std::ranges::any_of(kernel_.body, is_exact)) result += exact_functions(type);
    }
    return result;
  }

  /// The standard lets only the operations of one expression be contracted. NVIDIA's assembler
  /// contracts any that do not name their rounding.
  std::string exact_functions(Type type) const {
    const std::string name = type_name(type);
    std::string result =
        text("{0} exact_fma_{0}({0} a, {0} b, {0} c) {{ return fma(a, b, c); }}\n", name);
    for (auto [op, symbol] : {std::pair("add", '+'), {"sub", '-'}, {"mul", '*'}}) {
      const std::string body =
          has_ptx() ? text(R"(asm("{0}.rn.f{1} %0, %1, %2;" : "={2}"(r) : "{2}"(a), "{2}"(b)))", op,
                           8 * size_of(type), name.front())
                    : text("r = a {} b", symbol);
      result +=
          text("{0} exact_{1}_{0}({0} a, {0} b) {{ {0} r; {2}; return r; }}\n", name, op, body);
    }
    return result;
  }

  std::string block() const {
    std::string result = "typedef struct {\n";
    for (int bytes : {8, 4}) {
      for (size_t i = 0; i < kernel_.parameters.size(); ++i) {
        const Type type = kernel_.parameters[i];
        if (size_of(type) != bytes) continue;
        result += text("  {} p{};\n", type_name(type == Type::Pointer ? Type::U64 : type), i);
      }
    }
    result += "  uint first_group;\n";
    if (arguments_.first_group_offset % 8 == 0) result += "  uint padding;\n";
    return result + "} Block;\n";
  }

  std::string signature() const {
    std::string result = text("__attribute__((reqd_work_group_size({}, 1, 1)))\n", kernel_.threads);
    if (has_standard_subgroups() && options_.subgroups != OpenclSubgroups::Khronos) {
      result += text("__attribute__((intel_reqd_sub_group_size({})))\n", kernel_.subgroup_size);
    }
    result += text("kernel void {}(", kOpenclEntryPoint);
    for (size_t i = 0; i < kernel_.parameters.size(); ++i) {
      if (kernel_.parameters[i] == Type::Pointer) result += text("global uchar* buffer{}, ", i);
    }
    return result +
           (arguments_.block_in_buffer ? "global const Block* args) {\n" : "Block args) {\n");
  }

  std::string declarations() const {
    std::string result;
    for (size_t i = 0; i < kernel_.shared.size(); ++i) {
      result += text("  local {} shared{}[{}];\n", type_name(kernel_.shared[i].element), i,
                     kernel_.shared[i].count);
    }
    const char* member = arguments_.block_in_buffer ? "args->" : "args.";
    for (const Instruction& instruction : kernel_.body) {
      if (instruction.op != Op::Parameter) continue;
      const uint64_t i = instruction.immediate;
      result += text("  {0} p{1} = {2}{3}p{1};\n", type_name(instruction.type), i,
                     instruction.type == Type::Pointer ? text("buffer{} + ", i) : "", member);
    }
    const std::string thread =
        has_standard_subgroups()
            ? text("get_sub_group_id() * {} + get_sub_group_local_id()", kernel_.subgroup_size)
            : "get_local_id(0)";
    return result + text("  uint group = get_group_id(0) + {}first_group;\n  uint thread = {};\n",
                         member, thread);
  }

  const OpenclOptions& options_;
  const OpenclArguments arguments_{kernel_};
};

}  // namespace

OpenclArguments::OpenclArguments(const Kernel& kernel) : fields(kernel.parameters.size()) {
  // The wide fields go first, so that none needs padding.
  for (uint32_t bytes : {8, 4}) {
    for (size_t i = 0; i < fields.size(); ++i) {
      if (size_of(kernel.parameters[i]) != bytes) continue;
      fields[i] = {first_group_offset, bytes};
      first_group_offset += bytes;
    }
  }
  block_bytes = round_up(first_group_offset + sizeof(uint32_t), 8);
  buffers = std::ranges::count(kernel.parameters, Type::Pointer);
  block_in_buffer = buffers * size_of(Type::Pointer) + block_bytes > kPortableBytes;
}

std::string OpenclOptions::build_options() const {
  const bool is_khronos =
      subgroups == OpenclSubgroups::KhronosPinned || subgroups == OpenclSubgroups::Khronos;
  // Some drivers print their warnings.
  return text("-cl-std=CL{} -w{}", is_khronos ? "3.0" : "1.2",
              large_registers ? " -cl-intel-enable-auto-large-GRF-mode" : "");
}

std::string print_opencl(const Kernel& kernel, const OpenclOptions& options) {
  return print(kernel, Opencl(kernel, options));
}

}  // namespace anydnn::ir
