#include "kernels/tile/tiles.h"

#include <algorithm>

#include "core/integers.h"
#include "kernels/scalar/elements.h"

namespace anydnn::kernels {
namespace {

constexpr int kDeepFragment = 16;

int pitch_of(const TileFormat& format, int columns, DType type) {
  const int packs = static_cast<int>(ceil_div(columns, per_pack(type)));
  if (!format.matrix_units) return packs;
  // Matrix units read inputs a pack per row, and write results two packs per row.
  return size_of(type) == 2 ? packs | 1 : packs + 2;
}

}  // namespace

Value SharedMatrix::pack(ir::Term row_term, ir::Term column) const {
  ir::Builder& b = start.builder();
  const Value row = row_term.as(b, Type::U32);
  const Value index = start + row * pitch + column.as(b, Type::U32) / per_pack(type);
  return skewed ? index + row / 4 : index;
}

Values SharedMatrix::load(Value row, Value column, int count) const {
  const int size = per_pack(type);
  const Value first = pack(row, column);
  Values elements;
  for (int i = 0; i * size < count; ++i) {
    for (Value element : decode(split_words(array.load(first + i)), type, size)) {
      elements.push_back(element);
    }
  }
  for (int half = size / 2; half >= count; half /= 2) {
    const Value upper = (column & half) != 0;
    for (int i = 0; i < half; ++i) elements[i] = select(upper, elements[i + half], elements[i]);
  }
  elements.resize(count);
  return elements;
}

void SharedMatrix::store(KernelBuilder& b, Value row, Value column, const Values& elements) const {
  const Values words = encode(b, elements, type);
  const Value first = pack(row, column);
  for (int i = 0; i < words.size(); i += 4) {
    array.store(first + i / 4, ir::join_words({words.begin() + i, words.begin() + i + 4}));
  }
}

SharedMatrix SharedMatrix::moved_by(Value packs) const {
  SharedMatrix moved = *this;
  moved.start = start + packs;
  return moved;
}

TileFormat TileFormat::plain(DType type) {
  return {false, 32, 16, 32, 4, compute_type(type), compute_type(type)};
}

std::optional<TileFormat> TileFormat::on_matrix_units(DType type,
                                                      const Capabilities& capabilities) {
  std::optional<TileFormat> best;
  for (const auto& [input, m, n, k] : capabilities.matrix_units) {
    if (input != type || std::max({m, n, k}) > 16 || std::min({m, n, k}) < 8) continue;
    if (best && m * n * k <= best->m * best->n * best->k) continue;
    best = {true, capabilities.subgroup_size, m, n, k, type, DType::Float32, k >= kDeepFragment};
  }
  return best;
}

int TileFormat::packs(int rows, int columns, DType type) const {
  return rows * pitch_of(*this, columns, type) + (matrix_units ? 0 : (rows - 1) / 4);
}

SharedMatrix TileFormat::matrix(ir::Shared array, Value start, int columns, DType type) const {
  return {array, start, type, pitch_of(*this, columns, type), !matrix_units};
}

bool works_in_registers(const TileFormat& format, const Capabilities& capabilities) {
  return format.matrix_units && capabilities.matrix_row_operations && format.n == format.k;
}

Tile Tile::column(int index) const {
  Tile result{rows, 1};
  for (int row = 0; row < rows; ++row) result.fragments.push_back(at(row, index));
  return result;
}

TileVariable::TileVariable(const Tile& initial) : shape_(initial) {
  for (const Fragment& fragment : initial.fragments) {
    for (Value value : fragment) variables_.emplace_back(value);
  }
}

Tile TileVariable::get() const {
  Tile tile = shape_;
  auto variable = variables_.begin();
  for (Fragment& fragment : tile.fragments) {
    for (Value& value : fragment) value = (variable++)->get();
  }
  return tile;
}

void TileVariable::set(const Tile& tile) const {
  auto variable = variables_.begin();
  for (const Fragment& fragment : tile.fragments) {
    for (Value value : fragment) (variable++)->set(value);
  }
}

std::unique_ptr<Tiles> Tiles::make(KernelBuilder& b, const TileFormat& format) {
  if (!format.matrix_units) return make_plain_tiles(b, format);
  b.set_matrix_shape({format.m, format.n, format.k, format.input == DType::BFloat16});
  return b.capabilities().matrix_layout == MatrixLayout::Opaque ? make_cooperative_tiles(b, format)
                                                                : make_register_tiles(b, format);
}

Value Tiles::fold(const Values& values, Combine combine) {
  Value result = values[0];
  for (Value value : std::span(values).subspan(1)) {
    result = combine == Combine::Max ? max(result, value) : result + value;
  }
  return result;
}

Fragment Tiles::map(const std::vector<Fragment>& fragments, const Function& function) const {
  Fragment result;
  for (size_t i = 0; i < fragments[0].size(); ++i) {
    Values elements;
    for (const Fragment& fragment : fragments) elements.push_back(fragment[i]);
    result.push_back(function(elements));
  }
  return result;
}

void Tiles::for_each(const Fragment& fragment, const std::function<void(Value)>& visit) const {
  std::ranges::for_each(fragment, visit);
}

void Tiles::sync_team() const {
  b_.subgroup_size() >= format_.team ? b_.subgroup_barrier() : b_.barrier();
}

Tile Tiles::filled(int rows, int columns, double value) const {
  Tile tile{rows / format_.m, columns / format_.n};
  tile.fragments.assign(tile.rows * tile.columns, fill(value));
  return tile;
}

Tile Tiles::multiply_add(const Tile& sum, const Factor& left, const Factor& right,
                         int depth) const {
  auto step = [&](Tile tile, Value at) {
    std::vector<Fragment> lefts;
    lefts.reserve(tile.rows);
    for (int row = 0; row < tile.rows; ++row) {
      lefts.push_back(left.held.rows > 0
                          ? left.held.at(row, static_cast<int>(*at.constant_bits()) / format_.k)
                          : load_factor(left, true, left.first + row * format_.m, at));
    }
    for (int column = 0; column < tile.columns; ++column) {
      const Fragment other = load_factor(right, false, right.first + column * format_.n, at);
      for (int row = 0; row < tile.rows; ++row) {
        Fragment& result = tile.fragments[row * tile.columns + column];
        result = multiply_add(lefts[row], other, result);
      }
    }
    return tile;
  };
  if (left.held.rows > 0 || format_.unrolled) {
    Tile tile = sum;
    for (int at = 0; at < depth; at += format_.k) tile = step(tile, b_.u32(at));
    return tile;
  }
  // Shallow fragments take many steps of many instructions, so the driver decides how far to
  // unroll.
  const TileVariable running(sum);
  b_.loop(0, depth / format_.k, 1,
          [&](Value index) { running.set(step(running.get(), index * format_.k)); });
  return running.get();
}

Factor Tiles::hold(Factor left, int rows, int depth) const {
  Tile held{rows / format_.m, depth / format_.k};
  for (int row = 0; row < rows; row += format_.m) {
    for (int at = 0; at < depth; at += format_.k) {
      held.fragments.push_back(load_factor(left, true, left.first + row, b_.u32(at)));
    }
  }
  left.held = std::move(held);
  return left;
}

Tile Tiles::map(const std::vector<Tile>& tiles, const Function& function) const {
  Tile result;
  for (const Tile& tile : tiles) {
    result.rows = std::max(result.rows, tile.rows);
    result.columns = std::max(result.columns, tile.columns);
  }
  for (int row = 0; row < result.rows; ++row) {
    for (int column = 0; column < result.columns; ++column) {
      std::vector<Fragment> fragments;
      fragments.reserve(tiles.size());
      for (const Tile& tile : tiles)
        fragments.push_back(tile.at(row % tile.rows, column % tile.columns));
      result.fragments.push_back(map(fragments, function));
    }
  }
  return result;
}

Tile Tiles::broadcast(const SharedMatrix& vector, Value first, int count, bool per_row) const {
  const int step = per_row ? format_.m : format_.n;
  Tile tile{per_row ? count / step : 1, per_row ? 1 : count / step};
  for (int i = 0; i < count; i += step)
    tile.fragments.push_back(broadcast(vector, first + i, per_row));
  return tile;
}

Tile Tiles::fold_columns(const Tile& tile, Combine combine) const {
  std::vector<Tile> columns;
  columns.reserve(tile.columns);
  for (int i = 0; i < tile.columns; ++i) columns.push_back(tile.column(i));
  return map(columns, [&](const Values& values) { return fold(values, combine); });
}

Value Tiles::may_be_positive(const Tile& tile) const {
  const Capabilities& can = b_.capabilities();
  const bool may_branch = can.independent_subgroups || works_in_registers(format_, can);
  if (b_.subgroup_size() < format_.team || !may_branch) return b_.boolean(true);
  const Variable own(b_.boolean(false));
  for (const Fragment& fragment : tile.fragments) {
    for_each(fragment, [&](Value element) { own.set(own.get() | (element > 0)); });
  }
  return b_.emit(ir::Op::SubgroupAny, Type::Bool, {own.get()});
}

Tile Tiles::reduce_rows(const Tile& tile, Combine combine, const SharedMatrix& scratch) const {
  Tile result = fold_columns(tile, combine);
  for (Fragment& fragment : result.fragments) {
    if (Fragment reduced = reduce_in_registers(fragment, combine); !reduced.empty()) {
      fragment = reduced;
      continue;
    }
    store(fragment, scratch, 0, 0);
    sync_team();
    b_.loop(lane(), format_.m, format_.team, [&](Value row) {
      scratch.store(b_, row, b_.u32(0),
                    Values(format_.n, fold(scratch.load(row, b_.u32(0), format_.n), combine)));
    });
    sync_team();
    fragment = load(scratch);
    sync_team();
  }
  return result;
}

Factor Tiles::as_factor(const Tile& tile, const SharedMatrix& scratch,
                        const SharedMatrix& home) const {
  Factor factor{home, b_.u32(0)};
  if (works_in_registers(format_, b_.capabilities())) {
    factor.held = tile;
    for (Fragment& fragment : factor.held.fragments) fragment = factor_in_registers(fragment);
    return factor;
  }
  sync_team();  // an earlier factor may still be in use
  if (format_.input != format_.accumulator) {
    drain(tile, scratch, format_.n, per_pack(format_.input), 1, [&](std::span<const Run> runs) {
      home.store(b_, runs[0].row, runs[0].column, runs[0].elements);
    });
    return factor;
  }
  for (int row = 0; row < tile.rows; ++row) {
    for (int column = 0; column < tile.columns; ++column) {
      store(tile.at(row, column), home, row * format_.m, column * format_.n);
    }
  }
  sync_team();
  return factor;
}

void Tiles::drain(const Tile& tile, const SharedMatrix& scratch, int scratch_columns, int width,
                  int batch, const std::function<void(std::span<const Run>)>& take) const {
  const int per_trip = scratch_columns / format_.n, trips_per_row = tile.columns / per_trip;
  const int runs = scratch_columns / width, items = format_.m * runs;
  while (batch > 1 && items % (batch * format_.team) != 0) --batch;
  // A loop, so that the kernel holds the code of `take` only once.
  b_.loop(0, tile.rows * trips_per_row, 1, [&](Value trip) {
    for (int known = 0; known < tile.rows * trips_per_row; ++known) {
      b_.when(trip == known, [&] {
        for (int i = 0; i < per_trip; ++i) {
          store(tile.fragments[known * per_trip + i], scratch, 0, i * format_.n);
        }
      });
    }
    sync_team();
    b_.loop(lane(), items, batch * format_.team, [&](Value first) {
      std::vector<Run> taken;
      for (int i = 0; i < batch; ++i) {
        const Value item = first + i * format_.team, row = item / runs,
                    column = item % runs * width;
        taken.push_back({trip / trips_per_row * format_.m + row,
                         trip % trips_per_row * scratch_columns + column,
                         scratch.load(row, column, width)});
      }
      take(taken);
    });
    sync_team();
  });
}

}  // namespace anydnn::kernels
