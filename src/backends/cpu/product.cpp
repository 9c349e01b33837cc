#include "backends/cpu/product.h"

#include <cstring>

#include "backends/cpu/scratch.h"
#include "backends/cpu/threads.h"

namespace anydnn::cpu {
namespace {

constexpr int64_t kDeepestBlock = 320;      // a packed block of b fits in the second cache
constexpr int64_t kLongestThinLine = 1024;  // of b: the lines in use fit in the first cache
constexpr int64_t kRowMultiple = 24, kColumnMultiple = 16;  // whole register tiles on any processor
constexpr int64_t kMultiplyAddsPerElement = 32;  // about as long as touching an element takes
constexpr int64_t kSmallestItem = 1 << 20;       // multiply-adds
/// A product with few tiles and a long sum is cut along the sum, by its sizes alone.
constexpr int64_t kItemsOfSplitSums = 16, kShortestSplit = 1024;

/// The length of the fewest equal parts of at most `longest`, a multiple of `multiple`.
int64_t even_length(int64_t total, int64_t longest, int64_t multiple = 1) {
  longest = longest / multiple * multiple;
  return round_up(ceil_div(total, ceil_div(total, longest)), multiple);
}

void pack_panels(const Matrix& b, Range depth, Range columns, int64_t width, std::byte* panels) {
  const int64_t panel_bytes = depth.count * width * held_bytes(b.type);
  for (int64_t first = columns.first; first < columns.end();
       first += width, panels += panel_bytes) {
    const Range part = columns.part(first, width);
    // Stale denormals in the unused lanes would be slow.
    if (part.count % kColumnMultiple != 0) std::memset(panels, 0, panel_bytes);
    read_widened(b.data, {b.rows, depth, b.columns, part}, b.type, panels, width);
  }
}

/// The kernel reads `a` where it lies, unless every step of the sum would miss the cache.
bool needs_packing(const Matrix& a) {
  return a.type != compute_type(a.type) || (a.rows.step() == 1 && a.columns.step() > 256);
}

/// The kernel's view of a block of `a`.
class LeftBlock {
 public:
  LeftBlock(const Matrix& a, bool packed, Range rows, int64_t deepest)
      : a_(a),
        rows_(rows),
        packed_(packed),
        transposed_(a.rows.step() == 1 && a.columns.step() != 1),
        pitch_(round_up(transposed_ ? rows.count : deepest, 32) + 16),
        copy_(packed ? (transposed_ ? deepest : rows.count) * pitch_ * held_bytes(a.type) : 0) {
    if (!packed) {
      a.rows.list_offsets(rows, row_offsets_);
      return;
    }
    Walk(rows.count, transposed_ ? 1 : pitch_).list_offsets({0, rows.count}, row_offsets_);
    Walk(deepest, transposed_ ? pitch_ : 1).list_offsets({0, deepest}, depth_offsets_);
  }

  void load(Range depth, simd::PackedProduct& product) {
    if (packed_) {
      const Block block{a_.rows, rows_, a_.columns, depth};
      read_widened(a_.data, transposed_ ? block.transposed() : block, a_.type, copy_.data(),
                   pitch_);
    } else {
      a_.columns.list_offsets(depth, depth_offsets_);
    }
    product.a = packed_ ? copy_.data() : a_.data;
    product.a_rows = row_offsets_;
    product.a_depth = depth_offsets_;
  }

