// The order in which the interpreter computes a program's values, tile by tile.
#pragma once

#include "backends/cpu/values.h"

namespace anydnn::cpu {

inline constexpr int64_t kMostTileColumns = 4096;

struct Instruction {
  int value = 0;
  int64_t memory = 0;  // where in the working memory its result goes
  simd::ReduceKernel reduce = nullptr;
  int store = -1;  // it may write straight to the target of this Store
};

/// One sweep along the columns of a band of rows.
struct Pass {
  std::vector<Instruction> prologue;    // values that do not change from tile to tile
  std::vector<Instruction> body;        // for each tile
  std::vector<Instruction> reductions;  // those of the body
};

struct Schedule {
  std::vector<Value> values;
  int64_t rows = 1, columns = 1;
  int64_t tile_rows = 1, tile_columns = 1;
  bool column_major = false;       // how a tile is held
  std::vector<Instruction> setup;  // values that do not change from band to band
  std::vector<Pass> passes;        // the last has no body, and stores what there is one of per row
  int64_t memory_bytes = 0;
};

/// No run of the schedule may cover more than `widest` of the `columns`.
Schedule schedule(const Program& program, int64_t columns, int64_t widest);

}  // namespace anydnn::cpu
