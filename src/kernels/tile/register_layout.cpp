#include "kernels/tile/register_layout.h"

#include "core/fail.h"

namespace anydnn::kernels {
namespace {

/// From "Matrix Fragments for mma.m16n8k16 with floating point type" in the PTX manual. The last
/// step of the right factor and of the result leads to the second instruction.
RegisterLayout nvidia_mma() {
  const std::vector<Place> lanes = {{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}};
  return {.left = {lanes, {{0, 1}, {8, 0}, {0, 8}}},
          .right = {lanes, {{0, 1}, {0, 8}, {8, 0}}},
          .result = {lanes, {{0, 1}, {8, 0}, {0, 8}}},
          .instructions = 2};
}

}  // namespace

Place Spread::place(int lane, int element) const {
  Place sum;
  auto add = [&](const std::vector<Place>& steps, int bits) {
    for (size_t bit = 0; bit < steps.size(); ++bit) {
      if (bits >> bit & 1) sum = {sum.row + steps[bit].row, sum.column + steps[bit].column};
    }
  };
  add(lane_steps, lane);
  add(element_steps, element);
  return sum;
}

const RegisterLayout& register_layout(MatrixLayout layout) {
  ensure(layout == MatrixLayout::NvidiaMma, "the layout of these matrix units is not known");
  static const auto& nvidia = *new RegisterLayout(nvidia_mma());
  return nvidia;
}

}  // namespace anydnn::kernels
