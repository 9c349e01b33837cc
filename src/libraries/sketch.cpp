#include "libraries/sketch.h"

#include <algorithm>

#include "core/tidy.h"

namespace anydnn::libraries {

Sketch::Sketch(const Dims& sizes, int reduced_rank) : program_{sizes, reduced_rank} {}

Operand Sketch::widened(Operand operand) const {
  while (operand.layout.strides.size() < program_.sizes.size()) operand.layout.strides.push_back(0);
  operand.layout.sizes = program_.sizes;
  return operand;
}

int Sketch::add(Step step) {
  const Dims& strides = step.operand.layout.strides;
  bool moves = std::ranges::any_of(
      step.args, [&](int arg) { return arg >= 0 && !program_.steps[arg].per_row; });
  for (int axis = program_.kept_rank(); axis < strides.size(); ++axis) moves |= strides[axis] != 0;
  step.per_row = program_.reduced_rank > 0 && (step.kind == StepKind::Reduce || !moves);
  program_.steps.push_back(step);
  return static_cast<int>(program_.steps.size()) - 1;
}

int Sketch::read(const Operand& operand) {
  return cast(add({.dtype = operand.dtype, .operand = widened(operand)}),
              compute_type(operand.dtype));
}

int Sketch::constant(int32_t value, DType type) {
  return cast(
      read({.kind = OperandKind::Index, .dtype = DType::Int32, .layout = {.offset = value}}), type);
}

int Sketch::cast(int value, DType type) {
  if (program_.steps[value].dtype == type) return value;
  return add({.kind = StepKind::Map, .dtype = type, .args = {value, -1, -1}});
}

int Sketch::map(MapOp op, int a, int b, int c) {
  const DType type = result_type(op, program_.steps[op == MapOp::Where ? b : a].dtype);
  return add({.kind = StepKind::Map, .dtype = type, .map = op, .args = {a, b, c}});
}

int Sketch::reduce(ReduceOp op, int value) {
  const DType type = program_.steps[value].dtype;
  return add({.kind = StepKind::Reduce, .dtype = type, .reduce = op, .args = {value, -1, -1}});
}

void Sketch::store(const Operand& target, int value) {
  const bool per_row = program_.reduced_rank > 0 && target.layout.rank() <= program_.kept_rank();
  program_.stores.push_back({widened(target), cast(value, target.dtype), per_row});
}

Task Sketch::finish() const {
  Program program = program_;
  Dims reduced = Dims::filled(program.sizes.size(), 0);
  std::fill(reduced.begin() + program.kept_rank(), reduced.end(), 1);
  const Dims leader = program.largest_operand()->layout.strides;
  tidy_axes(program, reduced, leader, program.has_reduction());
  return {.program = std::move(program)};
}

}  // namespace anydnn::libraries
