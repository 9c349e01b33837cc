#include "kernels/program/ragged.h"

#include <algorithm>

#include "kernels/program/evaluator.h"
#include "kernels/scalar/elements.h"

namespace anydnn::kernels {
namespace {

constexpr int64_t kShortestRow = 512;
constexpr int kMostOutOfStep = 3;

}  // namespace

int Raggedness::access_width(const Operand& operand) const {
  const Layout &own = operand.layout, &followed = leader->layout;
  if (own.strides.back() != 1) return 1;
  int result = power_of_two_in(own.offset - followed.offset, width);
  for (int axis = 0; axis < own.rank(); ++axis) {
    result = power_of_two_in(own.strides[axis] - followed.strides[axis], result);
  }
  return result;
}

std::optional<Raggedness> find_raggedness(const Program& program) {
  const int axis = program.sizes.size() - 1;
  if (axis < 0 || program.sizes[axis] < kShortestRow) return {};
  // Narrow loads meet again in the cache, but narrow stores each cost a whole sector.
  const Operand* leader = program.largest_operand();
  for (const Store& store : program.stores) {
    if (!store.per_row) leader = &store.target;
  }
  if (!leader || leader->layout.strides[axis] != 1) return {};
  const Raggedness raggedness{leader, widest_vector(program, axis)};
  const int plain = vector_width(*leader, axis, raggedness.width);
  if (plain == raggedness.width || plain * size_of(leader->dtype) > 4) return {};
  for (const Store& store : program.stores) {
    if (!store.per_row && raggedness.access_width(store.target) < raggedness.width) return {};
  }
  // Each load of an operand that is out of step takes the cache as long as one of whole vectors.
  const auto out_of_step = std::ranges::count_if(program.steps, [&](const Step& step) {
    return step.kind == StepKind::Read && step.operand.kind == OperandKind::Buffer &&
           step.operand.layout.strides[axis] != 0 && raggedness.access_width(step.operand) == 1;
  });
  if (out_of_step > kMostOutOfStep) return {};
  return raggedness;
}

RaggedRow::RaggedRow(KernelBuilder& b, const Raggedness& raggedness, const Values& coordinates) {
  const Layout& layout = raggedness.leader->layout;
  const int mask = raggedness.width - 1;
  length = b.size(layout.sizes.back());
  first = (0 - dot(coordinates, b.strides(layout.strides), b.size(layout.offset & mask))) & mask;
  middle = (length - first) & ~mask;
}

}  // namespace anydnn::kernels