 private:
  const Matrix& a_;
  Range rows_;
  bool packed_, transposed_;
  int64_t pitch_;  // an odd number of cache lines
  Scratch copy_;
  int64_t row_offsets_[kTallestTile], depth_offsets_[kDeepestBlock];
};

bool is_thin(const Matrix& a, const Matrix& b) {
  return a.rows.count() <= simd::ThinProduct::kMostRows && b.type == DType::Float32 &&
         suits_thin_product(b.rows, b.columns);
}

/// Row i of the tile goes to out + out_offsets[i].
void compute_thin_tile(const Matrix& a, const Matrix& b, const ProductTile& tile, float* out,
                       const int64_t* out_offsets, bool accumulate) {
  const int64_t deepest = b.rows.step() == 1 ? kLongestThinLine : kDeepestBlock;
  const int64_t rows = tile.rows.count, columns = tile.columns.count;
  const Scratch left(rows * deepest * sizeof(float)), sums(rows * columns * sizeof(float));
  const MapKernel add = map_kernel(MapOp::Add, DType::Float32);
  for (int64_t first = tile.depth.first; first < tile.depth.end(); first += deepest) {
    const Range depth = tile.depth.part(first, deepest);
    read_widened(a.data, {a.rows, tile.rows, a.columns, depth}, a.type, left.data(), depth.count);
    const Block right{b.rows, depth, b.columns, tile.columns};
    simd::multiply({.a = left.data<float>(),
                    .b = reinterpret_cast<const float*>(b.data) + right.offset(),
                    .b_strides = {b.rows.step(), b.columns.step()},
                    .c = sums.data<float>(),
                    .rows = rows,
                    .columns = columns,
                    .depth = depth.count});
    for (int64_t i = 0; i < rows; ++i) {
      float *target = out + out_offsets[i], *row = sums.data<float>() + i * columns;
      if (accumulate) {
        add(target, target, row, nullptr, columns);
      } else {
        std::copy_n(row, columns, target);
      }
    }
    accumulate = true;
  }
}

/// Row i of the tile goes to out + out_rows.offset(first_out_row + i).
void compute_tile(const Matrix& a, const Matrix& b, const ProductTile& tile, bool depthwise,
                  void* out, const Walk& out_rows, int64_t first_out_row, bool accumulate) {
  const DType type = compute_type(a.type);
  const int bytes = held_bytes(type);
  int64_t out_offsets[kTallestTile];
  out_rows.list_offsets({first_out_row, tile.rows.count}, out_offsets);
  if (tile.depth.count == 0) {
    for (int64_t i = 0; i < tile.rows.count && !accumulate; ++i) {
      std::memset(static_cast<std::byte*>(out) + out_offsets[i] * bytes, 0,
                  tile.columns.count * bytes);
    }
    return;
  }
  if (!depthwise && is_thin(a, b)) {
    return compute_thin_tile(a, b, tile, static_cast<float*>(out), out_offsets, accumulate);
  }
  const int64_t deepest = even_length(tile.depth.count, kDeepestBlock, 4);
  const int64_t width = simd::panel_width(type, tile.columns.count);
  const Scratch panels(deepest * round_up(tile.columns.count, width) * bytes);
  LeftBlock left(a, !depthwise && needs_packing(a), tile.rows, deepest);
  simd::PackedProduct product{.b = panels.data(),
                              .c = out,
                              .c_rows = out_offsets,
                              .rows = tile.rows.count,
                              .columns = tile.columns.count,
                              .panel_width = width,
                              .accumulate = accumulate,
                              .depthwise = depthwise};
  for (int64_t first = tile.depth.first; first < tile.depth.end(); first += deepest) {
    const Range depth = tile.depth.part(first, deepest);
    pack_panels(b, depth, tile.columns, width, panels.data());
    left.load(depth, product);
    if (depthwise) product.a = a.data + tile.columns.first * bytes;
    product.depth = depth.count;
    simd::multiply(type, product);
    product.accumulate = true;
  }
}

struct Destination {
  std::byte* result;  // if null, tiles go to the epilogue
  bool accumulate = false;
  const Epilogue* epilogue = nullptr;
  const Arguments* arguments = nullptr;
};

/// A thin product waits for memory, which serves long pieces of a row best.
int64_t widest_tile(const Product& product) {
  const bool by_rows = is_thin(product.a, product.b) && product.b.rows.step() != 1;
  return by_rows && !product.depthwise ? kLongestThinLine : Epilogue::kWidestTile;
}

/// Shares a product between threads.
class Multiplication {
 public:
  Multiplication(const Product& product, const Destination& destination)
      : product_(product),
        to_(destination),
        bytes_(held_bytes(product.a.type)),
        batch_(product.out_batch.count()),
        rows_(product.a.rows.count()),
        depth_(product.a.columns.count()),
        columns_(product.b.columns.count()),
        height_(even_length(rows_, kTallestTile, kRowMultiple)),
        width_(even_length(columns_, widest_tile(product), kColumnMultiple)),
        splits_(
            std::max<int64_t>(1, std::min(kItemsOfSplitSums / tiles(), depth_ / kShortestSplit))) {
    // The shape of the tiles changes no sum.
    while (tiles() * splits_ < 4 * thread_count() && thread_count() > 1 &&
           tile_work() > 2 * kSmallestItem) {
      if (width_ > 96 || (width_ > 48 && height_ <= 96)) {
        width_ = round_up(width_ / 2, kColumnMultiple);
      } else if (height_ > 96) {
        height_ = round_up(height_ / 2, kRowMultiple);
      } else {
        break;
      }
    }
  }

  void run() const {
    if (splits_ > 1) return run_split();
    parallel_ranges(tiles(), tile_work() / kMultiplyAddsPerElement,
                    [&](int64_t first, int64_t last) {
                      for (int64_t index = first; index < last; ++index) run_tile(item(index));
                    });
  }

 private:
  struct Item {
    int64_t batch;
    ProductTile tile;
  };

  int64_t tiles() const { return batch_ * ceil_div(rows_, height_) * ceil_div(columns_, width_); }

