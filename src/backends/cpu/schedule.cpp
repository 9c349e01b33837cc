#include "backends/cpu/schedule.h"

#include "core/integers.h"

namespace anydnn::cpu {
namespace {

// The values of a tile should fit in the first cache, so simple programs get larger tiles.
constexpr int64_t kTileElements = 2048, kSimpleTileElements = 4096, kMostSimpleValues = 4;
constexpr int64_t kLongestHeldRow = 4096;
constexpr int64_t kLongestShortRow = 8;  // its sums are quicker with vectors that run down columns
constexpr int64_t kFewestFoldedColumns = 4;  // before their sum is widened into the totals
constexpr int64_t kTransposeTile = 32;
constexpr int64_t kShortestBroadcastLine = 48;
/// A product holds no tile, so it takes many whole lines of its matrix at once.
constexpr int64_t kProductLine = 4096, kProductLines = 64;
static_assert(std::max({kSimpleTileElements, kLongestHeldRow, kProductLine}) <= kMostTileColumns);

/// Whether neighbours in memory are in neighbouring rows.
bool runs_down_columns(const Value& value) {
  const auto& [rows, columns] = value.grid;
  return rows.count() > 1 && rows.step() > 0 && rows.step() < columns.step();
}

class Scheduler {
 public:
  Scheduler(const Program& program, int64_t columns, int64_t widest)
      : out_{lower_to_values(program, columns), program.sizes.product() / columns, columns},
        values_(out_.values),
        depth_(values_.size()),
        used_(values_.size()),
        held_(values_.size()) {
    for (int i = 0; i < values_.size(); ++i) {
      for_each_argument(i, [&](int arg) { depth_[i] = std::max(depth_[i], depth_[arg]); });
      if (values_[i].action == Action::Reduce) ++depth_[i];
    }
    find_used();
    choose_tile(widest);
    leave_gathered_rows_in_place();
    broadcast_in_maps();
    choose_tile(widest);  // for the values that are left
    if (out_.tile_rows == 1 && !out_.column_major) skip_spreads_of_columns();
  }

  Schedule run() && {
    place_values();
    assign_memory();
    return std::move(out_);
  }

 private:
  template <typename Visit>
  void for_each_argument(int value, const Visit& visit) const {
    for (int arg : values_[value].args) {
      if (arg >= 0) visit(arg);
    }
  }

  void find_used() {
    for (int i = 0; i < values_.size(); ++i) used_[i] = values_[i].action == Action::Store;
    close(used_);
  }

  void choose_tile(int64_t widest) {
    int across = 0, down = 0, full_values = 0;
    int64_t column_run = 0;
    bool spreads_rows = false, has_product = false;
    for (int i = 0; i < values_.size(); ++i) {
      const Value& value = values_[i];
      if (!used_[i] || (value.extent != Extent::Full && !value.is_product())) continue;
      has_product |= value.is_product();
      full_values += value.extent == Extent::Full;
      spreads_rows |=
          value.action == Action::Spread && values_[value.args[0]].extent == Extent::PerRow;
      if (value.slot < 0 || value.action == Action::Gather) continue;
      ++(runs_down_columns(value) ? down : across);
      if (runs_down_columns(value)) column_run = value.grid.rows.run_length();
    }
    const int reducing_passes = depth_.empty() ? 0 : std::ranges::max(depth_);
    const bool simple = full_values <= kMostSimpleValues && !spreads_rows;
    const int64_t elements = simple ? kSimpleTileElements : kTileElements;
    const bool has_short_rows = out_.columns <= kLongestShortRow && !has_product;
    out_.column_major = reducing_passes > 0 && (down > across || has_short_rows);
    if (down <= across) column_run = elements / out_.columns;
    if (has_product && full_values == 0) {
      out_.tile_rows = std::min(out_.rows, out_.column_major ? kProductLine : kProductLines);
      out_.tile_columns = std::min(widest, out_.column_major ? kProductLines : kProductLine);
    } else if (out_.column_major) {
      out_.tile_rows = std::min({out_.rows, column_run < 16 ? 64 : column_run, elements});
      const int64_t fewest = out_.tile_rows <= kTileElements / 2 ? kFewestFoldedColumns : 1;
      out_.tile_columns = std::min(widest, std::max(elements / out_.tile_rows, fewest));
    } else {
      out_.tile_columns = std::min(widest, elements);
      if (reducing_passes > 0 && widest <= kLongestHeldRow) out_.tile_columns = widest;
      if (down > 0 && widest > 2 * kTransposeTile) out_.tile_columns = kTransposeTile;
      out_.tile_rows = std::clamp<int64_t>(elements / out_.tile_columns, 1, out_.rows);
    }
    one_tile_wide_ = widest <= out_.tile_columns;
  }

