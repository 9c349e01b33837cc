// Strided tensors seen as matrices, and copies of their blocks.
#pragma once

#include <algorithm>
#include <cstddef>

#include "core/layout.h"

namespace anydnn::cpu {

struct Range {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
  /// The at most `length` positions that start at `from`.
  Range part(int64_t from, int64_t length) const { return {from, std::min(length, end() - from)}; }
};

/// Maps a row-major position in some axes to an offset in elements. Strides may be negative.
class Walk {
 public:
  Walk() = default;
  Walk(int64_t size, int64_t stride) { then(size, stride); }
  /// The axes [first, last) of a layout.
  Walk(const Layout& layout, int first, int last);

  /// Adds an innermost axis.
  Walk& then(int64_t size, int64_t stride);

  int64_t count() const { return count_; }
  Range all() const { return {0, count_}; }
  /// The stride within a run: a stretch of positions along the innermost axis.
  int64_t step() const { return strides_[last_]; }
  int64_t run_length() const { return sizes_[last_]; }
  bool is_constant() const { return last_ == 0 && step() == 0; }
  bool is_one_run(const Range& range) const {
    return last_ == 0 || range.first % run_length() + range.count <= run_length();
  }

  int64_t offset(int64_t position) const {
    int64_t result = 0;
    for (int axis = last_; axis > 0; --axis) {
      result += position % sizes_[axis] * strides_[axis];
      position /= sizes_[axis];
    }
    return result + position * strides_[0];
  }
  /// For int32_t and int64_t.
  template <typename T>
  void list_offsets(Range range, T* offsets, int64_t base = 0) const;
  /// The walk from each run to the next.
  Walk of_runs() const;

  /// Calls visit(positions before the run, its offset, its length) for each run of a range.
  template <typename Visit>
  void for_each_run(Range range, const Visit& visit) const {
    int64_t index[kMaxRank];
    index[0] = range.first;
    int64_t start = 0;
    for (int axis = last_; axis > 0; --axis) {
      index[axis] = index[0] % sizes_[axis];
      index[0] /= sizes_[axis];
      start += index[axis] * strides_[axis];
    }
    start += index[0] * strides_[0];
    for (int64_t done = 0; done < range.count;) {
      const int64_t length = std::min(range.count - done, run_length() - index[last_]);
      visit(done, start, length);
      done += length;
      for (int axis = last_; axis > 0; --axis) {
        start += strides_[axis - 1] - index[axis] * strides_[axis];
        index[axis] = 0;
        if (++index[axis - 1] < sizes_[axis - 1]) break;
      }
    }
  }

 private:
  int64_t sizes_[kMaxRank] = {1};
  int64_t strides_[kMaxRank] = {0};
  int64_t count_ = 1;
  int last_ = 0;
};

/// Element (i, j) is at rows.offset(i) + columns.offset(j).
struct Grid {
  Walk rows, columns;

  /// Whether split() can give `sizes` this many columns.
  static bool can_split(const Dims& sizes, int64_t columns);
  /// A layout's elements, in row-major order, as rows of `columns` each. Ignores its offset.
  static Grid split(const Layout& layout, int64_t columns);
};

/// Whether some rows and columns of a grid follow each other in memory, row after row.
inline bool is_dense(const Walk& rows, const Range& row_range, const Walk& columns,
                     const Range& column_range) {
  return (column_range.count == 1 || (columns.step() == 1 && columns.is_one_run(column_range))) &&
         (row_range.count == 1 ||
          (rows.step() == column_range.count && rows.is_one_run(row_range)));
}

/// Whether a float32 matrix can be the right operand of a simd::ThinProduct where it lies.
inline bool suits_thin_product(const Walk& rows, const Walk& columns) {
  constexpr int64_t kShortestLine = 16;
  const Walk& line = rows.step() == 1 ? rows : columns;
  return line.step() == 1 && line.count() >= kShortestLine && rows.is_one_run(rows.all()) &&
         columns.is_one_run(columns.all());
}

/// Some rows and columns of a grid.
struct Block {
  const Walk& rows;
  Range row_range;
  const Walk& columns;
  Range column_range;

  Block transposed() const { return {columns, column_range, rows, row_range}; }
  int64_t count() const { return row_range.count * column_range.count; }
  int64_t offset() const {
    return rows.offset(row_range.first) + columns.offset(column_range.first);
  }
};

/// Calls visit(rows, columns, offset in the grid) wherever a run of a block's rows crosses a run of
/// its columns. The two ranges count from the block's corner.
template <typename Visit>
void for_each_crossing(const Block& block, const Visit& visit) {
  block.rows.for_each_run(block.row_range, [&](int64_t row, int64_t top, int64_t height) {
    block.columns.for_each_run(block.column_range,
                               [&](int64_t column, int64_t left, int64_t width) {
                                 visit(Range{row, height}, Range{column, width}, top + left);
                               });
  });
}

/// Copies a block of `source` into rows that start `pitch` elements apart.
void read_block(const std::byte* source, const Block& block, int element_bytes, void* rows,
                int64_t pitch);
void write_block(std::byte* target, const Block& block, int element_bytes, const void* rows,
                 int64_t pitch);

}  // namespace anydnn::cpu
