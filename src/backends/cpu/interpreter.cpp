#include "backends/cpu/interpreter.h"

#include <atomic>
#include <cstring>

#include "backends/cpu/gather.h"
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

  void execute(const std::vector<Instruction>& instructions, const Tile& tile) {
    const int64_t counts[] = {1, tile.rows.count, tile.columns.count,
                              tile.rows.count * tile.columns.count};  // by extent
    for (const Instruction& instruction : instructions) {
      const Value& value = schedule_.values[instruction.value];
      std::byte* out =
          instruction.store < 0 ? nullptr : in_place(schedule_.values[instruction.store], tile);
      if (!out) out = scratch_.data() + instruction.memory;
      const void*& result = results_[instruction.value];
      switch (value.action) {
        case Action::Map:
          if (const int64_t count = counts[static_cast<int>(value.extent)]; value.broadcast) {
            broadcast(value, schedule_.column_major ? tile.rows : tile.columns,
                      schedule_.column_major ? tile.columns : tile.rows, count, out);
          } else {
            value.map(out, argument(value, 0), argument(value, 1), argument(value, 2), count);
          }
          result = out;
          break;
        case Action::Read:
          result = value.may_borrow ? in_place(value, tile) : nullptr;
          if (!result) result = move(value, tile, out);
          break;
        case Action::Reduce:
          if (value.is_product()) {
            add_product(instruction, tile, out);
          } else {
            instruction.reduce(out, argument(value, 0), counts[schedule_.column_major ? 2 : 1],
                               counts[schedule_.column_major ? 1 : 2]);
          }
          result = out;
          break;
        case Action::Store:
          if (value.extent != Extent::Full || argument(value, 0) != in_place(value, tile))
            move(value, tile, out);
          break;
        default: result = move(value, tile, out);
      }
    }
  }

  /// Runs a map over `count` entries, which are one line unless an argument follows just one axis.
  void broadcast(const Value& value, const Range& across, const Range& down, int64_t count,
                 std::byte* out) const {
    simd::Broadcast arguments[3];
    bool is_one_line = true;
    for (int i = 0; i < 3 && value.args[i] >= 0; ++i) {
      const Value& source = schedule_.values[value.args[i]];
      arguments[i] = {argument(value, i), {0, source.extent != Extent::Single}, source.lists_rows};
      is_one_line &=
          !source.lists_rows && (source.extent == Extent::Single || source.extent == value.extent);
    }
    if (is_one_line) return value.broadcast(out, arguments, 1, count);
    for (int i = 0; i < 3 && value.args[i] >= 0; ++i) {
      arguments[i].steps = strides_of(value.args[i], across.count);
    }
    value.broadcast(out, arguments, down.count, across.count);
  }

  /// Where a tile of a full operand lies, if memory holds it just as the interpreter would.
  std::byte* in_place(const Value& value, const Tile& tile) const {
    const auto& [rows, columns] = value.grid;
    const bool dense = schedule_.column_major ? is_dense(columns, tile.columns, rows, tile.rows)
                                              : is_dense(rows, tile.rows, columns, tile.columns);
    if (!dense) return nullptr;
    return address(value) +
           (rows.offset(tile.rows.first) + columns.offset(tile.columns.first)) * value.bytes;
  }

  [[gnu::noinline]] void add_product(const Instruction& instruction, const Tile& tile,
                                     void* totals) const {
    const Value& value = schedule_.values[instruction.value];
    const Block part{value.grid.rows, tile.rows, value.grid.columns, tile.columns};
    const Scratch sums(tile.rows.count * sizeof(float));
    simd::multiply({.a = static_cast<const float*>(argument(value, 0)),
                    .b = reinterpret_cast<const float*>(arguments_.buffers[value.slot]) +
                         value.offset + part.offset(),
                    .b_strides = {part.columns.step(), part.rows.step()},
                    .c = sums.data<float>(),
                    .rows = 1,
                    .columns = tile.rows.count,
                    .depth = tile.columns.count});
    instruction.reduce(totals, sums.data(), 1, tile.rows.count);
  }

  /// Runs an action that only moves data. Returns where the value is.
  [[gnu::noinline]] const void* move(const Value& value, const Tile& tile, std::byte* out) const {
    const Block part = block(value.grid, tile, value.extent);
    const int64_t height = part.row_range.count, width = part.column_range.count;
    switch (value.action) {
      case Action::Constant: return &value.bits;
      case Action::Scalar: std::memcpy(out, &arguments_.scalars[value.slot], 8); break;
      case Action::Read: read_block(address(value), part, value.bytes, out, width); break;
      case Action::Anchor: return read_anchor(value, tile, out);
      case Action::Index:
        value.bytes == 4 ? list_positions<int32_t>(value, part, out)
                         : list_positions<int64_t>(value, part, out);
        break;
      case Action::Spread:
        simd::copy_kernel(value.bytes)(out, {width, 1}, argument(value, 0),
                                       strides_of(value.args[0], width), height, width);
        break;
      case Action::Gather:
        gather_block(value, part,
                     {argument(value, 0), schedule_.values[value.args[0]].bytes,
                      strides_of(value.args[0], width)},
                     arguments_, out);
        break;
      case Action::Store:
        write_block(address(value), part, value.bytes, argument(value, 0), width);
        break;
      case Action::Map:
      case Action::Reduce: break;
    }
    return out;
  }

  const void* argument(const Value& value, int i) const {
    return value.args[i] < 0 ? nullptr : results_[value.args[i]];
  }

  std::byte* address(const Value& value) const {
    return arguments_.buffers[value.slot] + value.offset * value.bytes;
  }

  /// A tile of a grid, in the order in which tiles are held.
  Block block(const Grid& grid, const Tile& tile, Extent extent) const {
    const auto along = [extent](Extent axis, const Range& range) {
      return spans(extent, axis) ? Range{range.first, range.count} : Range{0, 1};
    };
    const Block part{grid.rows, along(Extent::PerRow, tile.rows), grid.columns,
                     along(Extent::PerColumn, tile.columns)};
    return schedule_.column_major ? part.transposed() : part;
  }

  /// How to step through a value from within a block, `width` wide, that covers its extent.
  simd::Strides strides_of(int value, int64_t width) const {
    const Extent extent = schedule_.values[value].extent;
    bool down = spans(extent, Extent::PerRow), across = spans(extent, Extent::PerColumn);
    if (schedule_.column_major) std::swap(down, across);
    return {down ? (across ? width : 1) : 0, across};
  }

  const void* read_anchor(const Value& value, const Tile& tile, void* out) const {
    const int64_t start = (tile.rows.first - area_.rows.first) * anchor_.pitch +
                          tile.columns.first - area_.columns.first;
    const std::byte* source = anchor_.data + start * value.bytes;
    const int64_t width = tile.columns.count;
    if (width == anchor_.pitch || tile.rows.count == 1) return source;
    simd::copy_kernel(value.bytes)(out, {width, 1}, source, {anchor_.pitch, 1}, tile.rows.count,
                                   width);
    return out;
  }

  template <typename Index>
  static void list_positions(const Value& value, const Block& part, std::byte* out) {
    for (int64_t i = 0; i < part.row_range.count; ++i) {
      part.columns.list_offsets(part.column_range,
                                reinterpret_cast<Index*>(out) + i * part.column_range.count,
                                value.offset + part.rows.offset(part.row_range.first + i));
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
    if (reductions_ > 0) totals += rows.first;  // or else there are none to point at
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
