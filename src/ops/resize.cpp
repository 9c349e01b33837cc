// Resizing, one dimension at a time: each result is a weighted sum of a few gathered slices.
#include "ops/spatial.h"

namespace anydnn {
namespace ops {
namespace {

/// A vector of source indices, and their weights unless those are all 1.
struct Tap {
  Array index;
  Array weight;
};

/// Keys' cubic kernel with PyTorch's a = -0.75, at distances in [0, 1] and in [1, 2].
constexpr double kCubicA = -0.75;
Array cubic_near(const Array& t) { return (t * (kCubicA + 2) - (kCubicA + 3)) * t * t + 1; }
Array cubic_far(const Array& t) { return (((t - 5) * t + 8) * t - 4) * kCubicA; }

std::vector<Tap> taps(const Arguments& call, int64_t from, int64_t to) {
  const Array& x = call.array(0);
  const ResizeMode mode = call.choice(2, ResizeMode::Cubic);
  const Array place = counting(x, to);
  if (mode == ResizeMode::Nearest) return {{place * from / to}};

  // Source coordinates are exact fractions, kept positive by adding 1.
  const int64_t denominator = call.flag(3) ? std::max<int64_t>(to - 1, 1) : 2 * to;
  const Array numerator =
      (call.flag(3) ? place * (from - 1) : place * (2 * from) + (from - to)) + denominator;
  const Array before = numerator / denominator - 1;
  const Array t = cast(fmod(numerator, denominator), compute_type(x.dtype)) / denominator;
  const auto at = [&](int step) { return min(max(before + step, 0), from - 1); };
  if (mode == ResizeMode::Linear) return {{at(0), 1 - t}, {at(1), t}};
  return {{at(-1), cubic_far(t + 1)},
          {at(0), cubic_near(t)},
          {at(1), cubic_near(1 - t)},
          {at(2), cubic_far(2 - t)}};
}

Array weighted(const Array& x, const Tap& tap, int dim) {
  return tap.weight.defined() ? x * tap.weight.along(dim, x.rank()) : x;
}

Array resize(Forward& call) {
  Array x = call.array(0);
  const bool nearest = call.choice(2, ResizeMode::Cubic) == ResizeMode::Nearest;
  const Window::Triple size = per_dimension(call.list(1), spatial_rank(x), 1, "size");
  require(!(nearest && call.flag(3)), "align_corners needs linear or cubic interpolation");
  for (int dim = x.rank() - 1; dim >= 2; --dim) {
    const int64_t to = size[window_index(x, dim)];
    if (to == x.size(dim)) continue;
    Array total;
    for (const Tap& tap : taps(call, x.size(dim), to)) {
      const Array term = weighted(take(x, dim, tap.index), tap, dim);
      total = total.defined() ? total + term : term;
    }
    x = total;
  }
  return cast(x, call.array(0).dtype);
}

void resize_backward(Backward& call) {
  Array g = call.gradient();
  for (int dim = 2; dim < g.rank(); ++dim) {
    const int64_t from = call.array(0).size(dim);
    if (from == g.size(dim)) continue;
    const Array total = allocate_like(g, with_size(g.shape(), dim, from), compute_type(g.dtype));
    assign(total, 0);
    for (const Tap& tap : taps(call, from, g.size(dim))) {
      scatter_add_into(total, dim, tap.index.along(dim, g.rank()), weighted(g, tap, dim));
    }
    g = total;
  }
  call.give(0, g);
}

const Operation kResize({
    .name = "resize",
    .signature = "tensor x, ints size, int mode, bool align_corners -> y",
    .forward = resize,
    .backward = resize_backward,
});

}  // namespace
}  // namespace ops

Tensor resize(const Tensor& x, const Dims& size, ResizeMode mode, bool align_corners) {
  return ops::kResize(x, size, mode, align_corners);
}

}  // namespace anydnn
