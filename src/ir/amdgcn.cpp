#include "ir/amdgcn.h"

#include <algorithm>

#include "core/fail.h"
#include "ir/printer.h"

namespace anydnn::ir {
namespace {

struct Product {
  int wave, factor_words, sum_words;
  const char *halves, *bfloats;  // the built-ins
  const char* more_arguments;
};

Product product_of(MatrixLayout layout) {
  switch (layout) {
    case MatrixLayout::AmdRdna3:
      return {32, 8, 8, "wmma_f32_16x16x16_f16_w32", "wmma_f32_16x16x16_bf16_w32", ""};
    case MatrixLayout::AmdRdna4:
      return {32, 4, 8, "wmma_f32_16x16x16_f16_w32_gfx12", "wmma_f32_16x16x16_bf16_w32_gfx12", ""};
    default:
      ensure(layout == MatrixLayout::AmdCdna, "these matrix units are not AMD's");
      return {64, 2, 4, "mfma_f32_16x16x16f16", "mfma_f32_16x16x16bf16_1k", ", 0, 0, 0"};
  }
}

// The factors change places, as ir/register_layout.cpp expects.
constexpr const char* kMultiplyAdd = R"(struct uint8 {{ uint4 lo, hi; }};
{0} uint{2} lane_multiply_add(uint{1} left, uint{1} right, uint{2} sum) {{
  {3} __attribute__((vector_size(sizeof left))) a, b;
  float __attribute__((vector_size(sizeof sum))) c;
  __builtin_memcpy(&a, &right, sizeof a);
  __builtin_memcpy(&b, &left, sizeof b);
  __builtin_memcpy(&c, &sum, sizeof c);
  c = __builtin_amdgcn_{4}(a, b, c{5});
  __builtin_memcpy(&sum, &c, sizeof c);
  return sum;
}}
)";

}  // namespace

void add_amdgcn_capabilities(MatrixLayout layout, bool bfloat, Capabilities& can) {
  can.subgroup_size = product_of(layout).wave;
  can.matrix_layout = layout;
  can.matrix_row_operations = true;
  can.matrix_units = {{DType::Float16, 16, 16, 16}};
  if (bfloat) can.matrix_units.push_back({DType::BFloat16, 16, 16, 16});
}

std::string amdgcn_functions(const Kernel& kernel, MatrixLayout layout,
                             std::string_view qualifiers) {
  if (std::ranges::count(kernel.body, Op::LaneMultiplyAdd, &Instruction::op) == 0) return {};
  const Product product = product_of(layout);
  const bool bfloat = kernel.matrix.bfloat;
  return text(kMultiplyAdd, qualifiers, product.factor_words, product.sum_words,
              bfloat ? "short" : "_Float16", bfloat ? product.bfloats : product.halves,
              product.more_arguments);
}

std::string spell_amdgcn(const Instruction& instruction, std::span<const std::string> args) {
  if (instruction.op == Op::LaneMultiplyAdd) return call("lane_multiply_add", args);
  if (instruction.op == Op::MakeWords && instruction.type == Type::Words8) {
    return text("uint8{{{}, {}}}", args[0], args[1]);
  }
  return {};
}

}  // namespace anydnn::ir
