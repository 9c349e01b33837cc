#include "ir/register_layout.h"

#include "core/fail.h"
#include "ir/builder.h"

namespace anydnn::ir {
namespace {

/// From "Matrix Fragments for mma.m16n8k16 with floating point type" in the PTX manual. The last
/// step of the right factor and of the result leads to the second instruction.
RegisterLayout nvidia_mma() {
  const std::vector<Place> lanes = {{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}};
  return {.left = {lanes, {{0, 1}, {8, 0}, {0, 8}}},
          .right = {lanes, {{0, 1}, {0, 8}, {8, 0}}},
          .result = {lanes, {{0, 1}, {8, 0}, {0, 8}}},
          .instructions = 2,
          .loads_blocks = true};
}

// AMD's and Intel's instructions give each thread a column of the result. They are handed the
// factors in the other order, which makes that a row: a thread then stores neighbours together, and
// needs few shuffles to reduce a row or to use a result as a left factor.

/// From "Wave Matrix Multiply Accumulate" in the RDNA3 ISA manual. Both halves of a wave hold whole
/// factors, and the first gets the even places of the result. The right factor is loaded in an
/// order that turns those into runs of four.
RegisterLayout amd_rdna3() {
  const std::vector<Place> depth = {{0, 1}, {0, 2}, {0, 4}, {0, 8}};
  return {.left = {{{1, 0}, {2, 0}, {4, 0}, {8, 0}, {0, 0}}, depth},
          .right = {{{4, 0}, {1, 0}, {2, 0}, {8, 0}, {0, 0}}, depth},
          .result = {{{1, 0}, {2, 0}, {4, 0}, {8, 0}, {0, 4}}, {{0, 1}, {0, 2}, {0, 8}}}};
}

/// From the RDNA4 ISA manual. The chip orders the depth otherwise, but alike in both factors.
RegisterLayout amd_rdna4() {
  const Spread all = {{{1, 0}, {2, 0}, {4, 0}, {8, 0}, {0, 8}}, {{0, 1}, {0, 2}, {0, 4}}};
  return {all, all, all};
}

/// From "Matrix Arithmetic Instructions" in the CDNA ISA manuals, for 16x16x16.
RegisterLayout amd_cdna() {
  const Spread all = {{{1, 0}, {2, 0}, {4, 0}, {8, 0}, {0, 4}, {0, 8}}, {{0, 1}, {0, 2}}};
  return {all, all, all};
}

/// From cl_intel_subgroup_matrix_multiply_accumulate. A thread holds whole rows of the left factor
/// and the result, and its share of the depth of the right factor.
RegisterLayout intel_dpas(const std::vector<Place>& rows, const Spread& right) {
  const Spread whole_rows = {rows, {{0, 1}, {0, 2}, {0, 4}, {0, 8}}};
  return {.left = whole_rows, .right = right, .result = whole_rows, .instructions = 2};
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

int Spread::run_length(Place step, int limit) const {
  int length = 1;
  for (Place next : element_steps) {
    if (length == limit || next != Place{step.row * length, step.column * length}) break;
    length *= 2;
  }
  return length;
}

RegisterLayout register_layout(MatrixLayout layout) {
  switch (layout) {
    case MatrixLayout::NvidiaMma: return nvidia_mma();
    case MatrixLayout::AmdRdna3: return amd_rdna3();
    case MatrixLayout::AmdRdna4: return amd_rdna4();
    case MatrixLayout::AmdCdna: return amd_cdna();
    case MatrixLayout::IntelDpas8:
      return intel_dpas({{1, 0}, {2, 0}, {4, 0}},
                        {{{0, 2}, {0, 4}, {0, 8}}, {{0, 1}, {1, 0}, {2, 0}, {4, 0}, {8, 0}}});
    case MatrixLayout::IntelDpas16:
      return intel_dpas({{1, 0}, {2, 0}, {4, 0}, {8, 0}},
                        {{{0, 1}, {0, 2}, {0, 4}, {0, 8}}, {{1, 0}, {2, 0}, {4, 0}, {8, 0}}});
    default: fail(ErrorKind::Internal, "the layout of these matrix units is not known");
  }
}

Values multiply_in_lanes(const RegisterLayout& layout, const Values& left, const Values& right,
                         const Values& sum) {
  auto share = [&](const Values& words, int instruction) {
    const int count = static_cast<int>(words.size()) / layout.instructions;
    const auto first = words.begin() + instruction * count;
    return join_words({first, first + count});
  };
  Values words;
  for (int i = 0; i < layout.instructions; ++i) {
    const Value before = share(sum, i);
    const Value after = before.builder().emit(Op::LaneMultiplyAdd, before.type(),
                                              {join_words(left), share(right, i), before});
    for (Value word : split_words(after)) words.push_back(word);
  }
  return words;
}

}  // namespace anydnn::ir