  /// Packing counts as some more rows, and storing as some more depth.
  int64_t tile_work() const { return (height_ + 16) * width_ * (depth_ / splits_ + 16); }

  Item item(int64_t index) const {
    const int64_t across = ceil_div(columns_, width_), down = ceil_div(rows_, height_);
    // The groups of a convolution share cache lines, so they take turns within a band of rows.
    const bool interleaved = product_.a_batch.step() < product_.a.rows.step();
    const int64_t rest = index / across;
    return {interleaved ? rest % batch_ : rest / down,
            {Range{0, rows_}.part((interleaved ? rest / batch_ : rest % down) * height_, height_),
             {0, depth_},
             Range{0, columns_}.part(index % across * width_, width_)}};
  }

  void compute(const Item& item, void* out, const Walk& out_rows, int64_t first_out_row,
               bool accumulate) const {
    Matrix a = product_.a, b = product_.b;
    a.data += product_.a_batch.offset(item.batch) * static_cast<int64_t>(size_of(a.type));
    b.data += product_.b_batch.offset(item.batch) * static_cast<int64_t>(size_of(b.type));
    compute_tile(a, b, item.tile, product_.depthwise, out, out_rows, first_out_row, accumulate);
  }

  void compute_dense(const Item& item, void* out) const {
    compute(item, out, Walk(item.tile.rows.count, item.tile.columns.count), 0, false);
  }

  /// The position in the result of the tile's first column, in the product's first row.
  int64_t origin(const Item& item) const {
    return product_.out_offset + product_.out_batch.offset(item.batch) + item.tile.columns.first;
  }

  void run_tile(const Item& item) const {
    if (to_.result) {
      return compute(item, to_.result + origin(item) * bytes_, product_.out_rows,
                     item.tile.rows.first, to_.accumulate);
    }
    const Scratch values(height_ * width_ * bytes_);
    compute_dense(item, values.data());
    deliver(item, values.data());
  }

  void add(const Item& item, std::byte* sums, const std::byte* values) const {
    map_kernel(MapOp::Add, compute_type(product_.a.type))(
        sums, sums, values, nullptr, item.tile.rows.count * item.tile.columns.count);
  }

  void deliver(const Item& item, std::byte* values) const {
    const Range rows = item.tile.rows;
    const int64_t width = item.tile.columns.count;
    if (to_.result) {
      std::byte* target = to_.result + origin(item) * bytes_;
      const Walk columns(width, 1);
      const Block block{product_.out_rows, rows, columns, columns.all()};
      if (to_.accumulate) {
        const Scratch earlier(block.count() * bytes_);
        read_block(target, block, bytes_, earlier.data(), width);
        add(item, values, earlier.data());
      }
      return write_block(target, block, bytes_, values, width);
    }
    const int64_t position = origin(item) + product_.out_rows.offset(rows.first);
    const Range columns{position % to_.epilogue->width(), width};
    for (int64_t done = 0; done < width; done += Epilogue::kWidestTile) {
      to_.epilogue->run(*to_.arguments, {position / to_.epilogue->width(), rows.count},
                        columns.part(columns.first + done, Epilogue::kWidestTile),
                        values + done * bytes_, width);
    }
  }

  void run_split() const {
    const int64_t count = tiles(), tile_bytes = height_ * width_ * bytes_;
    const Scratch partial_sums(count * splits_ * tile_bytes);
    parallel_for(count * splits_, [&](int64_t index) {
      const int64_t split = index / count, first = depth_ * split / splits_;
      Item part = item(index % count);
      part.tile.depth = {first, depth_ * (split + 1) / splits_ - first};
      compute_dense(part, partial_sums.data() + index * tile_bytes);
    });

    parallel_for(count, [&](int64_t index) {
      const Item whole = item(index);
      std::byte* sum = partial_sums.data() + index * tile_bytes;
      for (int64_t split = 1; split < splits_; ++split) {
        add(whole, sum, sum + split * count * tile_bytes);
      }
      deliver(whole, sum);
    });
  }

  const Product& product_;
  Destination to_;
  int bytes_;
  int64_t batch_, rows_, depth_, columns_;
  int64_t height_, width_;  // of a tile
  int64_t splits_;
};

}  // namespace

void multiply_tile(const Matrix& a, const Matrix& b, const ProductTile& tile, void* out,
                   int64_t pitch, bool accumulate) {
  compute_tile(a, b, tile, false, out, Walk(tile.rows.count, pitch), 0, accumulate);
}

void multiply(const Product& product, std::byte* result, bool accumulate) {
  Multiplication(product, {result, accumulate}).run();
}

void multiply(const Product& product, const Epilogue& epilogue, const Arguments& arguments) {
  Multiplication(product, {epilogue.plain_target(arguments), false, &epilogue, &arguments}).run();
}

}  // namespace anydnn::cpu
