#include "ir/ptx.h"

#include <algorithm>

#include "core/fail.h"
#include "ir/printer.h"

namespace anydnn::ir {
namespace {

constexpr int kTuring = 75, kAmpere = 80;

constexpr const char* kUnpackHalf = R"(float unpack_half(uint word) {
  float r;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, low; }" : "=f"(r) : "r"(word));
  return r;
}
)";

constexpr const char* kPackHalvesOneByOne =
    "{ .reg .b16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; "
    "mov.b32 %0, {low, high}; }";

std::string pack(const char* name, const char* code) {
  return text(R"(uint {}(float low, float high) {{
  uint r;
  asm("{}" : "=r"(r) : "f"(low), "f"(high));
  return r;
}}
)",
              name, code);
}

std::string multiply_add(bool bfloat, int compute_capability) {
  auto mma = [&](int depth, const char* factors) {
    return text("mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{1}.f32 {2}, {3}, {2};", depth,
                bfloat ? "bf16" : "f16", "{%0, %1, %2, %3}", factors);
  };
  // Turing sums only half the depth at once, from the same places.
  const std::string code = compute_capability < kAmpere
                               ? mma(8, "{%4, %5}, {%8}") + mma(8, "{%6, %7}, {%9}")
                               : mma(16, "{%4, %5, %6, %7}, {%8, %9}");
  return text(R"(uint4 lane_multiply_add(uint4 a, uint2 b, uint4 c) {{
  uint x = c.x, y = c.y, z = c.z, w = c.w;
  asm volatile("{}"
      : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  c.x = x; c.y = y; c.z = z; c.w = w;
  return c;
}}
)",
              code);
}

std::string load_blocks(bool transposed) {
  return text(R"(uint4 load_blocks{}(uint address) {{
  uint x, y, z, w;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{%0, %1, %2, %3}}, [%4];"
      : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(address) : "memory");
  uint4 r;
  r.x = x; r.y = y; r.z = z; r.w = w;
  return r;
}}
)",
              transposed ? "_transposed" : "", transposed ? ".trans" : "");
}

// With a size of 0 nothing is read, and the target is filled with zeros.
constexpr const char* kStartCopy = R"(void start_copy(uint target, size_t source, bool reads) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
      :: "r"(target), "l"(source), "r"(reads ? 16u : 0u) : "memory");
}
)";

}  // namespace

void add_ptx_capabilities(int compute_capability, Capabilities& can) {
  can.fp16 = true;
  can.bf16 = can.async_copies = compute_capability >= kAmpere;
  if (compute_capability < kTuring) return;
  can.matrix_layout = MatrixLayout::NvidiaMma;
  can.matrix_row_operations = true;
  can.matrix_units = {{DType::Float16, 16, 16, 16}};
  if (can.bf16) can.matrix_units.push_back({DType::BFloat16, 16, 16, 16});
}

std::string ptx_functions(const Kernel& kernel, int compute_capability,
                          std::string_view qualifiers) {
  std::string result;
  auto define_for = [&](Op op, const std::string& function) {
    if (std::ranges::count(kernel.body, op, &Instruction::op) > 0) {
      result += text("{} {}", qualifiers, function);
    }
  };
  const bool packs_pairs = compute_capability >= kAmpere;
  define_for(Op::UnpackHalf, kUnpackHalf);
  define_for(Op::PackHalves, pack("pack_halves", packs_pairs ? "cvt.rn.f16x2.f32 %0, %2, %1;"
                                                             : kPackHalvesOneByOne));
  define_for(Op::PackBfloats, pack("pack_bfloats", "cvt.rn.bf16x2.f32 %0, %2, %1;"));
  define_for(Op::LaneMultiplyAdd, multiply_add(kernel.matrix.bfloat, compute_capability));
  define_for(Op::LaneLoadBlocks, load_blocks(false));
  define_for(Op::LaneLoadBlocks, load_blocks(true));
  define_for(Op::StartCopy, kStartCopy);
  return result;
}

std::string spell_ptx(const Instruction& instruction, std::span<const std::string> args) {
  const uint64_t immediate = instruction.immediate;
  switch (instruction.op) {
    case Op::PackHalves: return call("pack_halves", args);
    case Op::PackBfloats: return call("pack_bfloats", args);
    case Op::UnpackHalf: return text("unpack_half({} >> {})", args[0], 16 * immediate);
    case Op::LaneMultiplyAdd: return call("lane_multiply_add", args);
    case Op::LaneLoadBlocks:
      return text("load_blocks{}(SHARED_ADDRESS(shared{}) + {} * 16u)",
                  immediate % 2 == 1 ? "_transposed" : "", immediate / 2, args[0]);
    case Op::StartCopy:
      return text(
          "start_copy(SHARED_ADDRESS(shared{}) + {} * 16u, (size_t){} + (size_t){} * {}, {})",
          immediate >> 16, args[2], args[0], args[1], immediate >> 8 & 0xFF, args[3]);
    case Op::CloseCopies: return R"(asm volatile("cp.async.commit_group;" ::: "memory"))";
    case Op::AwaitCopies:
      return text(R"(asm volatile("cp.async.wait_group {};" ::: "memory"))", immediate);
    default: return {};
  }
}

}  // namespace anydnn::ir
