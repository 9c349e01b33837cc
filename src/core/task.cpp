#include "core/task.h"

#include <algorithm>

#include "core/fail.h"

namespace anydnn {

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
