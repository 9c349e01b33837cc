// Connectionist temporal classification. A target of S labels has 2 S + 1 states, blanks and labels
// in turn, and an alignment is a path through them with one state for each time step.
#include "anydnn/sampling.h"
#include "ops/selection/lines.h"
#include "ops/special/formulas.h"

namespace anydnn {
namespace ops {
namespace {

using X = const Array&;

const uint16_t kTargetLabel = label_for("ctc_loss");
const uint16_t kLengthLabel = label_for("ctc_loss (a length)");

/// The arguments are (log_probabilities, targets, input_lengths, target_lengths, blank). Values for
/// one time step are [B, states].
class Lattice {
 public:
  explicit Lattice(const Arguments& call) : x_(call.array(0)) {
    const Array& targets = call.array(1);
    const int64_t blank = call.integer(4);
    check_floating(x_);
    for (int i = 1; i <= 3; ++i) check_index_type(call.array(i));
    require(x_.rank() == 3 && targets.rank() == 2 && targets.size(0) == x_.size(1),
            "expected [T, B, classes] and targets [B, S], got {} and {}", x_.shape(),
            targets.shape());
    require(call.array(2).shape() == Dims{x_.size(1)} && call.array(3).shape() == Dims{x_.size(1)},
            "expected {} lengths of each kind, got the shapes {} and {}", x_.size(1),
            call.array(2).shape(), call.array(3).shape());
    require(blank >= 0 && blank < x_.size(2), "the blank {} is not one of {} classes", blank,
            x_.size(2));
    const int64_t longest = targets.size(1);
    steps_ = checked_index(call.array(2), x_.size(0) + 1, kLengthLabel).unsqueeze(1);
    const Array lengths = checked_index(call.array(3), longest + 1, kLengthLabel).unsqueeze(1);

    labels_ = allocate_beside(x_, {x_.size(1), 2 * longest + 1}, DType::Int64);
    assign(labels_, blank);
    assign(labels_.narrow(1, 1, longest, 2),
           where(coordinates(targets, 1) < lengths, targets, blank));
    emissions_ = gathered(x_, 2, labels_.unsqueeze(0), kTargetLabel);
    const Array state = coordinates(labels_, 1);
    first_ = only(equal(state, 0), zeros());
    last_ = only(equal(state, lengths * 2) | equal(state, lengths * 2 - 1), zeros());
    skips_ = unequal(labels_, shifted(labels_, 2, blank));
  }

  /// The logarithm of the mass of the paths into each state, for each time step, and the losses.
  std::pair<Array, Array> forward() const {
    const Array all = allocate_beside(x_, emissions_.shape(), compute_type(x_.dtype));
    Array now = first_;
    for (int64_t t = 0; t < x_.size(0); ++t) {
      const Array arriving = merged(now, shifted(now, 1), only(skips_, shifted(now, 2)));
      assign(all.select(0, t), where(steps_ > t, arriving + emissions_.select(0, t), now));
      now = all.select(0, t);
    }
    const Array ends = now + last_, shift = finite_max(ends, axis(1));
    return {all, (-log(sum(exp(ends - shift), axis(1))) - shift).select(1, 0)};
  }

  /// Minus the share of the paths that emit each class at each time step, times g.
  Array gradient(X into, X losses, X g) const {
    const Array shares = allocate_like(into, into.dtype), loss = losses.unsqueeze(1);
    Array onward = last_;
    for (int64_t t = x_.size(0) - 1; t >= 0; --t) {
      const Array share = exp(into.select(0, t) + onward + loss) * -g.unsqueeze(1);
      assign(shares.select(0, t), where((steps_ > t) & unequal(loss, kInfinity), share, 0));
      const Array from = onward + emissions_.select(0, t);
      onward = where(steps_ > t, merged(from, shifted(from, -1), shifted(only(skips_, from), -2)),
                     onward);
    }
    Array total = spread(0, x_, shares.dtype);
    scatter_add_into(total, 2, labels_.unsqueeze(0), shares, kTargetLabel);
    return total;
  }

 private:
  static Array only(X allowed, X x) { return where(allowed, x, -kInfinity); }
  static Array merged(X a, X b, X c) { return log_add_exp(log_add_exp(a, b), c); }

  /// Each state takes the value of the one `distance` before it.
  static Array shifted(X x, int distance, Scalar fill = -kInfinity) {
    const Array source = coordinates(x, 1) - distance;
    const Array inside = (source >= 0) & (source < x.size(1));
    return where(inside, gathered(x, 1, where(inside, source, 0)), fill);
  }

  Array zeros() const { return spread(0, labels_, compute_type(x_.dtype)); }

  Array x_, steps_, labels_, emissions_, first_, last_;
  Array skips_;  // whether a path may enter a state from two before it
};

const Operation kCtcLoss({
    .name = "ctc_loss",
    .signature = "tensor log_probabilities, tensor targets, tensor input_lengths, "
                 "tensor target_lengths, int blank -> losses, log_alpha, wide_losses",
    .forward =
        [](Forward& call) {
          const auto [into, losses] = Lattice(call).forward();
          call.more_outputs = {into, losses};
          return spread(losses, losses, call.array(0).dtype);
        },
    .saves = always(in(0) | in(1) | in(2) | in(3) | out(1) | out(2)),
    .backward =
        [](Backward& call) {
          call.give(0, Lattice(call).gradient(call.output(1), call.output(2), call.gradient()));
        },
});

}  // namespace
}  // namespace ops

Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, int64_t blank) {
  return ops::kCtcLoss(log_probabilities, targets, input_lengths, target_lengths, blank);
}

}  // namespace anydnn
