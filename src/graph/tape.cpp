#include "graph/tape.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>
#include <unordered_map>

namespace anydnn::graph {
namespace {

/// Shorter stretches cost more in submissions than they gain.
constexpr int kShortestCut = 256;
constexpr int kMaxOperands = 16;
/// How far a cut may move, to the end of a chain that should stay in registers.
constexpr int kCutSlack = 32;

bool is_anchor(const Primitive& primitive) { return primitive.kind >= PrimitiveKind::Matmul; }

Digest digest_record(const Record& record) {
  constexpr int kPrimitiveWords = sizeof(Primitive) / 8;
  static_assert(sizeof(Primitive) % 8 == 0);
  int64_t words[kPrimitiveWords + kMaxOperands * (2 + 2 * kMaxRank)];
  std::memcpy(words, &record.primitive, sizeof(Primitive));
  int64_t* end = words + kPrimitiveWords;
  for (const RecordedOperand& operand : record.operands) {
    const Layout& layout = operand.layout;
    *end++ =
        static_cast<int>(operand.kind) | static_cast<int>(operand.dtype) << 8 | layout.rank() << 16;
    if (operand.kind == OperandKind::Index) *end++ = layout.offset;
    for (int axis = 0; axis < layout.rank(); ++axis) {
      *end++ = layout.sizes[axis];
      *end++ = layout.strides[axis];
    }
  }
  return digest_of(std::as_bytes(std::span(words, end)));
}

}  // namespace

void Tape::append(const Primitive& primitive, std::span<const Argument> outputs,
                  std::span<const Argument> inputs) {
  Record& record = (*this)[size_];
  record.primitive = primitive;
  record.output_count = static_cast<int>(outputs.size());
  record.is_update = (*outputs[0].storage)->published.load(std::memory_order_relaxed);
  record.operands.clear();
  for (std::span<const Argument> arguments : {outputs, inputs}) {
    for (const Argument& argument : arguments) {
      record.operands.push_back({argument.kind, argument.dtype,
                                 argument.storage ? *argument.storage : nullptr,
                                 argument.layout ? *argument.layout : Layout{}, argument.bits});
    }
  }
  record.digest = digest_record(record);
  // The shift forgets a record after eight more. A cut before an anchor breaks no fusion.
  recent_ = (recent_ << 8) + record.digest.low;
  record.cut_cost = recent_ >> 1 | (is_anchor(primitive) ? 0 : uint64_t{1} << 63);
  ++size_;
}

void Tape::drop(int count) {
  for (int i = 0; i < count; ++i) (*this)[i].operands.clear();
  head_ = (head_ + count) % kWindow;
  size_ -= count;
}

int Tape::choose_cut() {
  // The cheapest place in a loop's body is never jumped over, so every round ends up cut there.
  int best = 1;
  for (int i = 2; i < size_ - 2 * kCutSlack; ++i) {
    const uint64_t cost = (*this)[i].cut_cost, lowest = (*this)[best].cut_cost;
    if (cost < lowest || (cost == lowest && best < kShortestCut)) best = i;
  }
  if (is_anchor((*this)[best].primitive)) return best;
  const int first = std::max(0, best - kCutSlack);
  const std::vector<uint64_t> crossing = crossing_bytes(first, best + 2 * kCutSlack);
  return std::ranges::min(std::views::iota(best, best + kCutSlack), {},
                          [&](int place) { return crossing[place - first]; });
}

int Tape::choose_split(int count) {
  const std::vector<uint64_t> crossing = crossing_bytes(0, count);
  // A long stretch splits near its middle, to keep the number of attempts small.
  const int margin = count > kShortestCut ? count / 4 : 1;
  return std::ranges::min(std::views::iota(margin, count - margin + 1), {}, [&](int place) {
    return std::pair(crossing[place], std::abs(count - 2 * place));
  });
}

std::vector<uint64_t> Tape::crossing_bytes(int first, int end) {
  const int count = end - first;
  struct Span {
    int first, last;
    int64_t outside_references;
  };
  std::unordered_map<const Storage*, Span> spans;
  for (int i = 0; i < count; ++i) {
    for (const RecordedOperand& operand : (*this)[first + i].operands) {
      if (!operand.storage || operand.storage->address.memory) continue;
      const Span fresh{i, i, operand.storage.use_count()};
      Span& span = spans.try_emplace(operand.storage.get(), fresh).first->second;
      span.last = i;
      --span.outside_references;
    }
  }
  std::vector<uint64_t> crossing(count + 1);  // at first, how it changes from place to place
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): a sum, in any order
  for (const auto& [storage, span] : spans) {
    if (span.outside_references > 0) continue;
    crossing[span.first + 1] += storage->bytes;
    crossing[span.last + 1] -= storage->bytes;
  }
  std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
  return crossing;
}

}  // namespace anydnn::graph
