// Tiles as multiply-adds in registers. A team is 4 by 8 threads, each with a 4 by 4 block. In a
// streamed format it may be 8 or 16 by 8 threads, with blocks of two rows or one.

#include <map>

#include "core/fail.h"
#include "kernels/tile/tiles.h"

namespace anydnn::kernels {
namespace {

constexpr int kBlock = 4;
constexpr int kThreadsPerRow = 8;

/// The most multiply-adds in one trip of a streamed product's loop, which is 2 to 4 KiB of code.
constexpr int kLongestTrip = 512;

/// A thread's share of a factor. Each run of four neighbours is loaded when it is first used.
class Runs {
 public:
  /// `block` starts at the thread's first element, so that all loads share one address register.
  /// The thread has `share` rows or columns of each fragment, and those are `spacing` apart.
  Runs(const SharedMatrix& block, bool depth_along_rows, int share, int spacing)
      : block_(block), along_rows_(depth_along_rows), share_(share), spacing_(spacing) {
    ensure(along_rows_ || share == kBlock, "a thread's share of a factor is less than a run");
  }

  Value at(int outer, int depth) {
    outer = outer / share_ * spacing_ + outer % share_;
    const int row = along_rows_ ? outer : depth, column = along_rows_ ? depth : outer;
    Values& run = loaded_[{row, column / kBlock}];
    ir::Builder& b = block_.start.builder();
    if (run.empty()) run = block_.load(b.u32(row), b.u32(column / kBlock * kBlock), kBlock);
    return run[column % kBlock];
  }

 private:
  SharedMatrix block_;
  bool along_rows_;
  int share_, spacing_;
  std::map<std::pair<int, int>, Values> loaded_;
};

/// A streamed product keeps one factor in registers, and passes the other by it one run at a time.
struct Stream {
  /// The sizes are those of a thread's share of the result.
  Stream(int rows, int columns, bool left_along_rows, bool right_along_rows)
      : passes_left(left_along_rows == right_along_rows ? rows > columns : left_along_rows),
        passed(passes_left ? rows : columns),
        kept(passes_left ? columns : rows),
        depth(left_along_rows || right_along_rows ? kBlock : 1) {}

  bool passes_left;
  int passed, kept;
  int depth;  // of what is kept: a run along the depth brings four steps at once
};

class PlainTiles : public Tiles {
 public:
  PlainTiles(KernelBuilder& b, const TileFormat& format) : Tiles(b, format) {}

  Tile multiply_add(const Tile& sum, const Factor& left, const Factor& right,
                    int depth) const override {
    if (!format_.streamed || left.held.rows > 0)
      return Tiles::multiply_add(sum, left, right, depth);
    const int per_step = std::max(1, sum.rows * sum.columns) * rows_ * kBlock;
    const int steps = power_of_two_in(depth, std::max(kBlock, kLongestTrip / per_step));
    if (steps == depth || format_.unrolled) return stream(sum, left, right, b_.u32(0), depth);
    const TileVariable running(sum);
    b_.loop(0, depth / steps, 1, [&](Value trip) {
      running.set(stream(running.get(), left, right, trip * steps, steps));
    });
    return running.get();
  }

 private:
  Tile stream(Tile sum, const Factor& left, const Factor& right, Value first, int depth) const {
    auto runs_of = [&](const Factor& factor, Value own, int share, int spacing) {
      const Value outer = factor.first + own;
      SharedMatrix block = factor.matrix;
      block.start = factor.depth_along_rows ? block.pack(outer, first) : block.pack(first, outer);
      return Runs(block, factor.depth_along_rows, share, spacing);
    };
    Runs lefts = runs_of(left, own_row(), rows_, format_.m);
    Runs rights = runs_of(right, own_column(), kBlock, format_.n);
    auto add = [&](int row, int column, int k) {
      Fragment& fragment = sum.fragments[row / rows_ * sum.columns + column / kBlock];
      Value& total = fragment[row % rows_ * kBlock + column % kBlock];
      const Value a = lefts.at(row, k), b = rights.at(column, k);
      total = fma(a, b, total);
    };
    const Stream order(sum.rows * rows_, sum.columns * kBlock, left.depth_along_rows,
                       right.depth_along_rows);
    const bool fenced = format_.fenced && order.depth > 1 && b_.subgroup_size() > 0;
    for (int start = 0; start < depth; start += order.depth) {
      if (fenced && start > 0) b_.subgroup_barrier();
      for (int passed = 0; passed < order.passed; ++passed) {
        for (int k = start; k < start + order.depth; ++k) {
          for (int kept = 0; kept < order.kept; ++kept)
            order.passes_left ? add(passed, kept, k) : add(kept, passed, k);
        }
      }
    }
    return sum;
  }

