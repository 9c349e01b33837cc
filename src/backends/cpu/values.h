// A Program as a matrix of rows and columns, and as values that one loop each computes.
#pragma once

#include <vector>

#include "backends/cpu/elementwise.h"
#include "core/task.h"

namespace anydnn::cpu {

/// The axes of the matrix along which a value has entries of its own.
enum class Extent : uint8_t { Single, PerRow, PerColumn, Full };

constexpr Extent operator|(Extent a, Extent b) { return Extent(int(a) | int(b)); }
constexpr bool spans(Extent extent, Extent axis) { return (extent | axis) == extent; }

enum class Action : uint8_t {
  Constant,  // `bits`
  Scalar,    // `slot`
  Read,      // `slot`, `offset`, `grid`: elements as memory holds them
  Anchor,
  Index,   // `offset`, `grid`, as int32 or int64
  Spread,  // args[0], repeated to a greater extent
  Map,     // `map`
  Gather,  // a Read moved on by `stride` times the integer args[0], which must be below `limit`
  Reduce,  // `reduce` of args[0] in `type`, as a double or int64 that starts at `bits`
  Store,   // args[0] to `slot`, `offset`, `grid`
};

/// Until it is scheduled, only a Spread, Gather or Reduce has arguments of another extent.
struct Value {
  Action action = Action::Constant;
  Extent extent = Extent::Single;
  int bytes = 0;                           // of one entry
  std::array<int, 3> args = {-1, -1, -1};  // earlier values
  MapKernel map = nullptr;
  simd::BroadcastKernel broadcast = nullptr;  // a schedule keeps it only where it replaces `map`
  ReduceOp reduce = ReduceOp::Sum;            // Sum, Prod, Min or Max
  DType type = DType::Float32;
  uint64_t bits = 0;
  int slot = -1;
  int64_t offset = 0;
  Grid grid;
  bool may_borrow = false;  // Read: dense memory can be used where it lies
  bool lists_rows = false;  // Gather: gives the addresses of its rows, and copies nothing
  uint16_t label = 0;       // Gather
  int64_t limit = 0, stride = 0;

  /// A Reduce with a `slot` is that float32 matrix times the vector args[0].
  bool is_product() const { return action == Action::Reduce && slot >= 0; }
};

/// The type that a reduction in `type` keeps its totals in.
constexpr DType total_type(DType type) { return is_floating(type) ? DType::Float64 : DType::Int64; }

/// The stores come last. A program with reduced axes must have its row_length() as `columns`.
std::vector<Value> lower_to_values(const Program& program, int64_t columns);

}  // namespace anydnn::cpu
