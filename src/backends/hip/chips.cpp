#include "backends/hip/chips.h"

#include <algorithm>

#include "backends/cuda_hip/chip.h"
#include "ir/amdgcn.h"
#include "runtime/family.h"

namespace anydnn::hip {
namespace {

/// All of these also have float atomics. GCN, RDNA and RDNA2 have neither.
struct MatrixChips {
  std::string_view prefix;
  MatrixLayout layout;
  bool bfloat = true;
};

constexpr MatrixChips kMatrixChips[] = {
    {"gfx908", MatrixLayout::AmdCdna, false},  // its bfloat16 instruction is half as deep
    {"gfx90a", MatrixLayout::AmdCdna},        {"gfx94", MatrixLayout::AmdCdna},
    {"gfx950", MatrixLayout::AmdCdna},        {"gfx110", MatrixLayout::AmdRdna3},
    {"gfx115", MatrixLayout::AmdRdna3},       {"gfx120", MatrixLayout::AmdRdna4},
};

}  // namespace

std::string_view chip_of(std::string_view target) { return target.substr(0, target.find(':')); }

// The last two characters are the minor version and the stepping, and RDNA is generation 10.
bool is_rdna(std::string_view target) { return chip_of(target).size() >= sizeof("gfx1000") - 1; }

Capabilities capabilities_of(std::string_view target, int compute_units, int shared_bytes) {
  Capabilities can = cuda_hip::common_capabilities(compute_units, shared_bytes);
  can.subgroup_size = is_rdna(target) ? 32 : 64;
  can.fp16 = true;
  can.family = runtime::amd_family(target);
  const auto* chips = std::ranges::find_if(
      kMatrixChips, [&](const MatrixChips& row) { return target.starts_with(row.prefix); });
  if (chips == std::end(kMatrixChips)) return can;
  can.float_atomics = true;
  ir::add_amdgcn_capabilities(chips->layout, chips->bfloat, can);
  return can;
}

}  // namespace anydnn::hip
