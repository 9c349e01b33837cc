#include "graph/tape/draft.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/fail.h"
#include "graph/tape/tape.h"

namespace anydnn::graph {
namespace {

/// A node takes most of a kilobyte.
constexpr size_t kMostDeferredNodes = 1 << 13, kMostNodes = 1 << 20;

thread_local Draft* current_draft = nullptr;

std::exception_ptr never_computed() {
  static const auto& error = *new std::exception_ptr(std::make_exception_ptr(
      Error(ErrorKind::InvalidArgument, "a tensor that a dry recording made has no values")));
  return error;
}

/// Which input of a primitive is its random key, or -1.
int key_position(const Primitive& primitive) {
  constexpr int kAttentionKey = 5;
  switch (primitive.kind) {
    case PrimitiveKind::Map: return is_random(primitive.map) ? 1 : -1;
    case PrimitiveKind::Attention: return primitive.dropout ? kAttentionKey : -1;
    case PrimitiveKind::AttentionGrad:
      return primitive.dropout ? kAttentionGradInputs + kAttentionKey : -1;
    default: return -1;
  }
}

}  // namespace

Draft::Draft(Mode mode, OpenNumbers open_numbers) : mode_(mode), open_numbers_(open_numbers) {
  current_draft = this;
}
Draft::~Draft() { current_draft = nullptr; }
Draft* Draft::current() { return current_draft; }

void Draft::refuse(const char* reason) {
  Draft* draft = current_draft;
  if (!draft) return;
  if (draft->defers()) throw Interrupted();  // NOLINT(*-exception-baseclass)
  if (!draft->refusal_) draft->refusal_ = reason;
  if (!draft->runs()) draft->check_repeatable();
}

void Draft::note_gradient(const StoragePtr& storage) {
  if (Draft* draft = current_draft) draft->slots_[draft->slot_of(storage)].is_gradient = true;
}

void Draft::note_read(const Scalar& number) {
  if (current_draft && current_draft->position_of(&number) >= 0) refuse("reads an open number");
}

int Draft::position_of(const Scalar* number) const {
  const auto found = std::ranges::find(open_numbers_, number);
  return found == open_numbers_.end() ? -1 : static_cast<int>(found - open_numbers_.begin());
}

void Draft::check_repeatable() const {
  if (!refusal_) return;
  fail(ErrorKind::Unsupported, "the recording cannot be repeated, because it {}", refusal_);
}

int Draft::slot_of(const StoragePtr& storage, Origin origin) {
  const auto [found, is_new] = numbers_.try_emplace(storage.get(), slots_.size());
  if (is_new) {
    const bool keeps = origin == Origin::Earlier || origin == Origin::Uploaded;
    if (keeps && defers()) refuse("uses a tensor that it was not given");
    if (origin == Origin::Made && mode_ == Mode::Dry) storage->failure = never_computed();
    slots_.push_back(
        {origin, storage, keeps ? storage : nullptr, &storage->device, storage->bytes});
  }
  return found->second;
}

Operand Draft::operand_of(const Argument& argument, bool is_output) {
  Operand operand{argument.kind, argument.dtype};
  if (argument.layout) operand.layout = *argument.layout;
  if (argument.kind == OperandKind::Scalar) {
    operand.slot = static_cast<int>(scalars_.size());
    scalars_.push_back({argument.bits, position_of(argument.origin)});
    if (argument.origin && !is_floating(argument.dtype)) note_read(*argument.origin);
  } else if (argument.kind == OperandKind::Buffer) {
    operand.slot = slot_of(*argument.storage);
    Slot& slot = slots_[operand.slot];
    if (slot.first_node < 0) {
      slot.first_node = static_cast<int>(nodes_.size());
      slot.is_suggested = slot.origin == Origin::Made && (*argument.storage)->watched;
    }
    slot.last_node = static_cast<int>(nodes_.size());
    slot.type = argument.dtype;
    slot.is_written |= is_output;
    slot.first = std::min(slot.first, operand.layout.offset);
    slot.end = std::max(slot.end, operand.layout.end());
  }
  return operand;
}

void Draft::note(const Primitive& primitive, std::span<const Argument> outputs,
                 std::span<const Argument> inputs) {
  if (nodes_.size() == (defers() ? kMostDeferredNodes : kMostNodes)) {
    refuse("has over a million steps");
  }
  if (!nodes_.empty() &&
      slots_[nodes_[0].outputs[0].slot].device != &(*outputs[0].storage)->device) {
    refuse("works on two devices");
  }
  if (refusal_) return;
  Node node{primitive};
  node.inputs.reserve(inputs.size());
  for (const Argument& output : outputs) node.outputs.push_back(operand_of(output, true));
  for (const Argument& input : inputs) node.inputs.push_back(operand_of(input, false));
  nodes_.push_back(std::move(node));
}

/// As the tape's own cuts: preferably before an anchor, and where the least has to be stored.
std::vector<int> Draft::choose_ends() const {
  const int count = static_cast<int>(nodes_.size());
  if (count <= Tape::kWindow) {
    // The Maps that end an operation may be held as a formula, if they are a part of their own.
    std::vector<int> ends;
    const auto last = std::ranges::find(slots_ | std::views::reverse, true, &Slot::is_suggested);
    if (defers() && last != slots_.rend() && last->first_node > 0) ends.push_back(last->first_node);
    if (count > 0) ends.push_back(count);
    return ends;
  }
  std::vector<uint64_t> crossing(count + 1);
  for (const Slot& slot : slots_) {
    if (slot.origin != Origin::Made || slot.is_result) continue;
    crossing[slot.first_node + 1] += slot.bytes;
    crossing[slot.last_node + 1] -= slot.bytes;
  }
  std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
  const auto cost = [&](int at) {
    return std::pair(!is_anchor(nodes_[at].primitive), crossing[at]);
  };
  std::vector<int> ends;
  for (int first = 0; count - first > Tape::kWindow; first = ends.back()) {
    const auto places = std::views::iota(first + Tape::kWindow / 2, first + Tape::kWindow);
    ends.push_back(std::ranges::min(places | std::views::reverse, {}, cost));
  }
  ends.push_back(count);
  return ends;
}

Draft::Part Draft::take_part(int first, int end) {
  const std::span<Node> nodes(nodes_.data() + first, end - first);
  const auto is_temporary = [&](const Slot& slot) {
    return slot.origin == Origin::Made && !slot.is_result && slot.first_node >= first &&
           slot.last_node < end;
  };
  Part part;
  std::vector<int> renumbered(slots_.size(), -1), suggested;
  const auto number = [&](int slot, size_t as) {
    renumbered[slot] = static_cast<int>(as);
    if (slots_[slot].is_suggested && slots_[slot].first_node >= first) {
      suggested.push_back(renumbered[slot]);
    }
  };
  for (const Node& node : nodes) {
    for_each_operand(node, [&](const Operand& operand, bool) {
      if (operand.kind != OperandKind::Buffer || is_temporary(slots_[operand.slot])) return;
      if (renumbered[operand.slot] < 0) {
        number(operand.slot, part.ports.size());
        part.ports.push_back({operand.slot, INT64_MAX, slots_[operand.slot].last_node < end});
      }
      int64_t& offset = part.ports[renumbered[operand.slot]].offset;
      offset = std::min(offset, operand.layout.offset);
    });
  }

  std::vector<uint64_t> temporaries;
  for (Node& node : nodes) {
    const int key = key_position(node.primitive);
    for_each_operand(node, [&](Operand& operand, bool) {
      if (operand.kind == OperandKind::Scalar) {
        const auto [bits, open_number] = scalars_[operand.slot];
        operand.slot = static_cast<int>(part.scalars.size());
        part.scalars.push_back(bits);
        if (open_number >= 0) part.openings.push_back({operand.slot, open_number, operand.dtype});
        if (key >= 0 && &operand == &node.inputs[key]) part.random_keys.push_back(operand.slot);
      } else if (operand.kind == OperandKind::Buffer) {
        if (renumbered[operand.slot] < 0) {
          number(operand.slot, part.ports.size() + temporaries.size());
          temporaries.push_back(slots_[operand.slot].bytes);
        }
        operand.slot = renumbered[operand.slot];
        if (operand.slot < part.ports.size())
          operand.layout.offset -= part.ports[operand.slot].offset;
      }
    });
  }
  part.routine = std::make_shared<const Routine>(
      std::vector(std::move_iterator(nodes.begin()), std::move_iterator(nodes.end())),
      static_cast<int>(part.ports.size()), std::move(temporaries), std::move(suggested));
  return part;
}

std::vector<Draft::Part> Draft::divide() {
  std::vector<Part> parts;
  int first = 0;
  for (int end : choose_ends()) {
    Part part = take_part(first, end);
    first = end;
    if (!part.ports.empty()) parts.push_back(std::move(part));  // or else it has no effect
  }
  return parts;
}

}  // namespace anydnn::graph
