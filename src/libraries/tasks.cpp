#include "libraries/tasks.h"

#include <algorithm>
#include <bit>

#include "core/fail.h"

namespace anydnn::libraries {
namespace {

int64_t kept_offset(const Operand& operand) {
  return operand.layout.offset % static_cast<int64_t>(kSlotAlignment / size_of(operand.dtype));
}

int64_t bucket(int64_t size, int bits) {
  const int dropped = std::max(0, static_cast<int>(std::bit_width<uint64_t>(size)) - bits);
  return size >> dropped << dropped;
}

std::string key_of(const Task& task, std::string (*operand_key)(const Operand&)) {
  std::string key;
  if (task.anchor) {
    key.append(reinterpret_cast<const char*>(&task.anchor->primitive), sizeof(Primitive));
    for (const Operand& input : task.anchor->inputs) key += operand_key(input);
    for (const Operand& output : task.anchor->outputs) key += operand_key(output);
  }
  if (!task.program) return key;
  key += text("/{}", task.program->reduced_rank);
  for (const Step& step : task.program->steps) {
    key += text("/{} {} {} {} {} {} {}", static_cast<int>(step.kind), step.dtype, name_of(step.map),
                name_of(step.reduce), step.args[0], step.args[1], step.args[2]);
    if (step.has_operand()) key += operand_key(step.operand);
    if (step.kind == StepKind::Gather)
      key += text(" {} {} {}", step.extent, step.stride, step.label);
  }
  for (const Store& store : task.program->stores)
    key += text("/{}{}", store.step, operand_key(store.target));
  return key;
}

}  // namespace

std::vector<Operand*> operands_of(Task& task) {
  std::vector<Operand*> operands;
  if (task.anchor) {
    for (Operand& input : task.anchor->inputs) operands.push_back(&input);
    for (Operand& output : task.anchor->outputs) {
      if (!task.program) operands.push_back(&output);
    }
  }
  if (task.program) {
    for (Operand* operand : task.program->operands()) operands.push_back(operand);
  }
  return operands;
}

DetachedTask::DetachedTask(Task original) : task(std::move(original)) {
  for (Operand* operand : operands_of(task)) {
    if (operand->kind == OperandKind::Index) continue;
    std::vector<Operand>& known = operand->kind == OperandKind::Buffer ? buffers_ : scalars_;
    const size_t slot = std::ranges::find(known, *operand) - known.begin();
    if (slot == known.size()) known.push_back(*operand);
    operand->slot = static_cast<int>(slot);
    operand->layout.offset = kept_offset(*operand);
  }
  if (task.anchor && task.program) {
    Operand& result = task.anchor->outputs[0];
    result = {.dtype = result.dtype, .layout = Layout::contiguous(result.layout.sizes)};
  }
}

Recipe DetachedTask::attach(Recipe recipe) const {
  for_each_operand(recipe, [&](Operand& operand) {
    if (operand.kind == OperandKind::Scalar) operand.slot = scalars_[operand.slot].slot;
    if (operand.kind != OperandKind::Buffer || operand.slot >= Recipe::kFirstScratchSlot) return;
    const Operand& original = buffers_[operand.slot];
    const auto bytes = (original.layout.offset - kept_offset(original)) * size_of(original.dtype);
    operand.slot = original.slot;
    operand.layout.offset += static_cast<int64_t>(bytes / size_of(operand.dtype));
  });
  return recipe;
}

std::vector<Operand> inputs_of(const Task& task) {
  std::vector<Operand> inputs;
  if (task.anchor) inputs = task.anchor->inputs;
  if (!task.program) return inputs;
  for (const Step& step : task.program->steps) {
    if (step.has_operand()) inputs.push_back(step.operand);
  }
  return inputs;
}

std::vector<Operand> outputs_of(const Task& task) {
  if (!task.program) return task.anchor->outputs;
  std::vector<Operand> outputs;
  outputs.reserve(task.program->stores.size());
  for (const Store& store : task.program->stores) outputs.push_back(store.target);
  return outputs;
}

int slot_count(const Task& task, OperandKind kind) {
  int count = 0;
  for (const auto& operands : {inputs_of(task), outputs_of(task)}) {
    for (const Operand& operand : operands) {
      if (operand.kind == kind) count = std::max(count, operand.slot + 1);
    }
  }
  return count;
}

void for_each_operand(Recipe& recipe, const std::function<void(Operand&)>& visit) {
  std::ranges::for_each(recipe.operands, visit);
  for (std::vector<Task>* tasks : {&recipe.before, &recipe.after}) {
    for (Task& task : *tasks) {
      for (Operand* operand : operands_of(task)) visit(*operand);
    }
  }
}

Recipe with_scratch_at(Recipe recipe, int first_slot) {
  for_each_operand(recipe, [&](Operand& operand) {
    if (operand.slot >= Recipe::kFirstScratchSlot)
      operand.slot += first_slot - Recipe::kFirstScratchSlot;
  });
  return recipe;
}

int64_t depth_of(const Node& product) {
  const Layout &first = product.inputs[0].layout, &second = product.inputs[1].layout;
  switch (product.primitive.kind) {
    case PrimitiveKind::Matmul: return first.sizes.back();
    case PrimitiveKind::Conv: return second.numel() / second.sizes[0];
    case PrimitiveKind::ConvInputGrad:
      return second.numel() / second.sizes.back() / product.primitive.window.groups;
    default: return first.numel() / first.sizes.back();
  }
}

double flops_of(const Task& task) {
  if (!task.anchor) return 0;
  const Node& node = *task.anchor;
  const PrimitiveKind kind = node.primitive.kind;
  const auto results = static_cast<double>(node.outputs[0].layout.numel());
  if (takes_epilogue(kind)) return 2 * results * static_cast<double>(depth_of(node));
  if (kind == PrimitiveKind::Attention)
    return 4 * results * static_cast<double>(node.inputs[1].layout.sizes[2]);
  if (kind == PrimitiveKind::AttentionGrad)
    return 10 * results * static_cast<double>(node.outputs[1].layout.sizes[2]);
  return 0;
}

double bytes_of(const Task& task) {
  int64_t bytes = 0;
  for (const auto& operands : {inputs_of(task), outputs_of(task)}) {
    for (const Operand& operand : operands) bytes += operand.bytes();
  }
  return static_cast<double>(bytes);
}

std::string exact_key(const Task& task) {
  return key_of(task, [](const Operand& operand) {
    const auto& [sizes, strides, offset] = operand.layout;
    return text("|{} {} {} {} {} {}", static_cast<int>(operand.kind), operand.dtype, operand.slot,
                sizes, strides, offset);
  });
}

std::string rough_key(const Task& task) {
  return key_of(task, [](const Operand& operand) { return rough_key(operand); });
}

std::string rough_key(const Operand& operand, int bits) {
  const auto& [sizes, strides, offset] = operand.layout;
  std::string key = text("|{}", operand.dtype);
  for (int axis = 0; axis < sizes.size(); ++axis) {
    const int alignment = std::countr_zero<uint64_t>(strides[axis] | offset | 8);
    key += text(" {}:{}", bucket(sizes[axis], bits), strides[axis] == 1 ? -1 : alignment);
  }
  return key;
}

}  // namespace anydnn::libraries
