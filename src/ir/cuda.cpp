#include "ir/cuda.h"

#include <string_view>

#include "core/fail.h"
#include "ir/c_family.h"
#include "ir/ptx.h"

namespace anydnn::ir {
namespace {

// A cast between floats and words would convert, and this copies the bits.
constexpr const char* kPrelude = R"(typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
#define INLINE static __device__ __forceinline__
#define SHARED_ADDRESS(pointer) (uint)__cvta_generic_to_shared(pointer)
template <typename To, typename From> INLINE To as(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}
INLINE float fast_exp2(float x) {
  float r;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x));
  return r;
}
)";

constexpr const char* kWaitForEarlierKernels =
    R"(  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
)";

const char* function_name(Op op) {
  switch (op) {
    case Op::MulHigh: return "__umulhi";
    case Op::Exp2: return "fast_exp2";
    case Op::Barrier: return "__syncthreads";
    case Op::SubgroupBarrier: return "__syncwarp";
    default: return nullptr;
  }
}

class Cuda : public CFamily {
 public:
  Cuda(const Kernel& kernel, int compute_capability)
      : CFamily(kernel, "", ""), compute_capability_(compute_capability) {}

  std::string type_name(Type type) const override { return cuda_type_name(type); }

  std::string preamble() const override {
    std::string result = kPrelude + ptx_functions(kernel_, compute_capability_, "INLINE");
    result += text("extern \"C\" __global__ void __launch_bounds__({}) {} {{\n{}", kernel_.threads,
                   cuda_signature(kernel_), shared_arrays());
    return compute_capability_ >= kFirstWithEarlyStart ? result + kWaitForEarlierKernels : result;
  }

  std::string spell(const Instruction& instruction,
                    std::span<const std::string> args) const override {
    if (std::string ptx = spell_ptx(instruction, args); !ptx.empty()) return ptx;
    if (const char* name = function_name(instruction.op)) return call(name, args);
    // The compiler never fuses or regroups the forms that name their rounding, as __fadd_rn does.
    if (const char* name = exact_name(instruction); name && instruction.op != Op::Fma) {
      const std::string_view operation = name + std::string_view("exact_").size();
      return call(text("__{}{}_rn", instruction.type == Type::F32 ? "f" : "d", operation), args);
    }
    switch (instruction.op) {
      case Op::GroupId: return "(blockIdx.x + first_group)";
      case Op::ThreadId: return "threadIdx.x";
      case Op::MakeWords: return call("make_" + type_name(instruction.type), args);
      case Op::AtomicAdd:
        return text("atomicAdd({}, {})",
                    address(instruction, args, type_name(type_of(instruction, 2))), args[2]);
      case Op::AtomicCompareSwap:
        return text("atomicCAS({}, {}, {})", address(instruction, args, "uint"), args[2], args[3]);
      case Op::SubgroupAny: return text("__any_sync(~0u, {}) != 0", args[0]);
      case Op::ShuffleXor:
        return text("__shfl_xor_sync(~0u, {}, {})", args[0], instruction.immediate);
      default: return CFamily::spell(instruction, args);
    }
  }

 private:
  std::string bitcast(const std::string& value, Type /*from*/, Type to) const override {
    return text("as<{}>({})", type_name(to), value);
  }

  /// The widest elements come first, so that all are aligned with no padding.
  std::string shared_arrays() const {
    std::string result = "  extern __shared__ __align__(16) char shared[];\n";
    uint32_t offset = 0;
    for (int bytes : {16, 8, 4}) {
      for (size_t i = 0; i < kernel_.shared.size(); ++i) {
        const auto [element, count] = kernel_.shared[i];
        if (size_of(element) != bytes) continue;
        result += text("  {0}* shared{1} = ({0}*)(shared + {2});\n", type_name(element), i, offset);
        offset += bytes * count;
      }
    }
    return result;
  }

  const int compute_capability_;
};

}  // namespace

const char* cuda_type_name(Type type) {
  constexpr const char* kNames[] = {
      "void",  "bool",   "int",   "uint",  "long long", "unsigned long long",
      "float", "double", "uint2", "uint4", "uint8",     "char*"};
  ensure(type <= Type::Pointer, "CUDA and HIP have no opaque matrices");
  return kNames[static_cast<int>(type)];
}

std::string cuda_signature(const Kernel& kernel) {
  std::string result = text("{}(", kCudaEntryPoint);
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    result += text("{} p{}, ", cuda_type_name(kernel.parameters[i]), i);
  }
  return result + "uint first_group)";
}

std::string print_cuda(const Kernel& kernel, int compute_capability) {
  return print(kernel, Cuda(kernel, compute_capability));
}

}  // namespace anydnn::ir
