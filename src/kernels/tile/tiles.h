// Matrix kernels speak of tiles, which a team of threads holds in registers, and never of lanes.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "kernels/common/kernel_builder.h"

namespace anydnn::kernels {

/// Shared memory is counted in packs of 16 bytes, which threads always move whole.
inline constexpr int kPackBytes = 16;

constexpr int per_pack(DType type) { return kPackBytes / static_cast<int>(size_of(type)); }

/// A row-major matrix in shared memory.
struct SharedMatrix {
  ir::Shared array;
  Value start;  // in packs
  DType type = DType::Float32;
  int pitch = 0;        // packs from row to row
  bool skewed = false;  // every fourth row starts one pack later

  /// The pack that holds an element.
  Value pack(ir::Term row, ir::Term column) const;
  /// `count` elements of a row, from a multiple of `count` on.
  Values load(Value row, Value column, int count) const;
  /// Whole packs only.
  void store(KernelBuilder& b, Value row, Value column, const Values& elements) const;
  SharedMatrix moved_by(Value packs) const;
};

/// One way to multiply fragments: [m, k] times [k, n], by a team of threads.
struct TileFormat {
  bool matrix_units = false;
  int team = 0;
  int m = 0, n = 0, k = 0;
  DType input = DType::Float32;  // as staged in shared memory
  DType accumulator = DType::Float32;
  /// Products are written out over their whole depth, and not as a loop.
  bool unrolled = false;
  /// Plain products load each run of a factor just before its use, in the order that needs the
  /// fewest registers. Rows are reduced by shuffles, where there are any.
  bool streamed = false;
  /// Subgroup barriers, which cost AMD's chips nothing, keep a compiler from loading much earlier.
  bool fenced = false;
  /// Else the compiler chooses the width of subgroups.
  bool pinned = true;

  /// Plain multiply-add in registers, which every device has.
  static TileFormat plain(DType type);
  static std::optional<TileFormat> on_matrix_units(DType type, const Capabilities& capabilities);

  /// The size of a shared matrix, padded so that fragments load without bank conflicts.
  int packs(int rows, int columns, DType type) const;
  SharedMatrix matrix(ir::Shared array, Value start, int columns, DType type) const;
};

/// What one thread holds of an [m, n] result, or of an input.
using Fragment = Values;

/// A grid of result fragments. A "row vector" has one column of them, constant along each row.
struct Tile {
  int rows = 0, columns = 0;  // in fragments
  std::vector<Fragment> fragments;

  const Fragment& at(int row, int column) const { return fragments[row * columns + column]; }
  Tile column(int index) const;
};

class TileVariable {
 public:
  explicit TileVariable(const Tile& initial);
  Tile get() const;
  void set(const Tile& tile) const;

 private:
  Tile shape_;
  std::vector<Variable> variables_;
};

/// One side of a product: the rows of its left factor, or the columns of its right one.
struct Factor {
  SharedMatrix matrix;
  Value first;                   // the team's first row or column of the product
  bool depth_along_rows = true;  // the summed index runs along the matrix's rows in memory
  Tile held;                     // if not empty, the factor is here, in registers
};

/// Emits tile operations in one format. Every thread of the workgroup must reach each call.
class Tiles {
 public:
  /// A function of the elements at one place of several tiles.
  using Function = std::function<Value(const Values&)>;

  static std::unique_ptr<Tiles> make(KernelBuilder& b, const TileFormat& format);
  virtual ~Tiles() = default;

  Value team_id() const { return b_.thread_id() / format_.team; }

  /// Sizes are in elements, and multiples of the fragment's.
  Tile filled(int rows, int columns, double value) const;
  /// sum + left * right, over `depth`.
  virtual Tile multiply_add(const Tile& sum, const Factor& left, const Factor& right,
                            int depth) const;
  /// The same left factor, loaded into registers.
  Factor hold(Factor left, int rows, int depth) const;
  /// A tile with one row or column of fragments is repeated to the size of the others.
  Tile map(const std::vector<Tile>& tiles, const Function& function) const;
  /// Takes `count` elements of a one-row shared matrix, from `first` on: one for each row of a row
  /// vector, or else one for each column.
  Tile broadcast(const SharedMatrix& vector, Value first, int count, bool per_row) const;

  enum class Combine { Max, Sum };
  /// Combines a tile's columns of fragments into one.
  Tile fold_columns(const Tile& tile, Combine combine) const;
  /// Whether any element is positive. The answer is one for the whole team, which may branch on
  /// it. A team that cannot vote, or branch, always says yes.
  Value may_be_positive(const Tile& tile) const;

  // These may pass through `scratch`, the team's own matrix of accumulators with m rows.

  Tile reduce_rows(const Tile& tile, Combine combine, const SharedMatrix& scratch) const;
  /// Rounds a tile into a left factor, which may be left in the team's `home`.
  Factor as_factor(const Tile& tile, const SharedMatrix& scratch, const SharedMatrix& home) const;
  /// Consecutive elements of a row.
  struct Run {
    Value row, column;
    Values elements;
  };
  /// Hands out all elements in runs of `width`, neighbouring runs to neighbouring threads, and up
  /// to `batch` at a time. `scratch` has room for `scratch_columns`, which divides the tile's.
  void drain(const Tile& tile, const SharedMatrix& scratch, int scratch_columns, int width,
             int batch, const std::function<void(std::span<const Run>)>& take) const;

 protected:
  Tiles(KernelBuilder& b, const TileFormat& format) : b_(b), format_(format) {}

  Value lane() const { return b_.thread_id() % format_.team; }
  static Value fold(const Values& values, Combine combine);

  virtual Fragment fill(double value) const = 0;
  /// The fragment at `outer` (a row of the left factor, or a column of the right) and `depth`.
  virtual Fragment load_factor(const Factor& factor, bool left, Value outer, Value depth) const = 0;
  virtual Fragment multiply_add(const Fragment& left, const Fragment& right,
                                const Fragment& sum) const = 0;
  /// Unless overridden, each value of a fragment is one element.
  virtual Fragment map(const std::vector<Fragment>& fragments, const Function& function) const;
  virtual void for_each(const Fragment& fragment, const std::function<void(Value)>& visit) const;
  virtual Fragment broadcast(const SharedMatrix& vector, Value first, bool per_row) const = 0;
  virtual Fragment load(const SharedMatrix& matrix) const = 0;
  virtual void store(const Fragment& fragment, const SharedMatrix& matrix, int row,
                     int column) const = 0;
  /// Empty where the format cannot do it without shared memory.
  virtual Fragment reduce_in_registers(const Fragment& /*fragment*/, Combine /*combine*/) const {
    return {};
  }
  virtual Fragment factor_in_registers(const Fragment& /*fragment*/) const { return {}; }

  KernelBuilder& b_;
  const TileFormat format_;

 private:
  void sync_team() const;
};

/// Whether reduce_rows() and as_factor() leave their shared memory unused.
bool works_in_registers(const TileFormat& format, const Capabilities& capabilities);

/// How many elements of its factors a thread holds at once in a streamed product, whose tile has
/// this many fragments.
int plain_factor_elements(int rows, int columns, bool left_along_rows, bool right_along_rows);

std::unique_ptr<Tiles> make_plain_tiles(KernelBuilder& b, const TileFormat& format);
std::unique_ptr<Tiles> make_cooperative_tiles(KernelBuilder& b, const TileFormat& format);
std::unique_ptr<Tiles> make_register_tiles(KernelBuilder& b, const TileFormat& format);

}  // namespace anydnn::kernels