  Value own_row() const { return lane() / kThreadsPerRow * rows_; }
  Value own_column() const { return lane() % kThreadsPerRow * kBlock; }

  /// The rows of a block start at a fixed distance from its first, even in a skewed matrix.
  static SharedMatrix block_at(const SharedMatrix& matrix, Value row, Value column) {
    return {matrix.array, matrix.pack(row, column), matrix.type, matrix.pitch};
  }

  Fragment load_block(const SharedMatrix& matrix, Value row, Value column, bool transposed) const {
    const SharedMatrix block = block_at(matrix, row, column);
    Fragment fragment(rows_ * kBlock);
    for (int i = 0; i < rows_; ++i) {
      const Values run = block.load(b_.u32(i), b_.u32(0), kBlock);
      for (int j = 0; j < kBlock; ++j)
        fragment[transposed ? j * kBlock + i : i * kBlock + j] = run[j];
    }
    return fragment;
  }

  Fragment fill(double value) const override {
    return Fragment(rows_ * kBlock, b_.constant(value_type(format_.accumulator), value));
  }

  /// Indexed [outer][depth] on both sides.
  Fragment load_factor(const Factor& factor, bool left, Value outer, Value depth) const override {
    outer = outer + (left ? own_row() : own_column());
    return factor.depth_along_rows ? load_block(factor.matrix, outer, depth, false)
                                   : load_block(factor.matrix, depth, outer, true);
  }

  Fragment multiply_add(const Fragment& left, const Fragment& right,
                        const Fragment& sum) const override {
    Fragment result = sum;
    for (int k = 0; k < kBlock; ++k) {
      for (int i = 0; i < kBlock * kBlock; ++i) {
        result[i] = fma(left[i / kBlock * kBlock + k], right[i % kBlock * kBlock + k], result[i]);
      }
    }
    return result;
  }

  Fragment broadcast(const SharedMatrix& vector, Value first, bool per_row) const override {
    const Values run = per_row ? vector.load(b_.u32(0), first + own_row(), rows_)
                               : vector.load(b_.u32(0), first + own_column(), kBlock);
    Fragment fragment;
    for (int i = 0; i < rows_ * kBlock; ++i)
      fragment.push_back(run[per_row ? i / kBlock : i % kBlock]);
    return fragment;
  }

  Fragment reduce_in_registers(const Fragment& fragment, Combine combine) const override {
    if (!format_.streamed || b_.subgroup_size() < kThreadsPerRow) return {};
    Fragment result;
    for (auto row = fragment.begin(); row != fragment.end(); row += kBlock) {
      Value total = fold(Values(row, row + kBlock), combine);
      for (int mask = 1; mask < kThreadsPerRow; mask *= 2)
        total = fold({total, b_.shuffle_xor(total, mask)}, combine);
      result.insert(result.end(), kBlock, total);
    }
    return result;
  }

  Fragment load(const SharedMatrix& matrix) const override {
    return load_block(matrix, own_row(), own_column(), false);
  }

  void store(const Fragment& fragment, const SharedMatrix& matrix, int row,
             int column) const override {
    const SharedMatrix block = block_at(matrix, own_row() + row, own_column() + column);
    for (int i = 0; i < rows_; ++i) {
      const auto run = fragment.begin() + i * kBlock;
      block.store(b_, b_.u32(i), b_.u32(0), Values(run, run + kBlock));
    }
  }

  const int rows_ = format_.m * kThreadsPerRow / format_.team;  // of a thread's block
};

}  // namespace

int plain_factor_elements(int rows, int columns, bool left_along_rows, bool right_along_rows) {
  const Stream order(rows * kBlock, columns * kBlock, left_along_rows, right_along_rows);
  return order.kept * order.depth + kBlock;
}

std::unique_ptr<Tiles> make_plain_tiles(KernelBuilder& b, const TileFormat& format) {
  return std::make_unique<PlainTiles>(b, format);
}

}  // namespace anydnn::kernels
