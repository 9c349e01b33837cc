// Tiles on matrix units whose layout is known. A team is a subgroup. A thread holds floats of a
// result, and words of two halves of a factor.

#include "ir/register_layout.h"
#include "kernels/scalar/elements.h"
#include "kernels/tile/tiles.h"

namespace anydnn::kernels {
namespace {

using ir::Op;
using ir::Place;
using ir::Spread;

constexpr int kBlockRows = 8;  // of Op::LaneLoadBlocks

class RegisterTiles : public Tiles {
 public:
  RegisterTiles(KernelBuilder& b, const TileFormat& format)
      : Tiles(b, format), layout_(ir::register_layout(b.capabilities().matrix_layout)) {}

 private:
  struct Offset {
    Value row, column;
  };

  /// The sum of the steps whose bits are set.
  Offset offset_of(std::span<const Place> steps, Value bits) const {
    Offset sum{b_.u32(0), b_.u32(0)};
    for (size_t bit = 0; bit < steps.size(); ++bit) {
      const Value set = (bits >> bit) & 1;
      sum = {sum.row + set * steps[bit].row, sum.column + set * steps[bit].column};
    }
    return sum;
  }

  Offset offset_in_result(int element) const {
    const Offset own = offset_of(layout_.result.lane_steps, lane());
    const Place place = layout_.result.place(0, element);
    return {own.row + place.row, own.column + place.column};
  }

  Fragment gather(const std::function<Value(const Offset&)>& element_at) const {
    Fragment fragment;
    for (int i = 0; i < layout_.result.elements(); ++i) {
      fragment.push_back(element_at(offset_in_result(i)));
    }
    return fragment;
  }

  Fragment fill(double value) const override {
    return Fragment(layout_.result.elements(), b_.f32(value));
  }

  Fragment load_factor(const Factor& factor, bool left, Value outer, Value depth) const override {
    Spread spread = left ? layout_.left : layout_.right;
    // From here on, rows and columns are those of the matrix in memory.
    if (!factor.depth_along_rows) {
      for (std::vector<Place>* steps : {&spread.lane_steps, &spread.element_steps}) {
        for (Place& step : *steps) std::swap(step.row, step.column);
      }
      std::swap(outer, depth);
    }
    const SharedMatrix& matrix = factor.matrix;
    const Value corner = outer * matrix.pitch + depth / per_pack(matrix.type);
    if (!layout_.loads_blocks) return load_runs(matrix.moved_by(corner), spread);
    const auto [row, column] =
        offset_of(std::span(spread.element_steps).subspan(1), lane() / kBlockRows);
    const Value own = matrix.pack(row + lane() % kBlockRows, column);
    return split_words(b_.emit(Op::LaneLoadBlocks, Type::Words4, {own + corner},
                               2 * matrix.array.id() + !factor.depth_along_rows));
  }

  /// Each thread loads its own halves, as many at once as lie side by side.
  Fragment load_runs(const SharedMatrix& matrix, const Spread& spread) const {
    const int run = spread.run_length({0, 1}, per_pack(matrix.type));
    const int runs_per_pack = per_pack(matrix.type) / run;
    const Offset own = offset_of(spread.lane_steps, lane());
    const Value first = matrix.pack(own.row, 0) * runs_per_pack + own.column / run;
    Values words;
    for (int i = 0; i < spread.elements(); i += run) {
      const auto [row, column] = spread.place(0, i);
      const Value index = first + (row * matrix.pitch * runs_per_pack + column / run);
      const Value loaded = matrix.array.load_bytes(index, 2 * run);
      if (i % 2 == 1) {
        words.back() = words.back() | loaded << 16;
      } else {
        for (Value word : split_words(loaded)) words.push_back(word);
      }
    }
    return words;
  }

  Fragment multiply_add(const Fragment& left, const Fragment& right,
                        const Fragment& sum) const override {
    const Values words =
        multiply_in_lanes(layout_, left, right, encode(b_, sum, format_.accumulator));
    return decode(words, format_.accumulator, layout_.result.elements());
  }

  Fragment broadcast(const SharedMatrix& vector, Value first, bool per_row) const override {
    return gather([&](const Offset& at) {
      return vector.load(b_.u32(0), first + (per_row ? at.row : at.column), 1)[0];
    });
  }

  Fragment load(const SharedMatrix& matrix) const override {
    return gather([&](const Offset& at) { return matrix.load(at.row, at.column, 1)[0]; });
  }

  void store(const Fragment& fragment, const SharedMatrix& matrix, int row,
             int column) const override {
    const int run = layout_.result.run_length({0, 1}, per_pack(matrix.type));
    const Values words = encode(b_, fragment, matrix.type);
    for (int i = 0; i < words.size(); i += run) {
      const Offset at = offset_in_result(i);
      const Value row_start = matrix.pack(at.row + row, column) * (per_pack(matrix.type) / run);
      matrix.array.store_words(row_start + at.column / run,
                               ir::join_words({words.begin() + i, words.begin() + i + run}));
    }
  }

  Fragment reduce_in_registers(const Fragment& fragment, Combine combine) const override {
    if (!works_in_registers(format_, b_.capabilities())) return {};
    const Spread& spread = layout_.result;
    Fragment result(fragment.size());
    for (int first = 0; first < spread.elements(); ++first) {
      if (result[first].defined()) continue;
      auto in_row = [&](int i) { return spread.place(0, i).row == spread.place(0, first).row; };
      Values own;
      for (int i = first; i < spread.elements(); ++i) {
        if (in_row(i)) own.push_back(fragment[i]);
      }
      Value total = fold(own, combine);
      for (size_t bit = 0; bit < spread.lane_steps.size(); ++bit) {
        if (spread.lane_steps[bit].column == 0) continue;
        total = fold({total, b_.shuffle_xor(total, 1 << bit)}, combine);
      }
      for (int i = first; i < spread.elements(); ++i) {
        if (in_row(i)) result[i] = total;
      }
    }
    return result;
  }

  Fragment factor_in_registers(const Fragment& fragment) const override {
    const Spread &left = layout_.left, &result = layout_.result;
    Values own = encode(b_, fragment, format_.input);
    if (left.element_steps == result.element_steps) return own;
    // Each half of the team has half of a row, and both need all of it.
    const int half = format_.team / 2;
    const Value is_upper = lane() >= half;
    Values words(left.elements() / 2);
    for (int i = 0; i < own.size(); ++i) {
      const Value other = b_.shuffle_xor(own[i], half);
      words[result.place(0, 2 * i).column / 2] = select(is_upper, other, own[i]);
      words[result.place(half, 2 * i).column / 2] = select(is_upper, own[i], other);
    }
    return words;
  }

  const ir::RegisterLayout layout_;
};

}  // namespace

std::unique_ptr<Tiles> make_register_tiles(KernelBuilder& b, const TileFormat& format) {
  return std::make_unique<RegisterTiles>(b, format);
}

}  // namespace anydnn::kernels
