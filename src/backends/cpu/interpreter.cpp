#include "backends/cpu/interpreter.h"

#include <atomic>
#include <cstring>

#include "backends/cpu/scratch.h"
#include "backends/cpu/threads.h"

namespace anydnn::cpu {
namespace {

constexpr int64_t kItemElements = 1 << 15;
/// With fewer bands than this, long rows are shared between threads too. The division depends on
/// the sizes alone, so sums are the same for any number of threads.
constexpr int64_t kFewBands = 32;
constexpr int64_t kMostItemsOfSplitRows = 256;
constexpr int64_t kShortestSegment = 128;

struct Tile {
  Range rows, columns;
};

/// The part of an anchor's result that an epilogue runs on.
struct AnchorTile {
  const std::byte* data = nullptr;
  int64_t pitch = 0;
};

/// One thread's work on a rectangle of a program.
class Interpreter {
 public:
  Interpreter(const Schedule& schedule, const Arguments& arguments, Tile area,
              AnchorTile anchor = {})
      : schedule_(schedule),
        arguments_(arguments),
        area_(area),
        anchor_(anchor),
        scratch_(schedule.memory_bytes + schedule.values.size() * sizeof(void*)),
        results_(reinterpret_cast<const void**>(scratch_.data() + schedule.memory_bytes)) {
    execute(schedule.setup, first_tile(area.rows.first));
  }

  void run_all_passes() {
    for (int64_t row = area_.rows.first; row < area_.rows.end(); row += schedule_.tile_rows) {
      for (const Pass& pass : schedule_.passes) {
        begin(pass, row);
        sweep(pass, row);
      }
    }
  }

  /// `row` is the first of a band.
  void begin(const Pass& pass, int64_t row) { execute(pass.prologue, first_tile(row)); }

  void sweep(const Pass& pass, int64_t row) {
    if (pass.body.empty()) return;
    Tile tile = first_tile(row);
    for (const Instruction& reduction : pass.reductions) {
      std::fill_n(reinterpret_cast<uint64_t*>(scratch_.data() + reduction.memory), tile.rows.count,
                  schedule_.values[reduction.value].bits);
    }
    while (tile.columns.count > 0) {
      execute(pass.body, tile);
      tile.columns = area_.columns.part(tile.columns.end(), schedule_.tile_columns);
    }
  }

  const void*& result(int value) { return results_[value]; }

 private:
  Tile first_tile(int64_t row) const {
    return {area_.rows.part(row, schedule_.tile_rows),
            area_.columns.part(area_.columns.first, schedule_.tile_columns)};
  }

  void execute(const std::vector<Instruction>& instructions, const Tile& whole) {
    constexpr Range kOne{0, 1};
    for (const Instruction& instruction : instructions) {
      const Value& value = schedule_.values[instruction.value];
      const Tile tile{spans(value.extent, Extent::PerRow) ? whole.rows : kOne,
                      spans(value.extent, Extent::PerColumn) ? whole.columns : kOne};
      std::byte* out = scratch_.data() + instruction.memory;
      const void* result = out;
      switch (value.action) {
        case Action::Map:
          value.map(out, argument(value, 0), argument(value, 1), argument(value, 2),
                    tile.rows.count * tile.columns.count);
          break;
        case Action::Constant: result = &value.bits; break;
        case Action::Scalar: std::memcpy(out, &arguments_.scalars[value.slot], 8); break;
        case Action::Read:
          result =
              read(address(value), block(value.grid, tile), value.bytes, value.may_borrow, out);
          break;
        case Action::Anchor: result = read_anchor(value, tile, out); break;
        case Action::Index: list_positions(value, tile, reinterpret_cast<int64_t*>(out)); break;
        case Action::Spread: spread(value, tile, out); break;
        case Action::Gather: gather(value, tile, out); break;
        case Action::Reduce: {
          const Block held = block(value.grid, whole);
          instruction.reduce(out, argument(value, 0), held.row_range.count,
                             held.column_range.count);
          break;
        }
        case Action::Store: {
          const Block held = block(value.grid, tile);
          write_block(address(value), held, value.bytes, argument(value, 0),
                      held.column_range.count);
          break;
        }
      }
      results_[instruction.value] = result;
    }
  }

  const void* argument(const Value& value, int i) const {
    return value.args[i] < 0 ? nullptr : results_[value.args[i]];
  }

  std::byte* address(const Value& value) const {
    return arguments_.buffers[value.slot] + value.offset * value.bytes;
  }

  /// A tile of a grid, in the order in which tiles are held.
  Block block(const Grid& grid, const Tile& tile) const {
    if (schedule_.column_major) return {grid.columns, tile.columns, grid.rows, tile.rows};
    return {grid.rows, tile.rows, grid.columns, tile.columns};
  }