  bool has_long_lines() const {
    return (out_.column_major ? out_.tile_rows : out_.tile_columns) >= kShortestBroadcastLine;
  }

  /// Whole rows need no copy if only maps read them, which can go line by line.
  void leave_gathered_rows_in_place() {
    if (out_.column_major || !has_long_lines()) return;
    for (Value& value : out_.values) {
      const Walk& columns = value.grid.columns;
      value.lists_rows = value.action == Action::Gather && value.extent == Extent::Full &&
                         values_[value.args[0]].extent == Extent::PerRow && columns.step() == 1 &&
                         columns.is_one_run(columns.all());
    }
    for (int i = 0; i < values_.size(); ++i) {
      if (used_[i] && !values_[i].broadcast)
        for_each_argument(i, [&](int arg) { out_.values[arg].lists_rows = false; });
    }
  }

  bool reads_listed_rows(const Value& value) const {
    return std::ranges::any_of(value.args,
                               [&](int arg) { return arg >= 0 && values_[arg].lists_rows; });
  }

  /// Lets maps read the source of a spread, which then takes neither a pass nor room in the cache.
  void broadcast_in_maps() {
    for (Value& value : out_.values) {
      if (!value.broadcast) continue;
      const std::array<int, 3> before = value.args;
      for (int& arg : value.args) {
        if (arg < 0 || values_[arg].action != Action::Spread) continue;
        const int source = values_[arg].args[0];
        if (has_long_lines() || values_[source].extent == Extent::Single) arg = source;
      }
      if (value.args == before && !reads_listed_rows(value)) value.broadcast = nullptr;
    }
    find_used();
  }

  /// In a tile of one row, a value for each column is as good as a full one.
  void skip_spreads_of_columns() {
    for (Value& value : out_.values) {
      for (int& arg : value.args) {
        if (arg < 0 || values_[arg].action != Action::Spread) continue;
        const int source = values_[arg].args[0];
        if (values_[source].extent == Extent::PerColumn) arg = source;
      }
    }
    find_used();
  }

  /// The axes along which a value must be computed anew.
  Extent changes_along(int index) const {
    const Value& value = values_[index];
    if (value.action != Action::Spread) return value.extent;
    // A spread lasts as long as its source, if the smaller last tile can use the start of it.
    const Extent source = values_[value.args[0]].extent;
    const bool reshaped =
        out_.column_major ? source == Extent::PerColumn : !one_tile_wide_ && out_.tile_rows > 1;
    return reshaped && source != Extent::Single ? value.extent : source;
  }

  /// Marks the values that `wanted` ones are computed from, short of those that are held.
  void close(std::vector<bool>& wanted) const {
    for (int i = static_cast<int>(values_.size()) - 1; i >= 0; --i) {
      if (wanted[i])
        for_each_argument(i, [&](int arg) { wanted[arg] = wanted[arg] || !held_[arg]; });
    }
  }

  void place_values() {
    // Every full store comes in the last sweep, since a sweep may read again what it writes over.
    int last_sweep = 0;
    for (int i = 0; i < values_.size(); ++i) {
      if (!used_[i]) continue;
      if (values_[i].action == Action::Reduce) last_sweep = std::max(last_sweep, depth_[i] - 1);
      if (is_full_store(i)) last_sweep = std::max(last_sweep, depth_[i]);
    }
    out_.passes.resize(last_sweep + 2);

    for (int i = 0; i < values_.size(); ++i) {
      if (!used_[i] || is_full_store(i) || values_[i].action == Action::Reduce) continue;
      const Extent axes = changes_along(i);
      if (axes == Extent::Single || (axes == Extent::PerColumn && one_tile_wide_)) {
        hold(i, out_.setup);
      } else if (axes == Extent::PerRow) {
        hold(i,
             out_.passes[values_[i].action == Action::Store ? last_sweep + 1 : depth_[i]].prologue);
      }
    }

    std::vector<bool> computed(values_.size());
    for (int sweep = 0; sweep <= last_sweep; ++sweep) {
      std::vector<bool> wanted(values_.size());
      for (int i = 0; i < values_.size(); ++i) {
        const bool reduces = used_[i] && values_[i].action == Action::Reduce;
        wanted[i] = reduces ? depth_[i] == sweep + 1 : is_full_store(i) && sweep == last_sweep;
      }
      close(wanted);
      for (int i = 0; i < values_.size(); ++i) {
        if (!wanted[i] || computed[i]) continue;
        computed[i] = one_tile_wide_;  // then it lasts into the later sweeps
        add_to_body(i, out_.passes[sweep]);
      }
    }
    store_directly(out_.passes[last_sweep].body);
  }

