// Tiles on matrix units whose layout is known. A team is a subgroup. A thread holds floats of a
// result, and words of two halves of a factor.

#include "core/fail.h"
#include "kernels/scalar/elements.h"
#include "kernels/tile/register_layout.h"
#include "kernels/tile/tiles.h"

namespace anydnn::kernels {
namespace {

using ir::Op;

constexpr int kBlockRows = 8;  // of Op::LaneLoadBlocks

class RegisterTiles : public Tiles {
 public:
  RegisterTiles(KernelBuilder& b, const TileFormat& format)
      : Tiles(b, format), layout_(register_layout(b.capabilities().matrix_layout)) {}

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

  /// Each word of the factor is one block.
  Fragment load_factor(const Factor& factor, bool left, Value outer, Value depth) const override {
    const Spread& spread = left ? layout_.left : layout_.right;
    auto [row, column] = offset_of(std::span(spread.element_steps).subspan(1), lane() / kBlockRows);
    if (!factor.depth_along_rows) {
      std::swap(row, column);
      std::swap(outer, depth);
    }
    const SharedMatrix& matrix = factor.matrix;
    const Value own = matrix.pack(row + lane() % kBlockRows, column);
    const Value pack = own + outer * matrix.pitch + depth / per_pack(matrix.type);
    return split_words(b_.emit(Op::LaneLoadBlocks, Type::Words4, {pack},
                               2 * matrix.array.id() + !factor.depth_along_rows));
  }

  Fragment multiply_add(const Fragment& left, const Fragment& right,
                        const Fragment& sum) const override {
    auto share = [&](const Values& words, int instruction) {
      const int count = static_cast<int>(words.size()) / layout_.instructions;
      const auto first = words.begin() + instruction * count;
      return ir::join_words({first, first + count});
    };
    const Values sum_words = encode(b_, sum, format_.accumulator);
    Values words;
    for (int i = 0; i < layout_.instructions; ++i) {
      const Value before = share(sum_words, i);
      const Value after =
          b_.emit(Op::LaneMultiplyAdd, before.type(), {join_words(left), share(right, i), before});
      for (Value word : split_words(after)) words.push_back(word);
    }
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
    const int run = layout_.result.element_steps[0] == Place{0, 1} ? 2 : 1;
    const Values words = encode(b_, fragment, matrix.type);
    for (int i = 0; i < words.size(); i += run) {
      const Offset at = offset_in_result(i);
      const Value row_start = matrix.pack(at.row + row, column) * (per_pack(matrix.type) / run);
      b_.emit(Op::LaneStore, Type::Void,
              {row_start + at.column / run,
               ir::join_words({words.begin() + i, words.begin() + i + run})},
              matrix.array.id());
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
    ensure(layout_.left.lane_steps == layout_.result.lane_steps &&
               layout_.left.element_steps == layout_.result.element_steps,
           "these matrix units hold results and left factors in different places");
    return encode(b_, fragment, format_.input);
  }

  const RegisterLayout& layout_;
};

}  // namespace

std::unique_ptr<Tiles> make_register_tiles(KernelBuilder& b, const TileFormat& format) {
  return std::make_unique<RegisterTiles>(b, format);
}

}  // namespace anydnn::kernels
