#pragma once

#include "kernels/tile/matrix_view.h"
#include "kernels/tile/tiles.h"

namespace anydnn::kernels {

/// Moves blocks of a matrix to shared memory in two steps, so that a workgroup can compute on one
/// block while the next is on its way into registers. Some devices need no registers for that.
class Stager {
 public:
  /// One side of a block. What lies past the matrix's edge reads as zero, or else as any of its
  /// elements, which is cheaper.
  struct Side {
    int size;
    bool zero_past_edge;
  };

  /// `view` is simplified. One load takes up to `longest_run` elements.
  Stager(KernelBuilder& b, const MatrixView& view, Side rows, Side columns,
         int longest_run = kPackBytes);

  /// Call it once before a loop too: index arithmetic that the loop shares then stays outside.
  void fetch(Value batch, Value first_row, Value first_column) const;
  /// Writes the fetched block, converting it to the target's type.
  void commit(const SharedMatrix& target) const;

  /// Whether start_copy() can take the place of both steps.
  bool can_copy_to(const SharedMatrix& target) const;
  void start_copy(Value batch, Value first_row, Value first_column,
                  const SharedMatrix& target) const;

 private:
  struct Place {
    Value row, column;  // in the block
    Value exists;
  };

  struct Source {
    Value index;
    Value valid;  // else it reads as zero
  };

  Place place_of(int pack) const;
  Source source_of(Value batch, Value row, Value column, bool always_zero) const;

  KernelBuilder& b_;
  MatrixView view_;
  Side row_side_, column_side_;
  int pack_;  // elements in a pack
  int run_;   // elements in one load
  Indexer batches_, rows_, columns_;
  Value pointer_, offset_, row_count_, column_count_;
  std::array<Value, 3> origin_, extent_;
  std::vector<std::vector<Variable>> loads_;  // per pack of this thread
};

}  // namespace anydnn::kernels
