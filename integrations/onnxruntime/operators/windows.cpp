// Convolution and pooling. The library pads both ends of a dimension alike, so other margins are
// added or cut by an operation of their own.
#include <algorithm>

#include "operators/operator.h"

namespace anydnn_ort {
namespace {

constexpr int64_t kLargestOption = 1 << 24;

/// A list with one value for each spatial dimension, or two.
Ints option(const Node& node, const char* name, size_t count, int64_t least) {
  Ints values = node.ints(name, Ints(count, least));
  expect_count(values, count, name);
  for (int64_t value : values) {
    if (value < least || value > kLargestOption) fail("'" + (name + ("' is " + text(values))));
  }
  return values;
}

/// How a kernel moves over the spatial dimensions.
struct Window {
  Window(const Node& node, const Tensor& x, const Ints& kernel_shape)
      : sizes(part(x.shape(), 2)), kernel(kernel_shape), rank(x.rank() - 2) {
    expect_rank(x, 3, 5);
    expect_count(kernel, rank, "kernel_shape");
    strides = option(node, "strides", rank, 1);
    dilations = option(node, "dilations", rank, 1);
    const Ints pads = option(node, "pads", 2 * rank, 0);
    const std::string_view automatic = node.text("auto_pad");
    before = automatic == "VALID" ? Ints(rank) : part(pads, 0, rank);
    after = automatic == "VALID" ? Ints(rank) : part(pads, rank);
    keeps_size = automatic.starts_with("SAME");
    more_after = automatic == "SAME_UPPER";
  }

  int64_t reach(int i) const { return (kernel[i] - 1) * dilations[i] + 1; }

  void share_padding(int i, int64_t total) {
    before[i] = more_after ? total / 2 : total - total / 2;
    after[i] = total - before[i];
  }

  Ints sizes, kernel, strides, dilations, before, after;
  int rank;
  bool keeps_size, more_after;
};

/// The window of a convolution that is not transposed, or of a pooling.
Window sliding(const Node& node, const Tensor& x, const Ints& kernel) {
  Window window(node, x, kernel);
  for (int i = 0; i < window.rank && window.keeps_size; ++i) {
    const int64_t size = window.sizes[i], stride = window.strides[i];
    const int64_t last_start = (size - 1) / stride * stride;
    window.share_padding(i, std::max<int64_t>(last_start + window.reach(i) - size, 0));
  }
  return window;
}

Tensor channels_last(const Call& call, int input) {
  return run("channels_last", {call[input], call.factor_type()});
}

Tensor convolution(Call& call) {
  Window window = sliding(call.node, call[0], part(call[1].shape(), 2));
  Tensor x = channels_last(call, 0);
  if (window.before != window.after) {
    x = pad(x, window.before, window.after, 0);
    window.before = {0};
  }
  return run("conv", {x, channels_last(call, 1), call[2], window.strides, window.before,
                      window.dilations, call.node.integer("group", 1)});
}

Tensor transposed_convolution(Call& call) {
  Window window(call.node, call[0], part(call[1].shape(), 2));
  const Ints extra = option(call.node, "output_padding", window.rank, 0);
  Ints wanted = call.node.ints("output_shape");
  if (wanted.size() == window.rank + 2) wanted = part(wanted, 2);
  if (!wanted.empty()) expect_count(wanted, window.rank, "output_shape");
  bool is_even = true;
  Ints lead(window.rank), trail(window.rank);
  for (int i = 0; i < window.rank; ++i) {
    if (!wanted.empty() || window.keeps_size) {
      const int64_t whole = (window.sizes[i] - 1) * window.strides[i] + window.reach(i) + extra[i];
      const int64_t size = wanted.empty() ? window.sizes[i] * window.strides[i] : wanted[i];
      window.share_padding(i, std::max<int64_t>(whole - size, 0));
      if (!wanted.empty()) window.after[i] = whole - size - window.before[i];
    }
    lead[i] = -window.before[i];
    trail[i] = extra[i] - window.after[i];
    is_even &= trail[i] >= lead[i] && trail[i] - lead[i] < window.strides[i];
  }
  const auto convolve = [&](const Tensor& bias, const Ints& padding, const Ints& output_padding) {
    return run("conv_transpose",
               {channels_last(call, 0), channels_last(call, 1), bias, window.strides, padding,
                window.dilations, call.node.integer("group", 1), output_padding});
  };
  if (is_even) {
    for (int i = 0; i < window.rank; ++i) trail[i] -= lead[i];
    return convolve(call[2], window.before, trail);
  }
  const Tensor y = pad(convolve({}, {0}, {0}), lead, trail, 0);
  return call[2] ? y + along(call[2], 1, y.rank()) : y;
}

class Pooling {
 public:
  explicit Pooling(const Call& call)
      : window_(sliding(call.node, call[0],
                        option(call.node, "kernel_shape", std::max(call[0].rank() - 2, 0), 1))),
        ceils_(call.node.flag("ceil_mode") && !window_.keeps_size) {
    for (int i = 0; i < window_.rank; ++i) {
      const int64_t stride = window_.strides[i], inside = window_.before[i] + window_.sizes[i];
      const int64_t room = inside + window_.after[i] - window_.reach(i) + (ceils_ ? stride - 1 : 0);
      if (room < 0) fail("the kernel " + text(window_.kernel) + " exceeds " + text(window_.sizes));
      // Rounding up adds no window that starts in the padding at the end.
      const int64_t last_start = (ceils_ ? std::min(room, inside - 1) : room) / stride * stride;
      overhang_.push_back(last_start + window_.reach(i) - inside);
      is_native_ &=
          window_.before[i] == window_.after[i] && window_.before[i] <= window_.kernel[i] / 2;
    }
  }

