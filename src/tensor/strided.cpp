// Reading and writing an arbitrary layout of a tensor's storage. Their gradients are worked out in
// a mirror of that storage.
#include <algorithm>

#include "tensor/history.h"

namespace anydnn::ops {
namespace {

Layout layout_argument(const Arguments& call, int first) {
  Layout layout{call.list(first), call.list(first + 1), call.integer(first + 2)};
  check_layout(layout);
  return layout;
}

void check_within_storage(const Array& x, const Layout& layout) {
  const auto capacity = static_cast<int64_t>(x.storage->bytes / size_of(x.dtype));
  require(layout.numel() == 0 || layout.end() <= capacity,
          "the shape {} with strides {} at offset {} is out of bounds for a storage of {} elements",
          layout.sizes, layout.strides, layout.offset, capacity);
}

/// Fresh zeros for the part of a storage that two layouts span.
class Mirror {
 public:
  Mirror(const Array& x, const Layout& other, DType type)
      : start_(std::min(x.layout.offset, other.offset)),
        flat_(allocate_beside(x, {std::max(x.layout.end(), other.end()) - start_}, type)) {
    assign(flat_, 0);
  }

  Array view(Layout layout) const {
    layout.offset -= start_;
    return flat_.with(layout);
  }

  /// Adds `values` to the elements of `layout`, which may repeat. Works once, on zeros.
  void accumulate(const Layout& layout, const Array& values) const {
    const Array target = view(layout);
    if (!may_repeat(layout)) return assign(target, values);
    const Dims count = {layout.numel()};
    const Array index = positions(target.layout, *flat_.device);
    const Array flat_index = contiguous(index).reshape(count);
    const Array source = cast(values.expand(layout.sizes), flat_.dtype).reshape(count);
    emit({.kind = PrimitiveKind::ScatterAdd, .type = flat_.dtype}, {flat_.argument()},
         {flat_index.argument(), source.argument()});
  }

 private:
  int64_t start_;
  Array flat_;
};

void as_strided_backward(Backward& call) {
  const Array& x = call.array(0);
  const Layout layout = layout_argument(call, 1);
  if (x.empty() || layout.numel() == 0) return call.give(0, zeros_like(x));
  const DType type = compute_type(x.dtype);
  const Mirror sums(x, layout, type);
  sums.accumulate(layout, call.gradient());
  if (!may_repeat(x.layout)) return call.give(0, sums.view(x.layout));
  // Elements of x that are one in memory share its gradient evenly.
  const Mirror counts(x, layout, type);
  counts.accumulate(x.layout, spread(1, x, type));
  call.give(0, sums.view(x.layout) / counts.view(x.layout));
}

Array as_strided_scatter(Forward& call) {
  const Array& x = call.array(0);
  const Layout layout = layout_argument(call, 2);
  check_within_storage(x, layout);
  require(!may_repeat(x.layout) && !may_repeat(layout), "elements overlap in memory");
  if (x.empty() || layout.numel() == 0) return x;
  const Mirror mirror(x, layout, x.dtype);
  assign(mirror.view(x.layout), x);
  assign(mirror.view(layout), call.term(1));
  return mirror.view(x.layout);
}

void as_strided_scatter_backward(Backward& call) {
  const Array& x = call.array(0);
  const Layout layout = layout_argument(call, 2);
  if (x.empty() || layout.numel() == 0) {
    call.give(0, call.gradient());
    if (call.needs(1)) call.give(1, zeros_like(call.array(1)));
  } else if (layout == x.layout) {
    if (call.needs(0)) call.give(0, zeros_like(x));
    call.give(1, call.gradient());
  } else {
    const Mirror mirror(x, layout, x.dtype);
    assign(mirror.view(x.layout), call.gradient());
    if (call.needs(1)) call.give(1, clone(mirror.view(layout)));
    if (call.needs(0)) assign(mirror.view(layout), 0);
    call.give(0, mirror.view(x.layout));
  }
}

}  // namespace

const Operation kAsStrided({
    .name = "as_strided",
    .signature = "tensor x, ints shape, ints strides, int offset -> y",
    .forward =
        [](Forward& call) {
          const Layout layout = layout_argument(call, 1);
          check_within_storage(call.array(0), layout);
          return call.array(0).with(layout);
        },
    .backward = as_strided_backward,
    .is_view = true,
});

const Operation kAsStridedScatter({
    .name = "as_strided_scatter",
    .signature = "tensor x, operand source, ints shape, ints strides, int offset -> y",
    .forward = as_strided_scatter,
    .backward = as_strided_scatter_backward,
});

}  // namespace anydnn::ops
