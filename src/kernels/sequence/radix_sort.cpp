// A pass orders the pairs stably by one byte of their keys, the lowest first. One launch finds the
// order within each tile and counts its bytes, a scan of the counts gives each tile its places in
// the line, and another launch moves the pairs there in runs. No workgroup waits for another.
#include <utility>

#include "core/integers.h"
#include "kernels/sequence/sequence.h"
#include "kernels/sequence/sort_keys.h"
#include "kernels/sequence/thread_scan.h"

namespace anydnn::kernels {
namespace {

constexpr int kShare = 8;  // a thread's elements of a tile, and its words of counters
constexpr int kDigits = 256;
/// An entry holds an element's digit, above its slot in the tile.
constexpr int kDigitShift = 16, kSlotMask = (1 << kDigitShift) - 1;

/// Sorts a workgroup's entries by their digits, four bits at a time.
class TileSorter {
 public:
  explicit TileSorter(KernelBuilder& b)
      : b_(b), scan_(b, ReduceOp::Sum), shared_(b.shared(Type::U32, kShare * pitch())) {}

  /// Each thread gives consecutive entries.
  void sort(const Values& entries) {
    order_by(entries, kDigitShift);
    Values halfway(kShare);
    for (int i = 0; i < kShare; ++i) halfway[i] = at(b_.thread_id() * kShare + i);
    b_.barrier();
    order_by(halfway, kDigitShift + 4);
  }

  Value at(Value rank) const { return shared_.load(spread(rank)); }

  /// How many entries have at most this digit.
  Value count_up_to(Value digit) const {
    const int tile = b_.threads() * kShare;
    Value count = b_.u32(0);
    for (int step = tile / 2; step > 0; step /= 2) {
      count = select((at(count + (step - 1)) >> kDigitShift) <= digit, count + step, count);
    }
    return select((at(count) >> kDigitShift) <= digit, count + 1, count);
  }

 private:
  int pitch() const { return static_cast<int>(round_up(spread_size(b_.threads()), 32)); }
  Value counter(Value word, Value thread) const { return word * pitch() + spread(thread); }

  /// A thread counts each of the 16 values in half a word. Scanned by value and then by thread, the
  /// counts say where its entries of each value go.
  void order_by(const Values& entries, int shift) {
    const Value id = b_.thread_id();
    for (int word = 0; word < kShare; ++word) shared_.store(counter(b_.u32(word), id), b_.u32(0));
    Values counters, halves, ranks;
    for (Value entry : entries) {
      counters.push_back(counter(entry >> shift & 7, id));
      halves.push_back(entry >> (shift - 1) & 16);
      const Value counts = shared_.load(counters.back());
      shared_.store(counters.back(), counts + (b_.u32(1) << halves.back()));
      ranks.push_back(counts);
    }
    b_.barrier();
    scan_counters();
    b_.barrier();
    for (int i = 0; i < kShare; ++i) {
      ranks[i] = (ranks[i] + shared_.load(counters[i])) >> halves[i] & 0xFFFF;
    }
    b_.barrier();
    for (int i = 0; i < kShare; ++i) shared_.store(spread(ranks[i]), entries[i]);
    b_.barrier();
  }

  void scan_counters() {
    const Value own = b_.thread_id() * kShare,
                first = counter(own / b_.threads(), own % b_.threads());
    Values sums = {b_.u32(0)};
    for (int i = 0; i < kShare; ++i) sums.push_back(sums.back() + shared_.load(first + i));
    const auto [before, total] = scan_(sums.back(), b_.threads());
    const Value start = before + (total << 16);  // the high halves follow all the low ones
    for (int i = 0; i < kShare; ++i) shared_.store(first + i, start + sums[i]);
  }

  KernelBuilder& b_;
  ThreadScan scan_;
  ir::Shared shared_;
};

class RadixSort {
 public:
  RadixSort(const Node& node, Lowering& lowering)
      : keys_(node),
        in_(node.inputs[0]),
        lowering_(lowering),
        axis_(in_.layout.rank() - 1),
        threads_(default_threads(lowering.capabilities)),
        length_(in_.layout.sizes.back()),
        lines_(count_lines(in_, axis_)),
        tiles_(ceil_div(length_, tile())),
        entries_(lowering.scratch(DType::Int32, {lines_, tiles_, tile()})),
        tile_ends_(lowering.scratch(DType::Int32, {lines_, tiles_, kDigits})),
        counts_(lowering.scratch(DType::Int32, {lines_, kDigits * tiles_})),
        line_ends_(lowering.scratch(DType::Int32, counts_.layout.sizes)) {}

  void lower() const {
    const int passes = static_cast<int>(size_of(in_.dtype));
    std::optional<Pairs> source, spare;
    for (int pass = 0; pass < passes; ++pass) {
      std::optional<Pairs> target;
      if (pass + 1 < passes) target = spare ? *spare : keys_.allocate(lowering_);
      order_tiles(source, pass);
      lower_scan({{.kind = PrimitiveKind::Scan, .type = DType::Int32}, {line_ends_}, {counts_}},
                 lowering_);
      move_pairs(source, target);
      spare = std::exchange(source, target);
    }
  }

 private:
  /// A workgroup's tile. Its `lines` end with those of `source`, if there is one.
  struct Tile {
    std::vector<Line> lines;
    Value first, size;
    Value first_count, count_stride;  // in `counts_`, of its digits
  };

