#include "graph/dependencies.h"

#include <algorithm>

namespace anydnn::graph {
namespace {

struct Use {
  int node;
  const Layout* layout;
};

void add_once(std::vector<int>& list, int node) {
  if (list.empty() || list.back() != node) list.push_back(node);
}

/// Whether a node fills a temporary with the same values, at the same places, in a wider type.
bool widens(const Node& node, const Slot& slot) {
  const Primitive& primitive = node.primitive;
  if (primitive.kind != PrimitiveKind::Map || primitive.map != MapOp::Copy) return false;
  const Operand &from = node.inputs[0], &to = node.outputs[0];
  return from.kind == OperandKind::Buffer && from.dtype != to.dtype &&
         compute_type(from.dtype) == DType::Float32 && primitive.type == DType::Float32 &&
         to.dtype == DType::Float32 && !slot.live && to.bytes() == slot.bytes &&
         from.layout.strides == to.layout.strides;
}

}  // namespace

void bypass_widening_casts(Trace& trace) {
  struct Uses {
    int writes = 0;
    size_t last_write = 0;
    bool needs_own_type = false;
    const Operand* source = nullptr;
  };
  std::vector<Uses> uses(trace.slots.size());
  for (size_t i = 0; i < trace.nodes.size(); ++i) {
    const Node& node = trace.nodes[i];
    for (const Operand& output : node.outputs) {
      ++uses[output.slot].writes;
      uses[output.slot].last_write = i;
    }
    for (const Operand& input : node.inputs) {
      if (input.kind != OperandKind::Buffer) continue;
      uses[input.slot].needs_own_type |= node.primitive.kind > PrimitiveKind::Reduce;
    }
  }
  for (size_t i = 0; i < trace.nodes.size(); ++i) {
    Node& node = trace.nodes[i];
    for (Operand& input : node.inputs) {
      const Operand* source = input.kind == OperandKind::Buffer ? uses[input.slot].source : nullptr;
      if (!source) continue;
      input.dtype = source->dtype;
      input.slot = source->slot;
      input.layout.offset += source->layout.offset;
    }
    const int slot = node.outputs[0].slot;
    if (widens(node, trace.slots[slot]) && uses[slot].writes == 1 && !uses[slot].needs_own_type &&
        uses[node.inputs[0].slot].last_write <= i) {
      uses[slot].source = node.inputs.data();
    }
  }
}

void remove_dead_nodes(Trace& trace) {
  std::vector<bool> needed;
  needed.reserve(trace.slots.size());
  for (const Slot& slot : trace.slots) needed.push_back(slot.live);
  for (auto node = trace.nodes.rbegin(); node != trace.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](const Operand& out) { return needed[out.slot]; })) {
      node->outputs.clear();
      continue;
    }
    for (const Operand& input : node->inputs) {
      if (input.kind == OperandKind::Buffer) needed[input.slot] = true;
    }
  }
  std::erase_if(trace.nodes, [](const Node& node) { return node.outputs.empty(); });
}

std::vector<Dependencies> find_dependencies(const Trace& trace) {
  std::vector<Dependencies> result(trace.nodes.size());
  std::vector<std::vector<Use>> reads(trace.slots.size()), writes(trace.slots.size());
  for (int index = 0; index < trace.nodes.size(); ++index) {
    const Node& node = trace.nodes[index];
    auto follow = [&](const std::vector<Use>& uses, const Layout& layout, bool consumes) {
      for (const Use& use : uses) {
        if (use.node == index || !may_overlap(*use.layout, layout)) continue;
        add_once(result[index].after, use.node);
        if (consumes) add_once(result[use.node].consumers, index);
      }
    };
    for (const Operand& input : node.inputs) {
      if (input.kind != OperandKind::Buffer) continue;
      follow(writes[input.slot], input.layout, true);
      reads[input.slot].push_back({index, &input.layout});
    }
    const bool keeps_old_contents = is_scatter(node.primitive.kind);
    for (const Operand& output : node.outputs) {
      follow(reads[output.slot], output.layout, false);
      follow(writes[output.slot], output.layout, keeps_old_contents);
      // This write now stands for earlier uses of the same elements.
      auto superseded = [&](const Use& use) { return *use.layout == output.layout; };
      std::erase_if(reads[output.slot], superseded);
      std::erase_if(writes[output.slot], superseded);
      writes[output.slot].push_back({index, &output.layout});
    }
  }
  return result;
}

}  // namespace anydnn::graph