  static const void* read(const std::byte* source, const Block& block, int bytes, bool may_borrow,
                          void* out) {
    if (may_borrow && block.is_dense()) return source + block.offset() * bytes;
    read_block(source, block, bytes, out, block.column_range.count);
    return out;
  }

  const void* read_anchor(const Value& value, Tile tile, void* out) const {
    const Grid grid{Walk(area_.rows.count, anchor_.pitch), Walk(area_.columns.count, 1)};
    tile.rows.first -= area_.rows.first;
    tile.columns.first -= area_.columns.first;
    return read(anchor_.data, block(grid, tile), value.bytes, true, out);
  }

  void list_positions(const Value& value, const Tile& tile, int64_t* out) const {
    const Block held = block(value.grid, tile);
    const int64_t width = held.column_range.count;
    held.columns.list_offsets(held.column_range, out);
    for (int64_t i = held.row_range.count - 1; i >= 0; --i) {
      const int64_t start = value.offset + held.rows.offset(held.row_range.first + i);
      for (int64_t j = 0; j < width; ++j) out[i * width + j] = start + out[j];
    }
  }

  void spread(const Value& value, const Tile& tile, void* out) const {
    const Extent source = schedule_.values[value.args[0]].extent;
    simd::Strides from{spans(source, Extent::PerRow), spans(source, Extent::PerColumn)};
    if (schedule_.column_major) std::swap(from.row, from.column);
    const Block held = block(value.grid, tile);
    const int64_t width = held.column_range.count;
    simd::copy_kernel(value.bytes)(out, {width, 1}, argument(value, 0), from, held.row_range.count,
                                   width);
  }

  void gather(const Value& value, const Tile& tile, std::byte* out) const {
    const int64_t count = tile.rows.count * tile.columns.count;
    switch (value.bytes) {
      case 1: return gather<1>(value, count, out);
      case 2: return gather<2>(value, count, out);
      case 4: return gather<4>(value, count, out);
      default: return gather<8>(value, count, out);
    }
  }

  template <int kBytes>
  void gather(const Value& value, int64_t count, std::byte* out) const {
    const std::byte* table = arguments_.buffers[value.slot];
    const auto* positions = static_cast<const int64_t*>(argument(value, 0));
    const auto* indices = static_cast<const int64_t*>(argument(value, 1));
    const int64_t limit = value.limit, stride = value.stride;
    for (int64_t i = 0; i < count; ++i, out += kBytes) {
      if (indices[i] >= 0 && indices[i] < limit) {
        std::memcpy(out, table + (positions[i] + indices[i] * stride) * kBytes, kBytes);
      } else {
        std::memset(out, 0, kBytes);
        report_bad_index(arguments_, indices[i], limit, value.label);
      }
    }
  }

  const Schedule& schedule_;
  const Arguments& arguments_;
  const Tile area_;
  const AnchorTile anchor_;
  const Scratch scratch_;
  const void** const results_;  // where each value is now
};

int64_t columns_of(const Program& program) {
  if (program.reduced_rank > 0) return program.row_length();
  return program.sizes.empty() ? 1 : program.sizes.back();
}

class ProgramKernel : public Kernel {
 public:
  explicit ProgramKernel(const Program& program)
      : schedule_(schedule(program, columns_of(program), columns_of(program))),
        bands_(ceil_div(schedule_.rows, schedule_.tile_rows)),
        segment_length_(schedule_.columns) {
    if (bands_ < kFewBands) {
      const int64_t length = std::max({kItemElements / schedule_.tile_rows, kShortestSegment,
                                       schedule_.columns / (kMostItemsOfSplitRows / bands_)});
      segment_length_ = round_up(length, schedule_.tile_columns);
    }
    segments_ = ceil_div(schedule_.columns, segment_length_);
    for (const Pass& pass : schedule_.passes) reductions_ += pass.reductions.size();
  }

  void run(const Arguments& arguments) override {
    if (segments_ > 1) return run_in_segments(arguments);
    const int64_t height = schedule_.tile_rows;
    parallel_ranges(bands_, height * schedule_.columns, [&](int64_t first, int64_t last) {
      const Range rows = Range{0, schedule_.rows}.part(first * height, (last - first) * height);
      Interpreter(schedule_, arguments, {rows, {0, schedule_.columns}}).run_all_passes();
    });
  }