  int tile() const { return threads_ * kShare; }

  Tile own_tile(KernelBuilder& b, std::vector<Operand> operands,
                const std::optional<Pairs>& source) const {
    if (source) operands.insert(operands.end(), {source->positions, source->keys});
    const auto [line, number] = b.divisor(tiles_).divide(b.group_id());
    const Value first = number * tile(), tiles = b.size(tiles_);
    return {Lines(b, operands, axis_).at(line), first, min(b.size(length_) - first, tile()),
            line * kDigits * tiles + number, tiles};
  }

  /// The key and the position in a slot of the tile, or in its last if it has no such slot.
  Values pair_at(const Tile& tile, bool from_input, Value slot) const {
    const Value place = tile.first + min(slot, tile.size - 1);
    if (from_input) return {keys_.key_at(tile.lines[0], place), place};
    return {bitcast(tile.lines.back().load_bits(place), keys_.type()),
            tile.lines[tile.lines.size() - 2].load_bits(place)};
  }

  void order_tiles(const std::optional<Pairs>& source, int pass) const {
    KernelBuilder b(lowering_, threads_, true);
    const Tile own = own_tile(b, {in_}, source);
    const Value shift = b.size(int64_t{8} * pass);
    Values entries;
    for (int i = 0; i < kShare; ++i) {
      const Value slot = b.thread_id() * kShare + i;
      const Value digit = convert(pair_at(own, !source, slot)[0] >> shift, Type::U32) % kDigits;
      entries.push_back(select(slot < own.size, digit, kDigits - 1) << kDigitShift | slot);
    }
    TileSorter sorter(b);
    sorter.sort(entries);
    for (int i = 0; i < kShare; ++i) {
      const Value rank = b.thread_id() + i * threads_;
      b.store(b.pointer(entries_), b.group_id() * tile() + rank, 4, 4, sorter.at(rank));
    }
    b.loop(b.thread_id(), kDigits, threads_, [&](Value digit) {
      const Value start = select(digit == 0, 0, sorter.count_up_to(digit - 1));
      const Value end = min(sorter.count_up_to(digit), own.size);
      b.store(b.pointer(tile_ends_), b.group_id() * kDigits + digit, 4, 4, end);
      b.store(b.pointer(counts_), own.first_count + digit * own.count_stride, 4, 4, end - start);
    });
    b.launch(lines_ * tiles_, 1.0 * in_.layout.numel() * (size_of(keys_.type()) + 4));
  }

  void move_pairs(const std::optional<Pairs>& source, const std::optional<Pairs>& target) const {
    KernelBuilder b(lowering_, threads_);
    const Tile own = own_tile(b, keys_.operands(target), source);
    Values entries, keys, positions;
    for (int i = 0; i < kShare; ++i) {
      const Value slot = b.thread_id() + i * threads_;
      const Values pair = pair_at(own, !source, slot);
      entries.push_back(b.load(b.pointer(entries_), b.group_id() * tile() + slot, 4, 4));
      keys.push_back(pair[0]);
      positions.push_back(pair[1]);
    }
    // From a rank in the tile to that in the line, for each digit.
    const ir::Shared offsets = b.shared(Type::U32, kDigits), words = b.shared(Type::U32, tile());
    b.loop(b.thread_id(), kDigits, threads_, [&](Value digit) {
      offsets.store(
          digit, b.load(b.pointer(line_ends_), own.first_count + digit * own.count_stride, 4, 4) -
                     b.load(b.pointer(tile_ends_), b.group_id() * kDigits + digit, 4, 4));
    });
    const auto in_order = [&](const Values& values, int shift) {
      for (int i = 0; i < kShare; ++i) {
        words.store(b.thread_id() + i * threads_, convert(values[i] >> shift, Type::U32));
      }
      b.barrier();
      Values ordered;
      for (Value entry : entries)
        ordered.push_back(convert(words.load(entry & kSlotMask), values[0].type()));
      b.barrier();
      return ordered;
    };
    const Values low = in_order(keys, 0),
                 high = keys_.type() == Type::U64 ? in_order(keys, 32) : Values{};
    if (source) positions = in_order(positions, 0);
    for (int i = 0; i < kShare; ++i) {
      const Value rank = b.thread_id() + i * threads_;
      b.when(rank < own.size, [&] {
        keys_.write(own.lines, !target, rank + offsets.load(entries[i] >> kDigitShift),
                    high.empty() ? low[i] : low[i] | high[i] << 32,
                    source ? positions[i] : own.first + (entries[i] & kSlotMask));
      });
    }
    b.launch(lines_ * tiles_, 1.0 * in_.layout.numel() * (2 * size_of(keys_.type()) + 12));
  }

  const SortKeys keys_;
  const Operand& in_;
  Lowering& lowering_;
  int axis_, threads_;
  int64_t length_, lines_, tiles_;
  Operand entries_;             // each tile's, in order
  Operand tile_ends_;           // how many of a tile's elements have at most each digit
  Operand counts_, line_ends_;  // of each digit in each tile, and their running sum
};

}  // namespace

void lower_radix_sort(const Node& node, Lowering& lowering) { RadixSort(node, lowering).lower(); }

}  // namespace anydnn::kernels
