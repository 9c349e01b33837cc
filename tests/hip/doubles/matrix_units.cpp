// The 16 by 16 by 16 matrix instructions. Which register holds which element is taken from AMD's
// Matrix Instruction Calculator (--detail-instruction), and must never be taken from anydnn's own
// tables, since this is the check on them.
#include "common.h"
#include "emulator.h"

namespace doubles {
namespace {

constexpr int kSize = 16;

/// In all three, a lane holds A's row, and the column of B, C and D, that is its number modulo 16.
struct Layout {
  size_t wave;
  int factor_registers, sum_registers;
  int (*depth)(int lane, int reg, int half);  // k, in A and B
  int (*row)(int lane, int reg);              // i, in C and D
};

Layout layout_of(Meeting instruction) {
  switch (instruction) {
    case Meeting::WmmaRdna3:
      return {32, 8, 8, [](int, int reg, int half) { return 2 * reg + half; },
              [](int lane, int reg) { return 2 * reg + lane / 16; }};
    case Meeting::WmmaRdna4:
      return {32, 4, 8,
              [](int lane, int reg, int half) {
                return 8 * (reg / 2) + 4 * (lane / 16) + 2 * (reg % 2) + half;
              },
              [](int lane, int reg) { return 8 * (lane / 16) + reg; }};
    default:
      return {64, 2, 4,
              [](int lane, int reg, int half) { return 4 * (lane / 16) + 2 * reg + half; },
              [](int lane, int reg) { return 4 * (lane / 16) + reg; }};
  }
}

}  // namespace

long matrix_instructions = 0;

const char* multiply_add(std::span<Registers* const> wave) {
  const Meeting instruction = wave[0]->meeting;
  Layout layout = layout_of(instruction);
  static const bool wrong_layout = has_fault("matrix_layout");
  if (wrong_layout) layout.row = layout_of(Meeting::WmmaRdna4).row;
  if (wave.size() != layout.wave) return "a full wave at a matrix instruction";

  const auto widen = wave[0]->bfloat ? from_bfloat : from_half;
  float a[kSize][kSize], b[kSize][kSize];  // the depth comes last in both
  for (int lane = 0; lane < wave.size(); ++lane) {
    const Registers &own = *wave[lane], &first = *wave[lane % kSize];
    for (int i = 0; i < 2 * layout.factor_registers; ++i) {
      if (instruction == Meeting::WmmaRdna3 && (own.a[i] != first.a[i] || own.b[i] != first.b[i]))
        return "the same factors in both halves of the wave";
      const int k = layout.depth(lane, i / 2, i % 2);
      a[lane % kSize][k] = widen(own.a[i]);
      b[lane % kSize][k] = widen(own.b[i]);
    }
  }
  for (int lane = 0; lane < wave.size(); ++lane) {
    for (int reg = 0; reg < layout.sum_registers; ++reg) {
      const int row = layout.row(lane, reg);
      for (int k = 0; k < kSize; ++k) wave[lane]->c[reg] += a[row][k] * b[lane % kSize][k];
    }
  }
  ++matrix_instructions;
  return nullptr;
}

}  // namespace doubles
