#include <algorithm>

#include "core/integers.h"
#include "kernels/sequence/lines.h"
#include "kernels/sequence/sequence.h"

namespace anydnn::kernels {
namespace {

/// Keeps each launch short when one thread walks a whole line.
constexpr int64_t kLongestWalk = 1 << 14;

void add_atomically(KernelBuilder& b, const Line& out, Value place, Value amount) {
  if (amount.type() == Type::I32 || b.capabilities().float_atomics) {
    return b.atomic_add(out.pointer(), out.index(place),
                        amount.type() == Type::I32 ? bitcast(amount, Type::U32) : amount);
  }
  // Sums mostly start from zero. If this one has not, the first round serves to read it.
  const Variable seen(b.u32(0));
  b.loop(0, UINT32_MAX, 1, [&](Value) {
    const Value expected = seen.get();
    const Value sum = bitcast(bitcast(expected, Type::F32) + amount, Type::U32);
    seen.set(b.atomic_compare_swap(out.pointer(), out.index(place), expected, sum));
    b.break_when(seen.get() == expected);
  });
}

/// Atomics are only promised for 32 bits, and come in any order.
bool walks_lines(const Node& node) {
  return node.primitive.deterministic ||
         (node.primitive.kind == PrimitiveKind::ScatterAdd && size_of(node.outputs[0].dtype) == 8);
}

/// `lines` are of the source, the index and the output.
void scatter_element(KernelBuilder& b, const Node& node, const std::vector<Line>& lines, Value i) {
  const Line &source = lines[0], &out = lines[2];
  const Value index = lines[1].load(i);
  const Value extent = b.size(node.outputs[0].layout.sizes[node.primitive.axis]);
  b.when(b.check_index(index, extent, node.primitive.label, b.boolean(true)), [&] {
    const Value place = convert(index, Type::U32);
    if (node.primitive.kind == PrimitiveKind::Scatter) {
      out.store_bits(place, source.load_bits(i));
    } else if (walks_lines(node)) {
      out.store(place, {out.load(place) + source.load(i)});
    } else {
      add_atomically(b, out, place, source.load(i));
    }
  });
}

}  // namespace

void lower_scatter(const Node& node, Lowering& lowering) {
  const Operand &index = node.inputs[0], &source = node.inputs[1];
  const std::vector<Operand> operands = {source, index, node.outputs[0]};
  const int axis = node.primitive.axis, threads = default_threads(lowering.capabilities);
  const int64_t length = index.layout.sizes[axis], lines = count_lines(index, axis);
  const double bytes = index.bytes() + 2.0 * index.layout.numel() * size_of(source.dtype);

  if (walks_lines(node)) {
    for (int64_t first = 0; first < length; first += kLongestWalk) {
      const int64_t end = std::min(length, first + kLongestWalk);
      KernelBuilder b(lowering, threads);
      b.when(b.global_id() < b.size(lines), [&] {
        const std::vector<Line> own = Lines(b, operands, axis).at(b.global_id());
        const Value from = b.size(first), to = b.size(end);
        b.loop(from, to, 1, [&](Value i) { scatter_element(b, node, own, i); });
      });
      b.launch(ceil_div(lines, threads), bytes * (end - first) / length);
    }
    return;
  }
  // Adjacent threads read adjacent elements of the source.
  const bool along_axis = source.layout.strides[axis] == 1;
  KernelBuilder b(lowering, threads);
  b.when(b.global_id() < b.size(lines * length), [&] {
    const auto [outer, inner] = b.divisor(along_axis ? length : lines).divide(b.global_id());
    scatter_element(b, node, Lines(b, operands, axis).at(along_axis ? outer : inner),
                    along_axis ? inner : outer);
  });
  b.launch(ceil_div(lines * length, threads), bytes);
}

}  // namespace anydnn::kernels
