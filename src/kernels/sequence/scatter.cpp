#include <algorithm>
#include <bit>

#include "core/integers.h"
#include "kernels/program/reducer.h"
#include "kernels/sequence/lines.h"
#include "kernels/sequence/sequence.h"

namespace anydnn::kernels {
namespace {

/// Keeps each launch short when one thread walks a whole line.
constexpr int64_t kLongestWalk = 1 << 14;
constexpr int64_t kMostOwners = 4096;
/// Elements whose loads a thread has in flight together.
constexpr int kBatch = 4;

/// Whoever overflows the low word carries into the high one, so the sum is exact in any order.
void add_two_words(KernelBuilder& b, Value pointer, Value index, Value amount) {
  const Values words = split_words(bitcast(amount, Type::Words2));
  const auto fetch_add = [&](Value at, Value word) {
    return b.emit(ir::Op::AtomicAdd, Type::U32, {pointer, at, word}, 4 | 4 << 8);
  };
  const Value sum = fetch_add(2 * index, words[0]) + words[0];
  const Value high = words[1] + convert(sum < words[0], Type::U32);
  b.when(high != 0, [&] { b.atomic_add(pointer, 2 * index + 1, high); });
}

void combine_atomically(KernelBuilder& b, ReduceOp op, Value pointer, Value index, Value amount) {
  const Type type = amount.type();
  if (op == ReduceOp::Sum) {
    if (type == Type::I64) return add_two_words(b, pointer, index, amount);
    if (type == Type::I32) return b.atomic_add(pointer, index, bitcast(amount, Type::U32));
    if (b.capabilities().float_atomics) return b.atomic_add(pointer, index, amount);
  }
  // Results mostly start from the identity. If this one has not, the first round serves to read it.
  const Variable seen(bitcast(identity_of(b, op, type), Type::U32));
  const auto result_from = [&](Value word) {
    return bitcast(combine(op, bitcast(word, type), amount), Type::U32);
  };
  b.loop(0, UINT32_MAX, 1, [&](Value) {
    const Value expected = seen.get();
    const Value found = b.atomic_compare_swap(pointer, index, expected, result_from(expected));
    seen.set(found);
    b.break_when((found == expected) | (result_from(found) == found));
  });
}

class Scatter {
 public:
  Scatter(const Node& node, Lowering& lowering)
      : primitive_(node.primitive),
        index_(node.inputs[0]),
        source_(node.inputs[1]),
        out_(node.outputs[0]),
        axis_(primitive_.axis),
        length_(index_.layout.sizes[axis_]),
        lines_(count_lines(index_, axis_)),
        lowering_(lowering) {}

  void lower() const {
    if (!goes_in_order()) return scatter_at_once();
    for (int64_t first = 0; first < length_; first += kLongestWalk) {
      walk(first, std::min(length_, first + kLongestWalk));
    }
  }

 private:
  struct Element {
    Line out;
    Value index, value, active;
  };

  bool copies() const { return primitive_.kind == PrimitiveKind::Scatter; }

  /// Atomics are only promised for 32 bits. They come in any order, which integers do not show.
  bool goes_in_order() const {
    if (copies() || out_.dtype == DType::Float32) return primitive_.deterministic;
    const bool adds_in_words = out_.dtype == DType::Int64 && primitive_.reduce == ReduceOp::Sum &&
                               out_.layout.end() <= INT32_MAX;
    return out_.dtype != DType::Int32 && !adds_in_words;
  }

  Lines all_lines(KernelBuilder& b) const { return {b, {source_, index_, out_}, axis_}; }

  Element read(const std::vector<Line>& lines, Value i, Value active) const {
    return {lines[2], lines[1].load(i), copies() ? lines[0].load_bits(i) : lines[0].load(i),
            active};
  }

  void write(KernelBuilder& b, const std::vector<Element>& elements) const {
    const Value extent = b.size(out_.layout.sizes[axis_]);
    for (const Element& element : elements) {
      const Value valid = b.check_index(element.index, extent, primitive_.label, element.active);
      b.when(element.active & valid,
             [&] { put(b, element.out, convert(element.index, Type::U32), element.value); });
    }
  }

  void put(KernelBuilder& b, const Line& out, Value place, Value value) const {
    if (copies()) return out.store_bits(place, value);
    if (goes_in_order())
      return out.store(place, {combine(primitive_.reduce, out.load(place), value)});
    combine_atomically(b, primitive_.reduce, out.pointer(), out.index(place), value);
  }

  double bytes() const {
    return index_.bytes() + 2.0 * index_.layout.numel() * size_of(source_.dtype);
  }

  /// Adjacent threads read adjacent elements.
  void scatter_at_once() const {
    const bool along_axis =
        source_.layout.strides[axis_] == 1 ||
        (index_.layout.strides[axis_] == 1 && source_.layout.strides[axis_] == 0);
    const int64_t total = lines_ * length_;
    const int batch = total >= kBatch * saturating_threads(lowering_.capabilities) ? kBatch : 1;
    KernelBuilder b(lowering_, default_threads(lowering_.capabilities));
    const Lines lines = all_lines(b);
    const Divisor by_inner = b.divisor(along_axis ? length_ : lines_);
    const Value last = b.size(total - 1);
    std::vector<Element> elements;
    for (int i = 0; i < batch; ++i) {
      const Value number = (b.group_id() * batch + i) * b.threads() + b.thread_id();
      const auto [outer, inner] = by_inner.divide(min(number, last));
      elements.push_back(
          read(lines.at(along_axis ? outer : inner), along_axis ? inner : outer, number <= last));
    }
    write(b, elements);
    b.launch(ceil_div(total, int64_t{batch} * b.threads()), bytes());
  }

  /// Several threads walk each line. Each owns the places whose low bits are its number, and waits
  /// on memory only for those.
  void walk(int64_t first, int64_t end) const {
    const int64_t spare = saturating_threads(lowering_.capabilities) / lines_;
    const int64_t owners = std::bit_floor<uint64_t>(
        std::clamp<int64_t>(std::min({spare, out_.layout.sizes[axis_], length_}), 1, kMostOwners));
    KernelBuilder b(lowering_, default_threads(lowering_.capabilities));
    b.when(b.global_id() < b.size(lines_ * owners), [&] {
      const Divisor::Result place = b.divisor(lines_).divide(b.global_id());
      const std::vector<Line> lines = all_lines(b).at(place.remainder);
      const Value from = b.size(first), to = b.size(end), mask = b.size(owners - 1);
      b.loop(from, to, kBatch, [&](Value start) {
        std::vector<Element> elements;
        for (int i = 0; i < kBatch; ++i) {
          Element element = read(lines, min(start + i, to - 1), start + i < to);
          element.active =
              element.active & ((convert(element.index, Type::U32) & mask) == place.quotient);
          elements.push_back(element);
        }
        write(b, elements);
      });
    });
    b.launch(ceil_div(lines_ * owners, b.threads()), bytes() * (end - first) / length_);
  }

  const Primitive& primitive_;
  const Operand &index_, &source_, &out_;
  int axis_;
  int64_t length_, lines_;
  Lowering& lowering_;
};

}  // namespace

void lower_scatter(const Node& node, Lowering& lowering) { Scatter(node, lowering).lower(); }

}  // namespace anydnn::kernels