  /// Nothing is read after the last computation of a tile, so that one can write over any input.
  void store_directly(std::vector<Instruction>& body) const {
    const auto first_store = std::ranges::find_if(
        body, [&](const Instruction& instruction) { return is_full_store(instruction.value); });
    if (first_store == body.begin()) return;
    Instruction& last = first_store[-1];
    // A gather reads some of its indices twice, so it must not write over borrowed ones.
    const Value& value = values_[last.value];
    if (value.action == Action::Gather && values_[value.args[0]].extent == Extent::Full) return;
    for (const Instruction& store : std::span(first_store, body.end())) {
      if (values_[store.value].args[0] == last.value) last.store = store.value;
    }
  }

  bool is_full_store(int index) const {
    return values_[index].action == Action::Store && values_[index].extent == Extent::Full;
  }

  /// Gives a value memory that nothing else uses.
  void hold(int index, std::vector<Instruction>& list) {
    const Value& value = values_[index];
    const int64_t entries = (spans(value.extent, Extent::PerRow) ? out_.tile_rows : 1) *
                            (spans(value.extent, Extent::PerColumn) ? out_.tile_columns : 1);
    list.push_back({index, reserve(entries * value.bytes)});
    held_[index] = true;
  }

  void add_to_body(int index, Pass& pass) {
    const Value& value = values_[index];
    if (value.action != Action::Reduce) return pass.body.push_back({index});
    hold(index, pass.reductions);
    pass.body.push_back(pass.reductions.back());
    pass.body.back().reduce =
        simd::reduce_kernel(value.reduce, value.type, out_.column_major || value.is_product());
  }

  int64_t reserve(int64_t bytes) {
    const int64_t start = out_.memory_bytes;
    out_.memory_bytes += round_up(bytes, simd::kWidestVectorBytes);
    return start;
  }

  /// A map that goes line by line reads some arguments again, and the store at the ragged end of
  /// one line would stall the loads of the next.
  bool can_write_over_arguments(const Value& value) const {
    return value.action == Action::Map && !reads_listed_rows(value) &&
           std::ranges::all_of(value.args, [&](int arg) {
             return arg < 0 || values_[arg].extent == value.extent ||
                    values_[arg].extent == Extent::Single;
           });
  }

  /// The values of the bodies take turns in a few tiles of memory.
  void assign_memory() {
    std::vector<Instruction*> order;
    for (Pass& pass : out_.passes) {
      for (Instruction& instruction : pass.body) order.push_back(&instruction);
    }
    std::vector<std::vector<int>> last_used_by(order.size());
    std::vector<bool> live(values_.size());
    for (size_t i = order.size(); i-- > 0;) {
      live[order[i]->value] = false;
      for_each_argument(order[i]->value, [&](int arg) {
        if (!held_[arg] && !live[arg]) last_used_by[i].push_back(arg);
        live[arg] = true;
      });
    }

    std::array<std::vector<int64_t>, 9> vacant;  // by the size of an entry
    std::vector<int64_t> memory_of(values_.size());
    for (size_t i = 0; i < order.size(); ++i) {
      const Value& value = values_[order[i]->value];
      const auto release = [&] {
        for (int arg : last_used_by[i]) vacant[values_[arg].bytes].push_back(memory_of[arg]);
      };
      const bool overwrites = can_write_over_arguments(value);
      if (overwrites) release();
      if (value.action != Action::Reduce && value.action != Action::Store) {
        std::vector<int64_t>& fitting = vacant[value.bytes];
        if (fitting.empty()) {
          fitting.push_back(reserve(out_.tile_rows * out_.tile_columns * value.bytes));
        }
        order[i]->memory = memory_of[order[i]->value] = fitting.back();
        fitting.pop_back();
      }
      if (!overwrites) release();
    }
  }

  Schedule out_;
  const std::vector<Value>& values_;
  std::vector<int> depth_;  // how many sweeps must end before a value is known
  std::vector<bool> used_, held_;
  bool one_tile_wide_ = false;
};

}  // namespace

Schedule schedule(const Program& program, int64_t columns, int64_t widest) {
  return Scheduler(program, columns, widest).run();
}

}  // namespace anydnn::cpu
