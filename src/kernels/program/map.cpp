#include <algorithm>

#include "core/integers.h"
#include "kernels/program/evaluator.h"
#include "kernels/program/program.h"

namespace anydnn::kernels {
namespace {

constexpr int kShortestTransposedSide = 8;
constexpr int kSectorBytes = 32;

/// A large operand that is contiguous along another axis than the last, if there is one.
const Operand* transposed_operand(const Program& program, int& axis) {
  for (const Operand* operand : program.operands()) {
    const Dims& strides = operand->layout.strides;
    if (operand->bytes() < program.sizes.product() || strides.empty() || strides.back() <= 1)
      continue;
    axis = static_cast<int>(std::ranges::find(strides, 1) - strides.begin());
    if (axis < strides.size() &&
        std::min(program.sizes[axis], program.sizes.back()) >= kShortestTransposedSide) {
      return operand;
    }
  }
  return nullptr;
}

class MapKernel {
 public:
  MapKernel(const Program& program, Lowering& lowering)
      : program_(program),
        last_(program.sizes.size() - 1),
        width_(preferred_width(program, last_)),
        b_(lowering, default_threads(lowering.capabilities)),
        evaluator_(b_, program, last_) {}

  void walk_in_order() {
    const int64_t elements = program_.sizes.product(), vectors = elements / width_;
    // Narrow accesses need several in flight per thread to fill the memory bus.
    const bool is_large = vectors > 4 * saturating_threads(b_.capabilities());
    const int repeats = width_ <= 2 && is_large ? 4 : 1;
    const Unraveller unravel = b_.unraveller(program_.sizes);
    const Value end = b_.size(elements);
    std::vector<Evaluator::Point> points;
    for (int i = 0; i < repeats; ++i) {
      const Value index = ((b_.group_id() * repeats + i) * b_.threads() + b_.thread_id()) * width_;
      points.push_back(evaluator_.point(unravel(min(index, end - width_)), width_, index < end));
    }
    finish(points, ceil_div(vectors, repeats * b_.threads()));
  }

  /// A workgroup takes a patch of two axes, so that accesses along either use whole sectors.
  void walk_in_patches(int axis, DType type) {
    const int near = std::min<int>(kSectorBytes / size_of(type), 16);  // neighbours along `axis`
    const int wide = std::min(8, b_.threads() / near), tall = b_.threads() / wide;
    Dims patches = program_.sizes;
    patches[axis] = ceil_div(patches[axis], tall);
    patches[last_] = ceil_div(patches[last_], wide * width_);
    Values place = b_.unraveller(patches)(b_.group_id());
    const Value id = b_.thread_id();
    const Value row = place[axis] * tall + id / (near * wide) * near + id % near;
    const Value column = (place[last_] * wide + id / near % wide) * width_;
    const Value rows = b_.size(program_.sizes[axis]), columns = b_.size(program_.sizes[last_]);
    place[axis] = min(row, rows - 1);
    place[last_] = min(column, columns - width_);
    Evaluator::Point point = evaluator_.point(place, width_, (row < rows) & (column < columns));
    finish({&point, 1}, patches.product());
  }

 private:
  void finish(std::span<Evaluator::Point> points, int64_t groups) {
    evaluator_.store(points, false);
    b_.launch(groups, bytes_moved(program_),
              static_cast<double>(program_.sizes.product()) * program_.steps.size());
  }

  const Program& program_;
  const int last_, width_;
  KernelBuilder b_;
  const Evaluator evaluator_;
};

}  // namespace

void lower_map(const Program& program, Lowering& lowering) {
  MapKernel kernel(program, lowering);
  int axis = 0;
  const Operand* transposed = transposed_operand(program, axis);
  transposed ? kernel.walk_in_patches(axis, transposed->dtype) : kernel.walk_in_order();
}

}  // namespace anydnn::kernels
