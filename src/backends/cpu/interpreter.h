#pragma once

#include "backends/cpu/cpu.h"
#include "backends/cpu/schedule.h"

namespace anydnn::cpu {

std::unique_ptr<Kernel> prepare_program(const Program& program);

/// Notes a bad index, unless there is one already. Safe from any thread.
void report_bad_index(const Arguments& arguments, int64_t index, int64_t extent, uint16_t label);

/// The program that receives an anchor's result, which it sees as rows of width() elements.
class Epilogue {
 public:
  /// The most columns that one call of run() takes.
  static constexpr int64_t kWidestTile = 192;

  Epilogue(const Program& program, int64_t width);

  int64_t width() const { return width_; }
  /// Where the result belongs if the program only stores it, dense and as computed; else null.
  std::byte* plain_target(const Arguments& arguments) const;
  /// Runs on the calling thread, over a tile of the result whose rows are `pitch` elements apart.
  void run(const Arguments& arguments, Range rows, Range columns, const std::byte* tile,
           int64_t pitch) const;
  /// Runs on all threads, over the whole result.
  void run_all(const Arguments& arguments, const std::byte* result) const;

 private:
  int64_t width_;
  int bytes_ = 0;  // of an element of the result
  Schedule schedule_;
  std::optional<Operand> plain_;
};

}  // namespace anydnn::cpu
