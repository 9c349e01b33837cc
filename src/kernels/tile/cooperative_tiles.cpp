// Tiles as cooperative matrices. A team is a subgroup, and which thread holds what is opaque.

#include "kernels/tile/tiles.h"

namespace anydnn::kernels {
namespace {

using ir::Op;

class CooperativeTiles : public Tiles {
 public:
  CooperativeTiles(KernelBuilder& b, const TileFormat& format) : Tiles(b, format) {}

 private:
  Fragment load_at(Type type, const SharedMatrix& matrix, Value pack, int pitch,
                   bool column_major) const {
    return {
        b_.emit(Op::MatrixLoad, type, {pack, b_.u32(pitch)}, 2 * matrix.array.id() + column_major)};
  }

  Fragment fill(double value) const override {
    return {b_.emit(Op::MatrixFill, Type::MatrixC, {b_.f32(value)})};
  }

  Fragment load_factor(const Factor& factor, bool left, Value outer, Value depth) const override {
    const SharedMatrix& matrix = factor.matrix;
    const Value pack =
        factor.depth_along_rows ? matrix.pack(outer, depth) : matrix.pack(depth, outer);
    return load_at(left ? Type::MatrixA : Type::MatrixB, matrix, pack, matrix.pitch,
                   left != factor.depth_along_rows);
  }

  Fragment multiply_add(const Fragment& left, const Fragment& right,
                        const Fragment& sum) const override {
    return {b_.emit(Op::MatrixMultiplyAdd, Type::MatrixC, {left[0], right[0], sum[0]})};
  }

  Fragment map(const std::vector<Fragment>& fragments, const Function& function) const override {
    const Variable result(fragments[0][0]);
    b_.each_matrix_element(fragments[0][0], [&](Value index) {
      Values elements;
      for (const Fragment& fragment : fragments) {
        elements.push_back(b_.emit(Op::MatrixElement, Type::F32, {fragment[0], index}));
      }
      b_.emit(Op::MatrixSetElement, Type::Void, {result.handle(), index, function(elements)});
    });
    return {result.get()};
  }

  void for_each(const Fragment& fragment, const std::function<void(Value)>& visit) const override {
    b_.each_matrix_element(fragment[0], [&](Value index) {
      visit(b_.emit(Op::MatrixElement, Type::F32, {fragment[0], index}));
    });
  }

  Fragment broadcast(const SharedMatrix& vector, Value first, bool per_row) const override {
    return load_at(Type::MatrixC, vector, vector.pack(0, first), 0, per_row);
  }

  Fragment load(const SharedMatrix& matrix) const override {
    return load_at(Type::MatrixC, matrix, matrix.start, matrix.pitch, false);
  }

  void store(const Fragment& fragment, const SharedMatrix& matrix, int row,
             int column) const override {
    b_.emit(Op::MatrixStore, Type::Void,
            {matrix.pack(row, column), b_.u32(matrix.pitch), fragment[0]}, 2 * matrix.array.id());
  }

  Fragment reduce_in_registers(const Fragment& fragment, Combine combine) const override {
    if (!works_in_registers(format_, b_.capabilities())) return {};
    const Op op = combine == Combine::Max ? Op::MatrixRowMax : Op::MatrixRowSum;
    return {b_.emit(op, Type::MatrixC, {fragment[0]})};
  }

  Fragment factor_in_registers(const Fragment& fragment) const override {
    return {b_.emit(Op::MatrixToInput, Type::MatrixA, {fragment[0]})};
  }
};

}  // namespace

std::unique_ptr<Tiles> make_cooperative_tiles(KernelBuilder& b, const TileFormat& format) {
  return std::make_unique<CooperativeTiles>(b, format);
}

}  // namespace anydnn::kernels