  /// The maxima, and where they lie in `places`, which has the shape of x.
  std::pair<Tensor, Tensor> maximum(const Tensor& x, const Tensor& places) const {
    const auto framed = [&](const Tensor& image, const Argument& value) {
      return is_native_ ? image : pad(image, window_.before, overhang_, value);
    };
    const std::vector<Tensor> outputs =
        run_all("max_pool",
                {framed(x, -kInfinity), window_.kernel, window_.strides,
                 is_native_ ? window_.before : Ints{0}, is_native_ && ceils_, window_.dilations},
                places ? 2 : 1);
    if (!places) return {outputs[0], {}};
    const auto planes = [](const Tensor& image) { return run("flatten", {image, 2, -1}); };
    const Tensor found = run("gather", {planes(framed(places, -1)), 2, planes(outputs[1])});
    return {outputs[0], reshape(found, outputs[0].shape())};
  }

  Tensor average(const Tensor& x, bool counts_padding) const {
    if (is_native_ && product(window_.dilations) == 1) {
      return run("avg_pool",
                 {x, window_.kernel, window_.strides, window_.before, ceils_, counts_padding});
    }
    const Tensor wide = x.dtype() == ANYDNN_FLOAT64 ? x : cast(x, ANYDNN_FLOAT32);
    const Tensor ones = full(joined({1, 1}, window_.sizes), 1, wide.dtype());
    if (!counts_padding) return sum(wide) / sum(ones);
    Ints rest = overhang_;
    for (int i = 0; i < window_.rank; ++i) rest[i] -= window_.after[i];
    const Tensor counted = pad(ones, window_.before, window_.after, 1);
    return sum(wide) / sum_unpadded(pad(counted, Ints(window_.rank), rest, 0));
  }

  Tensor sum(const Tensor& x) const { return sum_unpadded(pad(x, window_.before, overhang_, 0)); }

 private:
  Tensor sum_unpadded(const Tensor& x) const {
    const Tensor ones = full(joined({x.size(1), 1}, window_.kernel), 1, x.dtype());
    return run("conv", {x, ones, {}, window_.strides, Ints{0}, window_.dilations, x.size(1)});
  }

  Window window_;
  bool ceils_;
  bool is_native_ = true;  // the library's pooling takes these margins
  Ints overhang_;          // how far the last window reaches past the image
};

Tensor max_pool(Call& call) {
  const Tensor x = is_floating(call[0].dtype()) ? call[0] : cast(call[0], ANYDNN_FLOAT32);
  Tensor places;
  if (call.node.has_output(1)) {
    const bool column_major = call.node.flag("storage_order");
    Ints shape = x.shape(), order = range(0, x.rank());
    if (column_major && x.rank() > 2) {
      std::reverse(shape.begin() + 2, shape.end());
      std::reverse(order.begin() + 2, order.end());
    }
    places = permute(reshape(counting(x.numel()), shape), order);
  }
  const auto [values, indices] = Pooling(call).maximum(x, places);
  call.more_outputs = {indices};
  return values;
}

Tensor average_pool(Call& call) {
  return Pooling(call).average(call[0], call.node.flag("count_include_pad"));
}

Tensor lp_pool(Call& call) {
  const auto order = static_cast<double>(call.node.integer("p", 2));
  return run("pow", {Pooling(call).sum(run("pow", {run("abs", {call[0]}), order})), 1 / order});
}

Ints spatial_axes(const Call& call) {
  expect_rank(call[0], 3);
  return range(2, call[0].rank());
}

const char* refusal(const Node& node, anydnn_device*) {
  return node.inputs[0].rank > 5 ? "more than three spatial dimensions" : nullptr;
}

const Family kWindows = {
    {"AveragePool", 1, average_pool, kKeepsHalf, refusal},
    {"Conv", 1, convolution, kKeepsHalf | kHeavy, refusal},
    {"ConvTranspose", 1, transposed_convolution, kKeepsHalf | kHeavy, refusal},
    {"GlobalAveragePool", 1,
     [](Call& call) { return run("mean", {call[0], spatial_axes(call), true}); }, kKeepsHalf},
    {"GlobalLpPool", 2,
     [](Call& call) {
       return run("vector_norm", {call[0], spatial_axes(call), true, call.node.integer("p", 2)});
     }},
    {"GlobalMaxPool", 1,
     [](Call& call) { return run("amax", {call[0], spatial_axes(call), true}); }, kKeepsHalf},
    {"LpPool", 2, lp_pool, 0, refusal},
    {"MaxPool", 1, max_pool, kKeepsHalf, refusal},
};

}  // namespace
}  // namespace anydnn_ort
