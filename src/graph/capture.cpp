#include "graph/capture.h"

#include <algorithm>

namespace anydnn::graph {
namespace {

/// Kernels may count on this alignment of a buffer's start, so a shift keeps it.
constexpr uint64_t kAlignment = 16;

}  // namespace

Capture::Capture(Tape& tape, int count, PlanOptions options) : tape_(tape), count_(count) {
  for (int i = 0; i < count; ++i) {
    for (const RecordedOperand& operand : tape[i].operands) {
      if (operand.kind == OperandKind::Scalar) scalars_.push_back(operand.bits);
      Storage* storage = operand.storage.get();
      if (!storage) continue;
      if (storage->slot < 0) {
        storage->slot = static_cast<int>(entries_.size());
        const bool external = storage->address.memory != nullptr;
        entries_.push_back({storage,
                            {external ? 0 : storage->bytes, external},
                            external ? UINT64_MAX : 0,
                            operand.storage.use_count()});
      }
      Entry& entry = entries_[storage->slot];
      const uint64_t start = operand.layout.offset * size_of(operand.dtype);
      entry.shift = std::min(entry.shift, start - start % kAlignment);
      --entry.outside_references;
    }
  }

  std::vector<uint64_t> words = {options.fusion, static_cast<uint64_t>(options.forced_candidate)};
  words.reserve(size_t{12} * count);
  for (Entry& entry : entries_) {
    entry.slot.live = entry.outside_references > 0 || entry.storage->shared;
    words.push_back(entry.slot.bytes << 2 | entry.slot.external << 1 | entry.slot.live);
  }
  for (int i = 0; i < count; ++i) {
    words.push_back(tape[i].digest.low);
    words.push_back(tape[i].digest.high);
    for (const RecordedOperand& operand : tape[i].operands) {
      if (!operand.storage) continue;
      words.push_back(operand.storage->slot);
      words.push_back(shifted_offset(operand));
    }
  }
  key_ = digest_of(std::as_bytes(std::span(words)));
}

Capture::~Capture() {
  for (const Entry& entry : entries_) entry.storage->slot = -1;
}

int64_t Capture::shifted_offset(const RecordedOperand& operand) const {
  const uint64_t shift = entries_[operand.storage->slot].shift;
  return operand.layout.offset - static_cast<int64_t>(shift ? shift / size_of(operand.dtype) : 0);
}

Trace Capture::trace() const {
  Trace trace;
  for (const Entry& entry : entries_) trace.slots.push_back(entry.slot);
  int scalars = 0;
  for (int i = 0; i < count_; ++i) {
    const Record& record = tape_[i];
    Node& node = trace.nodes.emplace_back(Node{record.primitive});
    for (const RecordedOperand& recorded : record.operands) {
      Operand operand{recorded.kind, recorded.dtype, -1, recorded.layout};
      if (recorded.kind == OperandKind::Scalar) operand.slot = scalars++;
      if (recorded.storage) {
        operand.slot = recorded.storage->slot;
        operand.layout.offset = shifted_offset(recorded);
      }
      (node.outputs.size() < record.output_count ? node.outputs : node.inputs).push_back(operand);
    }
  }
  return trace;
}

}  // namespace anydnn::graph
