// Tasks apart from any plan, so that all plans can share what is learnt about them.
#pragma once

#include <functional>

#include "libraries/library.h"

namespace anydnn::libraries {

/// A slot's address is a multiple of this.
inline constexpr uint64_t kSlotAlignment = 16;

/// A task with a slot for each distinct operand, and no more offset than keeps its alignment.
class DetachedTask {
 public:
  explicit DetachedTask(Task original);

  /// A recipe for `task`, as one for the original.
  Recipe attach(Recipe recipe) const;

  Task task;

 private:
  std::vector<Operand> buffers_, scalars_;  // the original's, by slot
};

/// Without a product's own output, which only stands for its epilogue's index.
std::vector<Operand*> operands_of(Task& task);
/// The operands that a task reads, and those that it writes.
std::vector<Operand> inputs_of(const Task& task);
std::vector<Operand> outputs_of(const Task& task);
/// One more than its highest slot of this kind.
int slot_count(const Task& task, OperandKind kind);

void for_each_operand(Recipe& recipe, const std::function<void(Operand&)>& visit);
/// Gives a recipe's scratch space the slots from `first_slot` on.
Recipe with_scratch_at(Recipe recipe, int first_slot);

/// How many terms are summed for one result of a product.
int64_t depth_of(const Node& product);
double flops_of(const Task& task);
double bytes_of(const Task& task);

/// Text that only equal tasks share.
std::string exact_key(const Task& task);
/// Text that tasks of about the same size share.
std::string rough_key(const Task& task);
/// Only the leading `bits` of each size count: with 3, sizes within about a quarter are alike.
std::string rough_key(const Operand& operand, int bits = 3);

}  // namespace anydnn::libraries
