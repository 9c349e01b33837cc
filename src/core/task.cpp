#include "core/task.h"

#include <algorithm>

#include "core/fail.h"

namespace anydnn {

namespace {

template <typename Pointer>
std::vector<Pointer> operands_of(auto& program) {
  std::vector<Pointer> result;
  result.reserve(program.stores.size() + program.steps.size());
  for (auto& store : program.stores) result.push_back(&store.target);
  for (auto& step : program.steps) {
    if (step.has_operand()) result.push_back(&step.operand);
  }
  return result;
}

}  // namespace

int64_t Operand::bytes() const {
  if (kind != OperandKind::Buffer) return 0;
  auto result = static_cast<int64_t>(size_of(dtype));
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] != 0) result *= layout.sizes[axis];
  }
  return result;
}

std::vector<Operand*> Program::operands() { return operands_of<Operand*>(*this); }

std::vector<const Operand*> Program::operands() const { return operands_of<const Operand*>(*this); }

const Operand* Program::largest_operand() const {
  const Operand* largest = nullptr;
  for (const Operand* operand : operands()) {
    if (operand->bytes() > (largest ? largest->bytes() : 0)) largest = operand;
  }
  return largest;
}

int64_t Program::row_length() const {
  int64_t length = 1;
  for (int axis = kept_rank(); axis < sizes.size(); ++axis) length *= sizes[axis];
  return length;
}

int64_t Program::rows() const { return sizes.product() / row_length(); }

bool Program::has_reduction() const {
  return std::ranges::any_of(steps, [](const Step& step) { return step.kind == StepKind::Reduce; });
}

std::string describe(const Task& task) {
  std::string result;
  if (task.anchor) {
    result = name_of(task.anchor->primitive.kind);
    for (const Operand& input :
         std::span(task.anchor->inputs).first(std::min<size_t>(2, task.anchor->inputs.size()))) {
      result += text(" {}", input.layout.sizes);
    }
  } else {
    result = text("{} {}", task.program->has_reduction() ? "reduce" : "map", task.program->sizes);
  }
  if (!task.program) return result;
  std::vector<std::string_view> names;
  for (const Step& step : task.program->steps) {
    std::string_view name;
    if (step.kind == StepKind::Map && step.map != MapOp::Copy) name = name_of(step.map);
    if (step.kind == StepKind::Reduce) name = name_of(step.reduce);
    if (step.kind == StepKind::Gather) name = "gather";
    if (name.empty() || std::ranges::find(names, name) != names.end()) continue;
    names.push_back(name);
    result += text(" {}", name);
  }
  return result;
}

}  // namespace anydnn
