// A team of threads walks a chunk of a line, a tile at a time. Where lines have several chunks, a
// first launch finds each chunk's total, and those of the earlier chunks give what it starts from.
#include <algorithm>
#include <bit>

#include "core/integers.h"
#include "kernels/program/reducer.h"
#include "kernels/scalar/elements.h"
#include "kernels/sequence/lines.h"
#include "kernels/sequence/sequence.h"
#include "kernels/sequence/thread_scan.h"

namespace anydnn::kernels {
namespace {

constexpr int kShare = 8;  // the most elements of a tile that one thread takes
constexpr int64_t kFewTiles = 4, kMostTiles = 512;  // in a chunk

class Scan {
 public:
  Scan(const Primitive& primitive, const Operand& in, const Operand& out, Lowering& lowering)
      : primitive_(primitive),
        in_(in),
        out_(out),
        lowering_(lowering),
        axis_(in.layout.rank() - 1),
        length_(in.layout.sizes.back()),
        lines_(count_lines(in, axis_)),
        width_(vector_width(
            in, axis_, vector_width(out, axis_, std::min<int>(kShare, 16 / size_of(out.dtype))))),
        team_(choose_team()),
        vectors_(std::min<int64_t>(kShare / width_, ceil_div(length_, int64_t{team_} * width_))) {
    const int64_t wanted = ceil_div(2 * saturating_threads(lowering.capabilities), lines_ * team_);
    const int64_t tiles = ceil_div(length_, tile()), fewest = team_ == 1 ? kFewTiles : 1;
    const bool splits = tiles > kFewTiles && (wanted > 2 || tiles > kMostTiles);
    chunk_ = tile() * (splits ? std::clamp(ceil_div(tiles, wanted), fewest, kMostTiles) : tiles);
    chunks_ = ceil_div(length_, chunk_);
  }

  void lower() const {
    if (chunks_ == 1) return launch(Pass::Whole, {in_, out_});
    Dims sizes = in_.layout.sizes;
    sizes.back() = chunks_;
    const Operand totals = lowering_.scratch(primitive_.type, sizes);
    launch(Pass::Totals, {in_, totals});
    if (chunks_ <= int64_t{kShare} * team_) return launch(Pass::AfterTotals, {in_, out_, totals});
    const Operand running = lowering_.scratch(primitive_.type, sizes);
    Scan(primitive_, totals, running, lowering_).lower();
    launch(Pass::AfterRunningTotals, {in_, out_, running});
  }

 private:
  enum class Pass { Whole, Totals, AfterTotals, AfterRunningTotals };

  int tile() const { return team_ * vectors_ * width_; }

  /// Threads go across lines where that reads adjacent memory. Small teams waste less work, but
  /// should span a sector of memory.
  int choose_team() const {
    constexpr int kSmallTeam = 32;
    if (in_.layout.strides[axis_] > 1 && lines_ >= kSmallTeam) return 1;
    const bool many = lines_ * kSmallTeam >= saturating_threads(lowering_.capabilities);
    const int largest = std::min(default_threads(lowering_.capabilities), many ? kSmallTeam : 256);
    const int64_t wanted =
        std::max(ceil_div(length_, kShare), std::min<int64_t>(length_, kShare) / width_);
    return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(largest, wanted)));
  }

  Value combine(Value a, Value b) const { return kernels::combine(primitive_.reduce, a, b); }

  Value identity(KernelBuilder& b) const {
    return identity_of(b, primitive_.reduce, value_type(primitive_.type));
  }

  /// The running combination within the vector at `first`.
  Values read_vector(KernelBuilder& b, const Line& line, Value first, Value end) const {
    Values run;
    for (Value loaded : line.load(select(first < end, first, 0), width_)) {
      const Value element = select(first < end, cast(b, loaded, primitive_.type), identity(b));
      run.push_back(run.empty() ? element : combine(run.back(), element));
    }
    return run;
  }

  void launch(Pass pass, const std::vector<Operand>& operands) const {
    KernelBuilder b(lowering_, default_threads(lowering_.capabilities), team_ > 1);
    ThreadScan scan(b, primitive_.reduce);
    const int teams = b.threads() / team_;
    const Value unit = b.group_id() * teams + b.thread_id() / team_, member = b.thread_id() % team_;
    const Divisor::Result place = b.divisor(lines_).divide(unit);
    const Value chunk = place.quotient, active = unit < b.size(lines_ * chunks_);
    const std::vector<Line> lines = Lines(b, operands, axis_).at(place.remainder);
    const Value chunk_size = b.size(chunk_), end = select(active, b.size(length_), 0);

    const Variable carry(identity(b));
    if (pass == Pass::AfterRunningTotals) {
      b.when(active & (chunk > 0), [&] { carry.set(lines[2].load(chunk - 1)); });
    } else if (pass == Pass::AfterTotals) {
      b.loop(member, select(active, chunk, 0), team_,
             [&](Value earlier) { carry.set(combine(carry.get(), lines[2].load(earlier))); });
      carry.set(scan(carry.get(), team_).total);
    }
    // The threads of a band, which shuffles can scan, take their part of the tile in turns.
    const int band = std::clamp(b.subgroup_size(), 1, team_), turn = band * width_;
    const Value start =
        chunk * chunk_size + member / band * (vectors_ * turn) + member % band * width_;
    b.loop(0, chunk_size, tile(), [&](Value offset) {
      const Value first = start + offset;
      std::vector<Values> runs(vectors_);
      for (int i = 0; i < vectors_; ++i) runs[i] = read_vector(b, lines[0], first + i * turn, end);
      if (pass == Pass::Totals) {
        for (const Values& run : runs) carry.set(combine(carry.get(), run.back()));
        return;
      }
      Value of_band = identity(b);
      for (Values& run : runs) {
        const ThreadScan::Result in_band = scan(run.back(), band);
        for (Value& value : run) value = combine(combine(of_band, in_band.before), value);
        of_band = combine(of_band, in_band.total);
      }
      const ThreadScan::Result bands = scan(of_band, team_ / band, band);
      const Value before = combine(carry.get(), bands.before);
      carry.set(combine(carry.get(), bands.total));
      for (int i = 0; i < vectors_; ++i) {
        for (Value& value : runs[i]) value = cast(b, combine(before, value), out_.dtype);
        b.when(first + i * turn < end, [&] { lines[1].store(first + i * turn, runs[i]); });
      }
    });
    if (pass == Pass::Totals) {
      const Value total = scan(carry.get(), team_).total;
      b.when(active & (member == 0), [&] { lines[1].store(chunk, {total}); });
    }
    b.launch(ceil_div(lines_ * chunks_, teams), in_.bytes() + operands[1].bytes());
  }

  const Primitive& primitive_;
  const Operand &in_, &out_;
  Lowering& lowering_;
  int axis_;
  int64_t length_, lines_;
  int width_, team_, vectors_;  // a thread takes `vectors_` vectors of each tile
  int64_t chunk_ = 0, chunks_ = 0;
};

}  // namespace

void lower_scan(const Node& node, Lowering& lowering) {
  Scan(node.primitive, node.inputs[0], node.outputs[0], lowering).lower();
}

}  // namespace anydnn::kernels
