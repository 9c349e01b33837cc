// Sorts (key, position) pairs, which are all different, so that any method is stable: blocks by a
// bitonic network in shared memory, and lines of a few blocks by merging those.
#include <algorithm>
#include <bit>

#include "core/integers.h"
#include "kernels/sequence/sequence.h"
#include "kernels/sequence/sort_keys.h"

namespace anydnn::kernels {
namespace {

constexpr int kLargestBlock = 2048;
constexpr int kPiece = 4;  // of a merge, for one thread
constexpr int kMostMerges = 5;

class Sort {
 public:
  Sort(const Node& node, Lowering& lowering)
      : node_(node),
        in_(node.inputs[0]),
        lowering_(lowering),
        axis_(in_.layout.rank() - 1),
        length_(in_.layout.sizes.back()),
        lines_(count_lines(in_, axis_)),
        keys_(node),
        key_type_(keys_.type()) {}

  void lower() const {
    const unsigned fitting = lowering_.capabilities.shared_bytes / (size_of(key_type_) + 4);
    const int64_t block = std::bit_floor(std::min<unsigned>(kLargestBlock, fitting));
    if (length_ <= block) return sort_blocks(std::bit_ceil<unsigned>(length_), {});
    // A merge costs about as much as a pass of the radix sort.
    if (length_ > block << std::min<int>(size_of(in_.dtype), kMostMerges)) {
      return lower_radix_sort(node_, lowering_);
    }
    Pairs from = keys_.allocate(lowering_),
          to = length_ > 2 * block ? keys_.allocate(lowering_) : Pairs{};
    sort_blocks(block, from);
    int64_t run = block;
    for (; 2 * run < length_; run *= 2, std::swap(from, to)) merge(run, from, to);
    merge(run, from, {});
  }

 private:
  /// A few segments are sorted sooner with a thread for each pair.
  int threads_for(int64_t segment) const {
    const Capabilities& can = lowering_.capabilities;
    const int usual = default_threads(can), most = std::bit_floor<unsigned>(can.workgroup_size);
    const bool few = lines_ * length_ <= 2 * saturating_threads(can);
    return few ? std::clamp<int>(segment / 2, usual, most) : usual;
  }

  /// A workgroup sorts one or more segments, of `segment` elements each with padding.
  void sort_blocks(int64_t segment, const std::optional<Pairs>& target) const {
    KernelBuilder b(lowering_, threads_for(segment));
    const int block = std::max<int>(segment, 2 * b.threads());
    const int64_t segments = ceil_div(length_, segment);
    const ir::Shared keys = b.shared(key_type_, block), positions = b.shared(Type::U32, block);
    const Lines all(b, keys_.operands(target), axis_);
    const Divisor by_segments = b.divisor(segments);
    const Value levels = b.size(std::countr_zero<uint64_t>(segment));
    const Value length = b.size(length_), line_count = b.size(lines_);
    const Value mask = (b.u32(1) << levels) - 1;

    // Calls visit(slot in the block, line, position in the line, whether that is an element).
    auto each_slot = [&](const auto& visit) {
      b.loop(b.thread_id(), block, b.threads(), [&](Value slot) {
        const auto [line, number] =
            by_segments.divide(b.group_id() * (b.u32(block) >> levels) + (slot >> levels));
        const Value position = (number << levels) + (slot & mask);
        visit(slot, line, position, (line < line_count) & (position < length));
      });
    };
    each_slot([&](Value slot, Value line, Value position, Value real) {
      keys.store(slot, b.value_when(
                           real, [&] { return keys_.key_at(all.at(line)[0], position); },
                           b.constant(key_type_, -1)));
      positions.store(slot, position);
    });
    b.barrier();
    b.loop(0, levels, 1, [&](Value level) {
      b.loop(0, level + 1, 1, [&](Value step) {
        const Value distance = b.u32(1) << (level - step), falling_bit = (b.u32(2) << level) & mask;
        b.loop(b.thread_id(), block / 2, b.threads(), [&](Value pair) {
          const Value low = 2 * pair - (pair & (distance - 1));
          order_pair(keys, positions, low, low + distance, (low & falling_bit) != 0);
        });
        b.barrier();
      });
    });
    each_slot([&](Value slot, Value line, Value rank, Value real) {
      b.when(real, [&] {
        keys_.write(all.at(line), !target, rank, keys.load(slot), positions.load(slot));
      });
    });
    b.launch(ceil_div(lines_ * segments * segment, block), bytes_per_pass());
  }