 private:
  /// Runs pass after pass, and merges the totals of the segments between them.
  void run_in_segments(const Arguments& arguments) const {
    const int64_t rows = schedule_.rows, per_reduction = segments_ * rows;
    const Scratch scratch(reductions_ * per_reduction * sizeof(uint64_t));
    uint64_t* totals = scratch.data<uint64_t>();
    for (const Pass& pass : schedule_.passes) {
      if (pass.prologue.empty() && pass.body.empty()) continue;
      parallel_for(bands_ * (pass.body.empty() ? 1 : segments_), [&](int64_t item) {
        run_segment(arguments, pass, item % bands_, item / bands_, scratch.data<uint64_t>());
      });
      for (const Instruction& reduction : pass.reductions) {
        const Value& value = schedule_.values[reduction.value];
        simd::reduce_kernel(value.reduce, total_type(value.type), true)(totals, totals + rows,
                                                                        segments_ - 1, rows);
        totals += per_reduction;
      }
    }
  }

  /// `totals` is [reduction, segment, row]. Those of earlier passes are merged into segment 0.
  void run_segment(const Arguments& arguments, const Pass& pass, int64_t band, int64_t segment,
                   uint64_t* totals) const {
    const int64_t per_reduction = segments_ * schedule_.rows;
    const Range rows =
        Range{0, schedule_.rows}.part(band * schedule_.tile_rows, schedule_.tile_rows);
    const Range columns =
        Range{0, schedule_.columns}.part(segment * segment_length_, segment_length_);
    Interpreter interpreter(schedule_, arguments, {rows, columns});
    totals += rows.first;
    for (const Pass* earlier = schedule_.passes.data(); earlier != &pass; ++earlier) {
      interpreter.begin(*earlier, rows.first);
      for (const Instruction& reduction : earlier->reductions) {
        interpreter.result(reduction.value) = totals;
        totals += per_reduction;
      }
    }
    interpreter.begin(pass, rows.first);
    interpreter.sweep(pass, rows.first);
    for (const Instruction& reduction : pass.reductions) {
      std::memcpy(totals + segment * schedule_.rows, interpreter.result(reduction.value),
                  rows.count * sizeof(uint64_t));
      totals += per_reduction;
    }
  }

  Schedule schedule_;
  int64_t bands_, segment_length_, segments_ = 1, reductions_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> prepare_program(const Program& program) {
  return std::make_unique<ProgramKernel>(program);
}

void report_bad_index(const Arguments& arguments, int64_t index, int64_t extent, uint16_t label) {
  uint32_t none = 0;
  IndexFault* fault = arguments.fault;
  if (fault && std::atomic_ref(fault->label_plus_one).compare_exchange_strong(none, label + 1)) {
    fault->index = index;
    fault->extent = std::min<int64_t>(extent, UINT32_MAX);
  }
}

Epilogue::Epilogue(const Program& program, int64_t width)
    : width_(width),
      schedule_(schedule(program,
                         Grid::can_split(program.sizes, width) ? width : program.sizes.product(),
                         std::min(width, kWidestTile))) {
  const Value* anchor = nullptr;
  for (const Value& value : schedule_.values) {
    if (value.action == Action::Anchor) anchor = &value;
  }
  if (!anchor) return;
  bytes_ = anchor->bytes;
  const Value& last = schedule_.values.back();
  if (program.stores.size() == 1 && &schedule_.values[last.args[0]] == anchor &&
      program.stores[0].target.layout.is_contiguous()) {
    plain_ = program.stores[0].target;
  }
}

std::byte* Epilogue::plain_target(const Arguments& arguments) const {
  return plain_ ? arguments.buffers[plain_->slot] + plain_->layout.offset * bytes_ : nullptr;
}

void Epilogue::run(const Arguments& arguments, Range rows, Range columns, const std::byte* tile,
                   int64_t pitch) const {
  if (schedule_.columns == width_) {
    return Interpreter(schedule_, arguments, {rows, columns}, {tile, pitch}).run_all_passes();
  }
  // The program's axes cut across the rows of the result, so it sees all of them as one.
  for (int64_t row = rows.first; row < rows.end(); ++row, tile += pitch * bytes_) {
    const Tile area{{0, 1}, {row * width_ + columns.first, columns.count}};
    Interpreter(schedule_, arguments, area, {tile, pitch}).run_all_passes();
  }
}

void Epilogue::run_all(const Arguments& arguments, const std::byte* result) const {
  const int64_t height = schedule_.rows * schedule_.columns / width_;
  parallel_ranges(height, width_, [&](int64_t first, int64_t last) {
    for (int64_t column = 0; column < width_; column += kWidestTile) {
      run(arguments, {first, last - first}, Range{0, width_}.part(column, kWidestTile),
          result + (first * width_ + column) * bytes_, width_);
    }
  });
}

}  // namespace anydnn::cpu
