#include "core/tidy.h"

#include <algorithm>

#include "core/axes.h"

namespace anydnn {

void drop_unused_steps(Program& program) {
  const std::vector<Step> steps = std::move(program.steps);
  program.steps = {};
  std::vector<bool> used(steps.size());
  for (const Store& store : program.stores) used[store.step] = true;
  for (int i = static_cast<int>(steps.size()) - 1; i >= 0; --i) {
    // Kernels rely on a reduction to order a row's reads before its stores.
    if (steps[i].kind == StepKind::Reduce) used[i] = true;
    for (int arg : steps[i].args) {
      if (used[i] && arg >= 0) used[arg] = true;
    }
  }
  std::vector<int> renumbered(steps.size());
  for (int i = 0; i < steps.size(); ++i) {
    if (!used[i]) continue;
    renumbered[i] = static_cast<int>(program.steps.size());
    for (int& arg : program.steps.emplace_back(steps[i]).args) {
      if (arg >= 0) arg = renumbered[arg];
    }
  }
  for (Store& store : program.stores) store.step = renumbered[store.step];
}

void tidy_axes(Program& program, Dims reduced, const Dims& leader, bool reduces, Dims also) {
  const std::vector<Operand*> operands = program.operands();
  std::vector<Dims*> strides;
  if (!also.empty()) strides.push_back(&also);
  for (Operand* operand : operands) strides.push_back(&operand->layout.strides);
  simplify_axes(program.sizes, reduced, leader, strides);
  program.reduced_rank = static_cast<int>(std::ranges::count(reduced, 1));
  if (reduces && program.reduced_rank == 0 && program.sizes.size() < kMaxRank) {
    program.sizes.push_back(1);
    program.reduced_rank = 1;
    for (Dims* s : strides) s->push_back(0);
  }
  for (Operand* operand : operands) operand->layout.sizes = program.sizes;
}

}  // namespace anydnn
