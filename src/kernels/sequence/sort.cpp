// A stable merge sort: pieces in registers, blocks in shared memory, and lines of a few blocks in
// scratch memory. Longer lines go by radix.
#include <algorithm>
#include <bit>

#include "core/integers.h"
#include "kernels/sequence/sequence.h"
#include "kernels/sequence/sort_keys.h"

namespace anydnn::kernels {
namespace {

constexpr int kMostThreads = 512;
constexpr int kSharedPiece = 8, kGlobalPiece = 4;  // of a merge, for one thread
constexpr int kMostMerges = 4;

/// Consecutive keys of a merge, and where each came from.
struct Piece {
  Values keys, places;
};

/// `count` keys from `first` on, once sorted runs of 2^`levels` are merged in pairs. It searches
/// for where the piece starts in each run, and merges on from there. Keys past `length` are
/// arbitrary.
Piece merged_piece(const std::function<Value(Value)>& load_key, Value length, Value levels,
                   Value first, int count) {
  ir::Builder& b = first.builder();
  const auto key_at = [&](Value i) { return load_key(min(i, length - 1)); };
  const Value size = b.u32(1) << levels, start = first & !(size - 1) & !size;
  const Value middle = start + min(size, length - start), end = middle + min(size, length - middle);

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
  Piece piece;
  for (int taken = 0; taken < count; ++taken) {
    const Value takes_left = (j >= end) | ((i < middle) & (left_key <= right_key));
    const Value place = select(takes_left, i, j), next_key = key_at(place + 1);
    piece.keys.push_back(select(takes_left, left_key, right_key));
    piece.places.push_back(min(place, length - 1));
    i = select(takes_left, place + 1, i);
    j = select(takes_left, j, place + 1);
    left_key = select(takes_left, next_key, left_key);
    right_key = select(takes_left, right_key, next_key);
  }
  return piece;
}

/// Only neighbours change places, which keeps equal keys in order.
void sort_in_registers(Values& keys, Values& positions) {
  for (size_t round = 0; round < keys.size(); ++round) {
    for (size_t i = round % 2; i + 1 < keys.size(); i += 2) {
      const Value falls = keys[i + 1] < keys[i];
      for (Values* values : {&keys, &positions}) {
        const Value low = (*values)[i], high = (*values)[i + 1];
        (*values)[i] = select(falls, high, low);
        (*values)[i + 1] = select(falls, low, high);
      }
    }
  }
}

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
    const int64_t block = most_threads() * kSharedPiece;
    if (length_ <= block)
      return sort_blocks(std::bit_ceil<unsigned>(std::max<int>(length_, kSharedPiece)), {});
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
  int most_threads() const {
    const Capabilities& can = lowering_.capabilities;
    const int fitting = can.shared_bytes / ((size_of(key_type_) + 4) * (kSharedPiece + 1));
    return std::bit_floor<unsigned>(std::min({kMostThreads, can.workgroup_size, fitting}));
  }

  /// A workgroup sorts one or more segments, of `segment` elements each with padding.
  void sort_blocks(int64_t segment, const std::optional<Pairs>& target) const {
    KernelBuilder b(lowering_,
                    std::min(most_threads(), std::max<int>(segment / kSharedPiece, 128)));
    const int block = b.threads() * kSharedPiece;
    const int64_t segments = ceil_div(length_, segment);
    const ir::Shared keys = b.shared(key_type_, spread_size(block));
    const ir::Shared positions = b.shared(Type::U32, spread_size(block));
    const Lines all(b, keys_.operands(target), axis_);
    const Divisor by_segments = b.divisor(segments);
    const Value levels = b.size(std::countr_zero<uint64_t>(segment)), size = b.u32(1) << levels;
    const Value length = b.size(length_), last_line = b.size(lines_ - 1);

    struct Slot {
      Value line, start, size;  // of its segment, without padding
      Value number;             // in the segment
    };
    const auto slot_at = [&](Value slot) -> Slot {
      const auto [line, number] =
          by_segments.divide(b.group_id() * (b.u32(block) >> levels) + (slot >> levels));
      const Value start = number << levels;
      return {min(line, last_line), start, select(line <= last_line, min(size, length - start), 0),
              slot & (size - 1)};
    };
    for (int i = 0; i < kSharedPiece; ++i) {
      const Value place = b.thread_id() + i * b.threads();
      const Slot slot = slot_at(place);
      const Value key =
          keys_.key_at(all.at(slot.line)[0], min(slot.start + slot.number, length - 1));
      keys.store(spread(place), select(slot.number < slot.size, key, -1));
    }
    b.barrier();

    const Value first = b.thread_id() * kSharedPiece;
    const Slot own = slot_at(first);
    Values own_keys, own_positions;
    for (int i = 0; i < kSharedPiece; ++i) {
      own_keys.push_back(keys.load(spread(first) + i));
      own_positions.push_back(own.start + own.number + i);
    }
    sort_in_registers(own_keys, own_positions);
    const std::vector<Variable> held_keys(own_keys.begin(), own_keys.end());
    const std::vector<Variable> held_positions(own_positions.begin(), own_positions.end());
    const auto publish = [&] {
      for (int i = 0; i < kSharedPiece; ++i) {
        keys.store(spread(first) + i, held_keys[i].get());
        positions.store(spread(first) + i, held_positions[i].get());
      }
      b.barrier();
    };
    publish();
    b.loop(std::countr_zero<unsigned>(kSharedPiece), levels, 1, [&](Value level) {
      b.when(own.number < own.size, [&] {
        const Value base = first - own.number;
        const Piece piece = merged_piece([&](Value i) { return keys.load(spread(base + i)); },
                                         own.size, level, own.number, kSharedPiece);
        for (int i = 0; i < kSharedPiece; ++i) {
          held_keys[i].set(piece.keys[i]);
          held_positions[i].set(positions.load(spread(base + piece.places[i])));
        }
      });
      b.barrier();
      publish();
    });

    b.loop(b.thread_id(), block, b.threads(), [&](Value place) {
      const Slot slot = slot_at(place);
      b.when(slot.number < slot.size, [&] {
        keys_.write(all.at(slot.line), !target, slot.start + slot.number, keys.load(spread(place)),
                    positions.load(spread(place)));
      });
    });
    b.launch(ceil_div(lines_ * segments * segment, block), bytes_per_pass());
  }

  void merge(int64_t run, const Pairs& source, const std::optional<Pairs>& target) const {
    KernelBuilder b(lowering_, default_threads(lowering_.capabilities));
    std::vector<Operand> used = keys_.operands(target);
    used.insert(used.end(), {source.keys, source.positions});
    const int64_t pieces = ceil_div(length_, kGlobalPiece);
    b.when(b.global_id() < b.size(lines_ * pieces), [&] {
      const auto [line, number] = b.divisor(pieces).divide(b.global_id());
      const std::vector<Line> lines = Lines(b, used, axis_).at(line);
      const Value length = b.size(length_), first = number * kGlobalPiece;
      const Piece piece =
          merged_piece([&](Value i) { return bitcast(lines[3].load_bits(i), key_type_); }, length,
                       b.size(std::countr_zero<uint64_t>(run)), first, kGlobalPiece);
      Values positions;
      for (Value place : piece.places) positions.push_back(lines[4].load_bits(place));
      for (int i = 0; i < kGlobalPiece; ++i) {
        b.when(first + i < length,
               [&] { keys_.write(lines, !target, first + i, piece.keys[i], positions[i]); });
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
