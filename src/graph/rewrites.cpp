#include "graph/rewrites.h"

#include <algorithm>
#include <optional>
#include <ranges>

namespace anydnn::graph {
namespace {

/// How a trace uses one slot.
struct Uses {
  int writes = 0;
  size_t last_write = 0;
  std::vector<const Operand*> reads;
  bool needs_own_type = false;  // some reader cannot cast it
};

std::vector<Uses> uses_in(const Trace& trace) {
  std::vector<Uses> uses(trace.slots.size());
  for (size_t i = 0; i < trace.nodes.size(); ++i) {
    const Node& node = trace.nodes[i];
    for (const Operand& output : node.outputs) {
      ++uses[output.slot].writes;
      uses[output.slot].last_write = i;
    }
    for (const Operand& input : node.inputs) {
      if (input.kind != OperandKind::Buffer) continue;
      uses[input.slot].reads.push_back(&input);
      uses[input.slot].needs_own_type |= node.primitive.kind > PrimitiveKind::Reduce;
    }
  }
  return uses;
}

/// Whether a node is all that writes to a temporary, and writes all of it.
bool fills_temporary(const Node& node, const Trace& trace, const std::vector<Uses>& uses) {
  const Operand& output = node.outputs[0];
  const Slot& slot = trace.slots[output.slot];
  return !slot.live && output.bytes() == slot.bytes && uses[output.slot].writes == 1;
}

/// Whether a node copies 16-bit floats to the same places of a float32 buffer.
bool widens(const Node& node) {
  const Primitive& primitive = node.primitive;
  if (primitive.kind != PrimitiveKind::Map || primitive.map != MapOp::Copy) return false;
  const Operand &from = node.inputs[0], &to = node.outputs[0];
  return from.kind == OperandKind::Buffer && from.dtype != to.dtype &&
         compute_type(from.dtype) == DType::Float32 && primitive.type == DType::Float32 &&
         to.dtype == DType::Float32 && from.layout.strides == to.layout.strides;
}

/// The first and last coordinates along each axis.
struct Box {
  Dims first, last;
};

/// The coordinates under `whole`, which is dense, of the element at `position`.
Dims coordinates_of(int64_t position, const Layout& whole) {
  Dims coordinates;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const int64_t size = whole.sizes[axis];
    coordinates.push_back(size == 1 ? 0 : position / whole.strides[axis] % size);
  }
  return coordinates;
}

/// A box of `whole` that holds all that is read. None if a read runs past the end of an axis.
std::optional<Box> box_around(std::span<const Operand* const> reads, const Layout& whole) {
  Box box{whole.sizes, Dims::filled(whole.rank(), 0)};
  for (const Operand* read : reads) {
    const auto& [sizes, strides, offset] = read->layout;
    const Dims first = coordinates_of(offset, whole);
    Dims last = first;
    for (int i = 0; i < sizes.size(); ++i) {
      const Dims step = coordinates_of(strides[i], whole);
      for (int axis = 0; axis < whole.rank(); ++axis) last[axis] += (sizes[i] - 1) * step[axis];
    }
    for (int axis = 0; axis < whole.rank(); ++axis) {
      if (last[axis] >= whole.sizes[axis]) return {};
      box.first[axis] = std::min(box.first[axis], first[axis]);
      box.last[axis] = std::max(box.last[axis], last[axis]);
    }
  }
  return box;
}

void narrow(Node& node, const Box& box) {
  const int rank = box.first.size();
  const auto cut = [&](Operand& operand, int whole_axis) {
    Layout& layout = operand.layout;
    for (int axis = 0; axis < layout.rank(); ++axis) {
      if (axis == whole_axis) continue;
      layout.offset += box.first[axis] * layout.strides[axis];
      layout.sizes[axis] = box.last[axis] - box.first[axis] + 1;
    }
  };
  const bool is_matmul = node.primitive.kind == PrimitiveKind::Matmul;
  for (int i = 0; i < node.inputs.size(); ++i) cut(node.inputs[i], is_matmul ? rank - 1 - i : -1);
  cut(node.outputs[0], -1);
}

}  // namespace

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

void bypass_widening_casts(Trace& trace) {
  const std::vector<Uses> uses = uses_in(trace);
  std::vector<const Operand*> sources(trace.slots.size());
  for (size_t i = 0; i < trace.nodes.size(); ++i) {
    Node& node = trace.nodes[i];
    for (Operand& input : node.inputs) {
      const Operand* source = input.kind == OperandKind::Buffer ? sources[input.slot] : nullptr;
      if (!source) continue;
      input.dtype = source->dtype;
      input.slot = source->slot;
      input.layout.offset += source->layout.offset;
    }
    const int slot = node.outputs[0].slot;
    if (widens(node) && fills_temporary(node, trace, uses) && !uses[slot].needs_own_type &&
        uses[node.inputs[0].slot].last_write <= i) {
      sources[slot] = node.inputs.data();
    }
  }
}

void narrow_to_what_is_read(Trace& trace) {
  const std::vector<Uses> uses = uses_in(trace);
  for (Node& node : trace.nodes | std::views::reverse) {
    const Primitive& primitive = node.primitive;
    // A smaller product may sum in another order.
    const bool can_narrow = primitive.kind == PrimitiveKind::Map ||
                            (primitive.kind == PrimitiveKind::Matmul && !primitive.deterministic);
    if (!can_narrow || !fills_temporary(node, trace, uses)) continue;
    const Operand& output = node.outputs[0];
    const std::vector<const Operand*>& reads = uses[output.slot].reads;
    const auto is_whole = [&](const Operand* read) { return read->bytes() >= output.bytes(); };
    if (reads.empty() || std::ranges::any_of(reads, is_whole)) continue;
    const std::optional<Box> box = box_around(reads, output.layout);
    if (!box) continue;
    int64_t elements = 1;
    for (int axis = 0; axis < box->first.size(); ++axis) {
      elements *= box->last[axis] - box->first[axis] + 1;
    }
    if (2 * elements <= output.layout.numel()) narrow(node, *box);
  }
}

}  // namespace anydnn::graph
