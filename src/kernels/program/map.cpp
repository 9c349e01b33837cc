#include <algorithm>
#include <utility>

#include "core/integers.h"
#include "kernels/program/evaluator.h"
#include "kernels/program/program.h"

namespace anydnn::kernels {
namespace {

constexpr int kShortestTransposedSide = 8;
constexpr int kShortRow = 16;
constexpr int kSectorBytes = 32;
/// Smaller programs are over before wide accesses pay for the longer kernel.
constexpr int64_t kFewestRaggedElements = 1 << 16;

bool is_stored(const Program& program, const Operand& operand) {
  return std::ranges::count(program.stores, operand, &Store::target) > 0;
}

/// A large operand that is contiguous along another axis than the last, if there is one.
const Operand* transposed_operand(const Program& program, int& axis) {
  for (const Operand* operand : program.operands()) {
    const Dims& strides = operand->layout.strides;
    if (operand->bytes() < program.sizes.product() || strides.empty() || strides.back() <= 1)
      continue;
    axis = static_cast<int>(std::ranges::find(strides, 1) - strides.begin());
    // Where rows are short, as in a convolution's weights, a workgroup loads whole sectors anyway.
    const bool spans_rows = axis + 2 == strides.size() && program.sizes.back() <= kShortRow &&
                            !is_stored(program, *operand);
    if (axis < strides.size() && !spans_rows &&
        std::min(program.sizes[axis], program.sizes.back()) >= kShortestTransposedSide) {
      return operand;
    }
  }
  return nullptr;
}

class MapKernel {
 public:
  MapKernel(const Program& program, Lowering& lowering, std::optional<Raggedness> raggedness = {})
      : program_(program),
        last_(program.sizes.size() - 1),
        width_(preferred_width(program, last_)),
        b_(lowering, default_threads(lowering.capabilities)),
        evaluator_(b_, program, last_, raggedness) {}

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
  void walk_in_patches(int axis, const Operand& transposed) {
    // Neighbouring threads fill the sectors that they store. Loads meet again in the cache.
    const int size = static_cast<int>(size_of(transposed.dtype));
    const int near = std::min({kSectorBytes / size, 16,
                               is_stored(program_, transposed) ? 16 : std::max(2, width_ * size)});
    const int wide = std::min(std::max(8, 32 / near), b_.threads() / near),
              tall = b_.threads() / wide;
    const bool is_large =
        program_.sizes.product() > 4 * width_ * saturating_threads(b_.capabilities());
    const int repeats =
        width_ <= 2 && is_large && program_.sizes[last_] >= 3 * wide ? 4 / width_ : 1;
    Dims patches = program_.sizes;
    patches[axis] = ceil_div(patches[axis], tall);
    patches[last_] = ceil_div(patches[last_], wide * width_ * repeats);
    Values place = b_.unraveller(patches)(b_.group_id());
    const Value id = b_.thread_id();
    const Value row = place[axis] * tall + id / (near * wide) * near + id % near;
    const Value first = (place[last_] * (wide * repeats) + id / near % wide) * width_;
    const Value rows = b_.size(program_.sizes[axis]), columns = b_.size(program_.sizes[last_]);
    place[axis] = min(row, rows - 1);
    std::vector<Evaluator::Point> points;
    for (int i = 0; i < repeats; ++i) {
      const Value column = first + i * wide * width_;
      place[last_] = min(column, columns - width_);
      points.push_back(evaluator_.point(place, width_, (row < rows) & (column < columns)));
    }
    finish(points, patches.product());
  }

  /// Each row has a thread for each vector that it may hold, then one for each element at its
  /// edges.
  void walk_ragged_rows(const Raggedness& raggedness) {
    const int width = raggedness.width;
    const int64_t vectors = program_.sizes[last_] / width;
    Dims slots = program_.sizes;
    slots[last_] = vectors + raggedness.edge_elements();
    b_.when(b_.global_id() < b_.size(slots.product()), [&] {
      Values place = b_.unraveller(slots)(b_.global_id());
      const Value slot = std::exchange(place[last_], b_.u32(0)), first_edge = b_.size(vectors);
      const RaggedRow row(b_, raggedness, place);
      const auto take = [&](Value wanted, Value column, int count) {
        b_.when(wanted, [&] {
          place[last_] = column;
          Evaluator::Point point = evaluator_.point(place, count, b_.boolean(true));
          evaluator_.store({&point, 1}, false);
        });
      };
      take(slot * width < row.middle, row.first + slot * width, width);
      const Value edge = row.edge(slot - first_edge);
      take((slot >= first_edge) & (edge < row.length), edge, 1);
    });
    finish({}, ceil_div(slots.product(), b_.threads()));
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
  int axis = 0;
  const Operand* transposed = transposed_operand(program, axis);
  const std::optional<Raggedness> ragged = find_raggedness(program);
  if (ragged && !transposed && program.sizes.product() >= kFewestRaggedElements) {
    return MapKernel(program, lowering, ragged).walk_ragged_rows(*ragged);
  }
  MapKernel kernel(program, lowering);
  transposed ? kernel.walk_in_patches(axis, *transposed) : kernel.walk_in_order();
}

}  // namespace anydnn::kernels
