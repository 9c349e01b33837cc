// Tiles as multiply-adds in registers. A team is 4 by 8 threads, each with a 4 by 4 block.

#include "kernels/tile/tiles.h"

namespace anydnn::kernels {
namespace {

constexpr int kBlock = 4;
constexpr int kThreadsPerRow = 8;

class PlainTiles : public Tiles {
 public:
  PlainTiles(KernelBuilder& b, const TileFormat& format) : Tiles(b, format) {}

 private:
  Value own_row() const { return lane() / kThreadsPerRow * kBlock; }
  Value own_column() const { return lane() % kThreadsPerRow * kBlock; }

  /// The rows of a block start at a fixed distance from its first, even in a skewed matrix.
  static SharedMatrix block_at(const SharedMatrix& matrix, Value row, Value column) {
    return {matrix.array, matrix.pack(row, column), matrix.type, matrix.pitch};
  }

  Fragment load_block(const SharedMatrix& matrix, Value row, Value column, bool transposed) const {
    const SharedMatrix block = block_at(matrix, row, column);
    Fragment fragment(kBlock * kBlock);
    for (int i = 0; i < kBlock; ++i) {
      const Values run = block.load(b_.u32(i), b_.u32(0), kBlock);
      for (int j = 0; j < kBlock; ++j)
        fragment[transposed ? j * kBlock + i : i * kBlock + j] = run[j];
    }
    return fragment;
  }

  Fragment fill(double value) const override {
    return Fragment(kBlock * kBlock, b_.constant(value_type(format_.accumulator), value));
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
    const Values run = vector.load(b_.u32(0), first + (per_row ? own_row() : own_column()), kBlock);
    Fragment fragment;
    for (int i = 0; i < kBlock * kBlock; ++i)
      fragment.push_back(run[per_row ? i / kBlock : i % kBlock]);
    return fragment;
  }

  Fragment load(const SharedMatrix& matrix) const override {
    return load_block(matrix, own_row(), own_column(), false);
  }

  void store(const Fragment& fragment, const SharedMatrix& matrix, int row,
             int column) const override {
    const SharedMatrix block = block_at(matrix, own_row() + row, own_column() + column);
    for (int i = 0; i < kBlock; ++i) {
      const auto run = fragment.begin() + i * kBlock;
      block.store(b_, b_.u32(i), b_.u32(0), Values(run, run + kBlock));
    }
  }
};

}  // namespace

std::unique_ptr<Tiles> make_plain_tiles(KernelBuilder& b, const TileFormat& format) {
  return std::make_unique<PlainTiles>(b, format);
}

}  // namespace anydnn::kernels