  static void order_pair(const ir::Shared& keys, const ir::Shared& positions, Value low, Value high,
                         Value falling) {
    const Value low_key = keys.load(low), high_key = keys.load(high);
    const Value low_position = positions.load(low), high_position = positions.load(high);
    const Value rises =
        select(low_key == high_key, low_position < high_position, low_key < high_key);
    low.builder().when(rises == falling, [&] {
      keys.store(low, high_key);
      keys.store(high, low_key);
      positions.store(low, high_position);
      positions.store(high, low_position);
    });
  }

  /// Merges pairs of runs. A thread searches for where its piece of the result starts in each run,
  /// and merges on from there.
  void merge(int64_t run, const Pairs& source, const std::optional<Pairs>& target) const {
    KernelBuilder b(lowering_, default_threads(lowering_.capabilities));
    std::vector<Operand> used = keys_.operands(target);
    used.insert(used.end(), {source.keys, source.positions});
    const int64_t pieces = ceil_div(length_, kPiece);
    b.when(b.global_id() < b.size(lines_ * pieces), [&] {
      const auto [line, piece] = b.divisor(pieces).divide(b.global_id());
      const std::vector<Line> lines = Lines(b, used, axis_).at(line);
      const Value length = b.size(length_), first = piece * kPiece;
      auto key_at = [&](Value i) {
        return bitcast(lines[3].load_bits(min(i, length - 1)), key_type_);
      };
      const Value levels = b.size(std::countr_zero<uint64_t>(run)), size = b.u32(1) << levels;
      const Value start = first & !(size - 1) & !size;
      const Value middle = start + min(size, length - start),
                  end = middle + min(size, length - middle);

      // The first run gives its elements up to `left`, the second the rest of those before `first`.
      const Value limit = min(first, middle);
      const Variable left(first - min(first - start, end - middle));
      b.loop(0, levels + 1, 1, [&](Value step) {
        const Value next = left.get() + (size >> step);
        b.when(next <= limit, [&] {
          left.set(select(key_at(next - 1) <= key_at(middle + first - next), next, left.get()));
        });
      });
      Value i = left.get(), j = middle + first - i;
      Value left_key = key_at(i), right_key = key_at(j);
      Values keys, places;
      for (int count = 0; count < kPiece; ++count) {
        const Value takes_left = (j >= end) | ((i < middle) & (left_key <= right_key));
        keys.push_back(select(takes_left, left_key, right_key));
        places.push_back(select(takes_left, i, j));
        const Value next = places.back() + 1, next_key = key_at(next);
        i = select(takes_left, next, i);
        j = select(takes_left, j, next);
        left_key = select(takes_left, next_key, left_key);
        right_key = select(takes_left, right_key, next_key);
      }
      for (int count = 0; count < kPiece; ++count) {
        b.when(first + count < length, [&] {
          keys_.write(lines, !target, first + count, keys[count],
                      lines[4].load_bits(places[count]));
        });
      }
    });
    b.launch(ceil_div(lines_ * pieces, b.threads()), bytes_per_pass());
  }

  double bytes_per_pass() const { return 2.0 * lines_ * length_ * (size_of(key_type_) + 4); }

  const Node& node_;
  const Operand& in_;
  Lowering& lowering_;
  int axis_;
  int64_t length_, lines_;
  SortKeys keys_;
  Type key_type_;
};

}  // namespace

void lower_sort(const Node& node, Lowering& lowering) { Sort(node, lowering).lower(); }

}  // namespace anydnn::kernels
