// Pooling and its gradients. Each thread gathers a few channels of a block of results.
#include <algorithm>
#include <bit>

#include "core/integers.h"
#include "kernels/scalar/elements.h"
#include "kernels/scalar/floats.h"
#include "kernels/window/stencil.h"
#include "kernels/window/window.h"

namespace anydnn::kernels {
namespace {

using maths::is_nan;

class Pool {
 public:
  Pool(const Node& node, Lowering& lowering)
      : primitive_(node.primitive),
        forward_(primitive_.kind == PrimitiveKind::MaxPool ||
                 primitive_.kind == PrimitiveKind::AvgPool),
        source_(node.inputs[0]),
        target_(node.outputs[0]),
        positions_(forward_ ? node.outputs.back() : node.inputs.back()),
        type_(value_type(source_.dtype)),
        width_(channel_width({&source_, &target_, &positions_})),
        b_(lowering, default_threads(lowering.capabilities)),
        stencil_(b_,
                 Geometry(primitive_.window, primitive_.adaptive, forward_ ? source_ : target_,
                          forward_ ? target_ : source_),
                 forward_ ? Direction::Forward : Direction::Backward, forward_ ? 1 : 4) {}

  void lower() {
    const int64_t channels = source_.layout.sizes.back(), vectors = channels / width_;
    const int64_t items = stencil_.blocks() * vectors;
    team_ = choose_team(items);
    const Value own = team_ == 1 ? b_.thread_id() : b_.thread_id() % teams();
    const Value item = b_.group_id() * teams() + own, last = b_.size(items - 1);
    member_ = team_ == 1 ? b_.u32(0) : b_.thread_id() / teams();
    writes_ = (item <= last) & (member_ == 0);
    const auto [block, vector] = b_.divisor(vectors).divide(min(item, last));
    block_ = stencil_.block(block);
    results_ = stencil_.results(block_);
    channel_ = vector * width_;
    channels_ = b_.size(channels);

    if (primitive_.kind == PrimitiveKind::MaxPool) {
      maximum();
    } else {
      sum();
    }
    const int64_t more =
        &positions_ == &source_ || &positions_ == &target_ ? 0 : positions_.bytes();
    b_.launch(ceil_div(items, teams()), source_.bytes() + target_.bytes() + more,
              1.0 * target_.layout.numel() * stencil_.taps());
  }

 private:
  /// Threads share a large window when there are too few windows to fill the device.
  int choose_team(int64_t items) const {
    constexpr int64_t kFewestTaps = 16, kMostTaps = 4096;  // for each thread
    if (stencil_.unrolled()) return 1;
    const int64_t useful =
        std::min(saturating_threads(b_.capabilities()) / items, stencil_.taps() / kFewestTaps);
    const int64_t wanted = std::max(useful, ceil_div(stencil_.taps(), kMostTaps));
    return std::bit_floor<unsigned>(std::min<int64_t>(wanted, b_.threads()));
  }

  int teams() const { return b_.threads() / team_; }
  Value index_of(const Stencil::Pixel& pixel) const { return pixel.index * channels_ + channel_; }

  Values load(const Operand& operand, const Stencil::Pixel& pixel) {
    return load_elements(b_, b_.pointer(operand), index_of(pixel), operand.dtype, width_);
  }

  void store(const Operand& operand, const Stencil::Pixel& pixel, const Values& values) {
    b_.when(writes_ & pixel.valid, [&] {
      store_elements(b_, b_.pointer(operand), index_of(pixel), operand.dtype, values);
    });
  }

  /// Leaves the whole team's result with its first member. `merge` folds its second argument
  /// into its first.
  void merge_team(Values& own, const std::function<void(Values&, const Values&)>& merge) {
    if (team_ == 1) return;
    std::vector<ir::Shared> arrays;
    for (Value value : own) arrays.push_back(b_.shared(value.type(), b_.threads()));
    for (int distance = b_.threads() / 2; distance >= teams(); distance /= 2) {
      for (size_t i = 0; i < own.size(); ++i) arrays[i].store(b_.thread_id(), own[i]);
      b_.barrier();
      Values other;
      for (const ir::Shared& array : arrays) other.push_back(array.load(b_.thread_id() ^ distance));
      b_.barrier();
      merge(own, other);
    }
  }

