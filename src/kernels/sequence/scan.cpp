// A team of threads walks a chunk of a line, a tile at a time. Where lines have several chunks, a
// first launch finds each chunk's total, and a scan of those gives what each chunk starts from.
#include <algorithm>
#include <bit>

#include "core/integers.h"
#include "kernels/scalar/elements.h"
#include "kernels/sequence/lines.h"
#include "kernels/sequence/sequence.h"

namespace anydnn::kernels {
namespace {

constexpr int kRun = 8;  // consecutive elements of a tile that one thread takes
constexpr int64_t kFewestTiles = 4, kMostTiles = 512;  // in a chunk

class Scan {
 public:
  Scan(const Primitive& primitive, const Operand& in, Lowering& lowering)
      : primitive_(primitive),
        in_(in),
        lowering_(lowering),
        axis_(in.layout.rank() - 1),
        length_(in.layout.sizes.back()),
        lines_(count_lines(in, axis_)),
        team_(choose_team()) {
    const int64_t wanted = ceil_div(saturating_threads(lowering.capabilities), lines_ * team_);
    const int64_t tiles = ceil_div(length_, tile());
    chunk_ =
        tile() * std::min(tiles, std::clamp(ceil_div(tiles, wanted), kFewestTiles, kMostTiles));
    chunks_ = ceil_div(length_, chunk_);
  }

  void lower(const Operand& out) const {
    if (chunks_ == 1) return launch(Pass::Whole, {in_, out});
    Dims sizes = in_.layout.sizes;
    sizes.back() = chunks_;
    const Operand totals = lowering_.scratch(primitive_.type, sizes);
    const Operand running = lowering_.scratch(primitive_.type, sizes);
    launch(Pass::Totals, {in_, totals});
    Scan(primitive_, totals, lowering_).lower(running);
    launch(Pass::Continue, {in_, out, running});
  }

 private:
  enum class Pass { Whole, Totals, Continue };

  int tile() const { return team_ * kRun; }

  /// Threads go across lines where that reads adjacent memory. Small teams waste less work.
  int choose_team() const {
    constexpr int kSmallTeam = 32;
    if (in_.layout.strides[axis_] > 1 && lines_ >= kSmallTeam) return 1;
    const bool many = lines_ * kSmallTeam >= saturating_threads(lowering_.capabilities);
    const int largest = std::min(default_threads(lowering_.capabilities), many ? kSmallTeam : 256);
    return static_cast<int>(
        std::bit_ceil<uint64_t>(std::min<int64_t>(largest, ceil_div(length_, kRun))));
  }

  Value combine(Value a, Value b) const {
    return primitive_.reduce == ReduceOp::Sum ? a + b : a * b;
  }

  Value identity(KernelBuilder& b) const {
    return b.constant(value_type(primitive_.type), primitive_.reduce == ReduceOp::Sum ? 0 : 1);
  }

  struct TeamScan {
    Value before, total;
  };

  /// Hillis and Steele's scan, to and fro between two halves of a shared array.
  TeamScan scan_team(KernelBuilder& b, Value value) const {
    if (team_ == 1) return {identity(b), value};
    const ir::Shared shared = b.shared(value.type(), 2 * b.threads());
    const Value member = b.thread_id() % team_;
    Value own;
    auto back = [&](int distance) {
      return select(member >= distance, shared.load(own - min(member, distance)), identity(b));
    };
    for (int distance = 1, half = 0; distance <= team_; distance *= 2, half ^= 1) {
      own = b.thread_id() + half * b.threads();
      shared.store(own, value);
      b.barrier();
      if (distance < team_) value = combine(back(distance), value);
    }
    const TeamScan result{back(1), shared.load(own - member + (team_ - 1))};
    b.barrier();
    return result;
  }

  void launch(Pass pass, const std::vector<Operand>& operands) const {
    KernelBuilder b(lowering_, default_threads(lowering_.capabilities));
    const int teams = b.threads() / team_;
    const Value unit = b.group_id() * teams + b.thread_id() / team_;
    const Divisor::Result place = b.divisor(lines_).divide(unit);
    const Value chunk = place.quotient, active = unit < b.size(lines_ * chunks_);
    const std::vector<Line> lines = Lines(b, operands, axis_).at(place.remainder);
    const Value chunk_size = b.size(chunk_), end = select(active, b.size(length_), 0);
    const int in_width = vector_width(in_, axis_, kRun);
    const int out_width = vector_width(operands[1], axis_, kRun);

    const Variable carry(identity(b));
    if (pass == Pass::Continue) {
      b.when(active & (chunk > 0), [&] { carry.set(lines[2].load(chunk - 1)); });
    }
    b.loop(0, chunk_size, tile(), [&](Value offset) {
      const Value first = chunk * chunk_size + offset + b.thread_id() % team_ * kRun;
      Values run;
      for (int i = 0; i < kRun; i += in_width) {
        const Value inside = first + i < end;
        for (Value loaded : lines[0].load(select(inside, first + i, 0), in_width)) {
          const Value element = select(inside, cast(b, loaded, primitive_.type), identity(b));
          run.push_back(run.empty() ? element : combine(run.back(), element));
        }
      }
      const TeamScan scanned = scan_team(b, run.back());
      const Value before = combine(carry.get(), scanned.before);
      carry.set(combine(carry.get(), scanned.total));
      if (pass == Pass::Totals) return;
      for (Value& value : run) value = cast(b, combine(before, value), operands[1].dtype);
      for (int i = 0; i < kRun; i += out_width) {
        b.when(first + i < end, [&] {
          lines[1].store(first + i, Values(run.begin() + i, run.begin() + i + out_width));
        });
      }
    });
    if (pass == Pass::Totals) {
      b.when(active & (b.thread_id() % team_ == 0), [&] { lines[1].store(chunk, {carry.get()}); });
    }
    b.launch(ceil_div(lines_ * chunks_, teams), in_.bytes() + operands[1].bytes());
  }

  const Primitive& primitive_;
  const Operand& in_;
  Lowering& lowering_;
  int axis_;
  int64_t length_, lines_;
  int team_;
  int64_t chunk_ = 0, chunks_ = 0;
};

}  // namespace

void lower_scan(const Node& node, Lowering& lowering) {
  Scan(node.primitive, node.inputs[0], lowering).lower(node.outputs[0]);
}

}  // namespace anydnn::kernels
