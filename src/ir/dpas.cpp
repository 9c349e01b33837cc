#include "ir/dpas.h"

#include "core/fail.h"

namespace anydnn::ir {

void add_dpas_capabilities(int narrowest_subgroup, Capabilities& can) {
  if (narrowest_subgroup != 8 && narrowest_subgroup != 16) return;
  can.subgroup_size = narrowest_subgroup;
  can.matrix_layout =
      narrowest_subgroup == 8 ? MatrixLayout::IntelDpas8 : MatrixLayout::IntelDpas16;
  can.matrix_row_operations = true;
  can.matrix_units = {{DType::Float16, narrowest_subgroup, 16, 16},
                      {DType::BFloat16, narrowest_subgroup, 16, 16}};
}

std::string spell_dpas(const Kernel& kernel, std::span<const std::string> args) {
  // The factors change places, as ir/register_layout.cpp expects.
  return text(
      "as_uint8(intel_sub_group_{0}_{0}_matrix_mad_k16(as_{1}({3}), as_int8({2}), as_float8({4})))",
      kernel.matrix.bfloat ? "bf16" : "f16", kernel.subgroup_size == 8 ? "int8" : "short8", args[0],
      args[1], args[2]);
}

}  // namespace anydnn::ir
