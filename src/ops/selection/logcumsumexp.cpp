// The running log-sum-exp, held as a running maximum and a sum relative to it. Lines lie along
// dimension 1 of three.
#include "core/integers.h"
#include "ops/selection/lines.h"

namespace anydnn {
namespace ops {
namespace {

using X = const Array&;

constexpr int64_t kRun = 8;
/// A run costs the square of its length, so up to here one is cheaper than two.
constexpr int64_t kLongestSingleRun = 11;

/// exp(a - b), where equal infinities count as equal numbers.
Array ratio(X a, X b) { return where(equal(a, b), 1, exp(a - b)); }

/// The last run is filled up with the last element.
Array in_whole_runs(X x) {
  const int64_t size = x.size(1), run = size <= kLongestSingleRun ? size : kRun;
  const int64_t whole = round_up(size, run);
  return in_runs(whole == size ? x : take(x, 1, min(counting(x, whole), size - 1)), 1, run);
}

/// The sum over j <= i of terms[j] exp(top[j] - top[i]), for a `top` that never falls. Each short
/// run is summed directly, and then takes in what those before it add up to.
Array faded_sums(X terms, X top) {
  const Array level = in_whole_runs(top);
  const int64_t runs = level.size(1), run = level.size(2);
  const Array place = counting(top, run);
  const Array faded =
      in_whole_runs(terms).unsqueeze(2) * ratio(level.unsqueeze(2), level.unsqueeze(3));
  const Array sums =
      sum(where(place.along(3, 5) <= place.along(2, 5), faded, 0), axis(3)).select(3, 0);
  if (runs > 1) {
    const auto ends = [&](X x) { return x.narrow(1, 0, runs - 1).select(2, run - 1); };
    const Array before = faded_sums(ends(sums), ends(level)), later = sums.narrow(1, 1, runs - 1);
    assign(later, later + before.unsqueeze(2) *
                              ratio(ends(level).unsqueeze(2), level.narrow(1, 1, runs - 1)));
  }
  return sums.reshape(with_size(top.shape(), 1, runs * run)).narrow(1, 0, top.size(1));
}

struct Running {
  explicit Running(const Arguments& call) {
    const Array given = at_least_1d(call.array(0));
    const int dim = call.dim(1);
    x = given.reshape({reduced_count(given.shape(), axes_between(0, dim)), given.size(dim),
                       reduced_count(given.shape(), axes_between(dim + 1, given.rank()))});
    top = scan(ReduceOp::Max, x, 1, compute_type(x.dtype));
    sums = faded_sums(ratio(x, top), top);
  }

  Array x, top, sums;
};

Array forward(Forward& call) {
  const Array& x = call.array(0);
  check_floating(x);
  call.dim(1);
  if (x.empty()) return clone(x);
  const Running running(call);
  return cast(running.top + log(running.sums), x.dtype).reshape(x.shape());
}

/// The gradient of x[i] is the sum over j >= i of g[j] exp(x[i] - top[j]) / sums[j].
void backward(Backward& call) {
  if (call.array(0).empty()) return call.give(0, call.gradient());
  const auto [x, top, sums] = Running(call);
  const Array shares = call.gradient().reshape(x.shape()) / sums;
  const Array totals = reversed(faded_sums(reversed(shares, 1), reversed(-top, 1)), 1);
  call.give(0, (totals * ratio(x, top)).reshape(call.array(0).shape()));
}

const Operation kLogCumSumExp({"logcumsumexp", "tensor x, int dim -> y", forward, always(in(0)),
                               backward});

}  // namespace
}  // namespace ops

Tensor logcumsumexp(const Tensor& x, int dim) { return ops::kLogCumSumExp(x, dim); }

}  // namespace anydnn