  void maximum() {
    const auto best = variables(width_, b_.constant(type_, -maths::kInfinity));
    const auto where = variables(width_, b_.u32(-1));
    const auto visit = [&](const Stencil::Tap& tap) {
      const Values values = load(source_, tap.source);
      for (int i = 0; i < width_; ++i) {
        // Taps come last to first, so an equal one is an earlier one.
        const Value wins = tap.source.valid & ((values[i] >= best[i].get()) | is_nan(values[i]));
        best[i].set(select(wins, values[i], best[i].get()));
        where[i].set(select(wins, tap.source.position, where[i].get()));
      }
    };
    stencil_.for_each_tap(block_, visit, member_, team_);

    Values found = values_of(best);
    for (Value position : values_of(where)) found.push_back(position);
    merge_team(found, [&](Values& own, const Values& other) {
      for (int i = 0, at = width_; i < width_; ++i, ++at) {
        const Value not_less = (other[i] >= own[i]) | is_nan(other[i]);
        const Value not_more = (own[i] >= other[i]) | is_nan(own[i]);
        const Value wins = not_less & ((!not_more) | (other[at] < own[at]));
        own[i] = select(wins, other[i], own[i]);
        own[at] = select(wins, other[at], own[at]);
      }
    });
    store(target_, results_[0], Values(found.begin(), found.begin() + width_));
    store(positions_, results_[0], Values(found.begin() + width_, found.end()));
  }

  Value volume(const Stencil::Pixel& pixel) const {
    return convert(stencil_.window_volume(pixel, primitive_.count_padding), type_);
  }

  /// The average, and both gradients.
  void sum() {
    const auto totals = variables(results_.size() * width_, b_.constant(type_, 0));
    const auto visit = [&](const Stencil::Tap& tap) {
      Values values = load_or_zero(b_, source_, index_of(tap.source), width_, tap.source.valid);
      if (primitive_.kind == PrimitiveKind::AvgPoolGrad) {
        const Value share = maths::divide(b_.constant(type_, 1), volume(tap.source));
        for (Value& value : values) value = value * share;
      }
      const bool selects = primitive_.kind == PrimitiveKind::MaxPoolGrad;
      const Values chosen = selects ? load(positions_, tap.source) : Values{};
      for (const auto& use : tap.uses) {
        const Value position = bitcast(results_[use.result].position, Type::I32);
        for (int i = 0; i < width_; ++i) {
          const Variable& total = totals[use.result * width_ + i];
          total.set(total.get() +
                    (selects ? select(chosen[i] == position, values[i], 0) : values[i]));
        }
      }
    };
    stencil_.for_each_tap(block_, visit, member_, team_);

    for (size_t result = 0; result < results_.size(); ++result) {
      Values values = values_of(std::span(totals).subspan(result * width_, width_));
      merge_team(values, [&](Values& own, const Values& other) {
        for (int i = 0; i < width_; ++i) own[i] = own[i] + other[i];
      });
      if (forward_) {
        for (Value& value : values) value = maths::divide(value, volume(results_[result]));
      }
      store(target_, results_[result], values);
    }
  }

  const Primitive& primitive_;
  const bool forward_;
  const Operand &source_, &target_;
  const Operand& positions_;  // for averages, one of the two above
  const Type type_;
  const int width_;
  KernelBuilder b_;
  const Stencil stencil_;

  int team_ = 1;
  Value member_, writes_, channel_, channels_;
  Stencil::Block block_;
  std::vector<Stencil::Pixel> results_;
};

}  // namespace

void lower_pool(const Node& node, Lowering& lowering) { Pool(node, lowering).lower(); }

}  // namespace anydnn::kernels
