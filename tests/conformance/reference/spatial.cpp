// Convolution, pooling and resizing.
#include <algorithm>
#include <cmath>

#include "conformance/reference/layers.h"

namespace reference {
namespace {

using anydnn::ResizeMode;

int64_t option(const Dims& values, int d) { return values[values.size() == 1 ? 0 : d]; }

Dims spatial_part(const Dims& shape) { return Dims(std::span(shape.begin() + 2, shape.end())); }

Dims with_batch(int64_t batch, int64_t channels, Dims spatial) {
  spatial.insert(0, channels);
  spatial.insert(0, batch);
  return spatial;
}

/// A position of the window, a position in the kernel, and the image position where they meet.
struct Tap {
  int64_t window, kernel, image;
};

std::vector<Tap> taps(const Dims& windows, const Dims& kernel, const Dims& image,
                      const ConvOptions& options) {
  std::vector<Tap> found;
  for_each_index(windows, [&](const Dims& window) {
    for_each_index(kernel, [&](const Dims& tap) {
      Dims at = window;
      for (int d = 0; d < at.size(); ++d) {
        at[d] = window[d] * option(options.stride, d) - option(options.padding, d) +
                tap[d] * option(options.dilation, d);
        if (at[d] < 0 || at[d] >= image[d]) return;
      }
      found.push_back(
          {flat_index(windows, window), flat_index(kernel, tap), flat_index(image, at)});
    });
  });
  return found;
}

Array convolve(const Array& x, const Array& weight, const ConvOptions& options, bool transposed) {
  Dims in = spatial_part(x.shape());
  Dims kernel = spatial_part(weight.shape());
  Dims out = in;
  for (int d = 0; d < in.size(); ++d) {
    int64_t stride = option(options.stride, d);
    int64_t reach = option(options.dilation, d) * (kernel[d] - 1) - 2 * option(options.padding, d);
    out[d] = transposed ? (in[d] - 1) * stride + reach + option(options.output_padding, d) + 1
                        : (in[d] - reach - 1) / stride + 1;
  }
  int64_t channels = transposed ? weight.size(1) * options.groups : weight.size(0);
  int64_t group_in = x.size(1) / options.groups;
  int64_t group_out = channels / options.groups;
  // Either way, weights are now [group, output channel, input channel, tap].
  Array filters = transposed
                      ? transpose(reshape(weight, {options.groups, group_in, group_out, -1}), 1, 2)
                      : weight;
  std::vector<Tap> all =
      transposed ? taps(in, kernel, out, options) : taps(out, kernel, in, options);
  DotProducts dots{.length = group_in, .step_a = in.product(), .step_b = kernel.product()};
  for (int64_t n = 0; n < x.size(0); ++n) {
    for (int64_t c = 0; c < channels; ++c) {
      int64_t y_start = (n * channels + c) * out.product();
      int64_t x_start = (n * x.size(1) + c / group_out * group_in) * in.product();
      for (const Tap& tap : all) {
        dots.starts.push_back({y_start + (transposed ? tap.image : tap.window),
                               x_start + (transposed ? tap.window : tap.image),
                               c * group_in * kernel.product() + tap.kernel});
      }
    }
  }
  Dims shape = with_batch(x.size(0), channels, out);
  return {shape, x.dtype(), sum_dot_products(x.values(), filters.values(), shape.product(), dots)};
}

/// What one output covers along one dimension.
struct Span {
  std::vector<int64_t> inside;
  int64_t divisor = 0;
};
using Windows = std::vector<std::vector<Span>>;  // by dimension, then by output

Windows sliding_windows(const Array& x, const PoolOptions& options) {
  Windows windows(x.rank() - 2);
  for (int d = 0; d < x.rank() - 2; ++d) {
    int64_t size = x.size(d + 2);
    int64_t kernel = option(options.kernel, d);
    int64_t stride = options.stride.empty() ? kernel : option(options.stride, d);
    int64_t padding = option(options.padding, d);
    int64_t dilation = option(options.dilation, d);
    int64_t room = size + 2 * padding - dilation * (kernel - 1) - 1;
    int64_t count = (room + (options.ceil_mode ? stride - 1 : 0)) / stride + 1;
    for (int64_t i = 0; i < count && i * stride - padding < size; ++i) {
      Span& span = windows[d].emplace_back();
      for (int64_t tap = 0; tap < kernel; ++tap) {
        int64_t at = i * stride - padding + tap * dilation;
        bool inside = at >= 0 && at < size;
        if (inside) span.inside.push_back(at);
        span.divisor += options.count_include_pad ? at < size + padding : inside;
      }
    }
  }
  return windows;
}

Windows adaptive_windows(const Array& x, const Dims& size) {
  Windows windows(x.rank() - 2);
  for (int d = 0; d < x.rank() - 2; ++d) {
    int64_t in = x.size(d + 2);
    int64_t out = option(size, d);
    for (int64_t i = 0; i < out; ++i) {
      Span& span = windows[d].emplace_back();
      for (int64_t at = i * in / out; at * out < (i + 1) * in; ++at) span.inside.push_back(at);
      span.divisor = static_cast<int64_t>(span.inside.size());
    }
  }
  return windows;
}

enum class Pooled { Greatest, Position, Average };

Array pool(const Array& x, const Windows& windows, Pooled result) {
  Dims shape = x.shape();
  for (size_t d = 0; d < windows.size(); ++d) shape[d + 2] = windows[d].size();
  return generate(shape, result == Pooled::Position ? DType::Int64 : x.dtype(), [&](Dims out) {
    Dims extent;
    double divisor = 1;
    for (size_t d = 0; d < windows.size(); ++d) {
      extent.push_back(windows[d][out[d + 2]].inside.size());
      divisor *= windows[d][out[d + 2]].divisor;
    }
    Number total;
    Dims best;
    for_each_index(extent, [&](const Dims& tap) {
      Dims at = out;
      for (int d = 0; d < tap.size(); ++d) at[d + 2] = windows[d][out[d + 2]].inside[tap[d]];
      if (result == Pooled::Average) total = total + x.at(at);
      double value = x.at(at).value;
      if (best.empty() || value > x.at(best).value || std::isnan(value)) best = at;
    });
    if (result == Pooled::Average) return total / divisor;
    if (result == Pooled::Greatest) return x.at(best);
    return Number(flat_index(spatial_part(x.shape()), spatial_part(best)));
  });
}

/// Keys' cubic kernel, with PyTorch's a = -0.75.
Number cubic_weight(const Number& distance) {
  constexpr double kA = -0.75;
  Number d = abs(distance);
  return d.value <= 1 ? ((kA + 2) * d - (kA + 3)) * d * d + 1
                      : ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA;
}

Array resize_along(const Array& x, int dim, int64_t out, ResizeMode mode, bool align_corners) {
  int64_t in = x.size(dim);
  Dims shape = x.shape();
  shape[dim] = out;
  return generate(shape, x.dtype(), [&](Dims at) {
    int64_t i = at[dim];
    auto element = [&](int64_t source) {
      at[dim] = std::clamp<int64_t>(source, 0, in - 1);
      return x.at(at);
    };
    if (mode == ResizeMode::Nearest) return element(i * in / out);
    Number centre = align_corners ? Number(i) * (in - 1) / std::max<int64_t>(out - 1, 1)
                                  : Number(i + 0.5) * in / out - 0.5;
    auto left = static_cast<int64_t>(std::floor(centre.value));
    Number fraction = centre - left;
    if (mode == ResizeMode::Linear) {
      return (1 - fraction) * element(left) + fraction * element(left + 1);
    }
    Number total;
    for (int tap = -1; tap <= 2; ++tap) {
      total = total + cubic_weight(fraction - tap) * element(left + tap);
    }
    return total;
  });
}

}  // namespace

Array conv(const Array& x, const Array& weight, const Array& bias, const ConvOptions& options) {
  return add_channel_bias(convolve(x, weight, options, false), bias);
}

Array conv_transpose(const Array& x, const Array& weight, const Array& bias,
                     const ConvOptions& options) {
  return add_channel_bias(convolve(x, weight, options, true), bias);
}

Array max_pool(const Array& x, const PoolOptions& options) {
  return pool(x, sliding_windows(x, options), Pooled::Greatest);
}

Arrays max_pool_with_indices(const Array& x, const PoolOptions& options) {
  return {max_pool(x, options), pool(x, sliding_windows(x, options), Pooled::Position)};
}

Array avg_pool(const Array& x, const PoolOptions& options) {
  return pool(x, sliding_windows(x, options), Pooled::Average);
}

Array adaptive_max_pool(const Array& x, const Dims& size) {
  return pool(x, adaptive_windows(x, size), Pooled::Greatest);
}

Array adaptive_avg_pool(const Array& x, const Dims& size) {
  return pool(x, adaptive_windows(x, size), Pooled::Average);
}

Array resize(const Array& x, const Dims& size, ResizeMode mode, bool align_corners) {
  Array out = x;
  for (int dim = 2; dim < x.rank(); ++dim) {
    out = resize_along(out, dim, option(size, dim - 2), mode, align_corners);
  }
  return out;
}

}  // namespace reference
