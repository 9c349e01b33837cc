#include <cstring>

#include "backends/cpu/anchors.h"
#include "backends/cpu/scratch.h"
#include "backends/cpu/threads.h"

namespace anydnn::cpu {
namespace {

/// A contiguous operand in its compute type: the operand itself, or a copy if it has 16 bits.
class WideArray {
 public:
  WideArray(const Operand& operand, const Arguments& arguments)
      : stored_(address_of(operand, arguments)),
        type_(operand.dtype),
        count_(type_ == compute_type(type_) ? 0 : operand.layout.numel()),
        copy_(count_ * sizeof(float)) {}

  void load() const { convert(simd::widen_kernel(type_), copy_.data(), 4, stored_, 2); }
  void store() const { convert(simd::narrow_kernel(type_), stored_, 2, copy_.data(), 4); }

  template <typename T>
  T* data() const {
    return reinterpret_cast<T*>(count_ > 0 ? copy_.data() : stored_);
  }

 private:
  void convert(MapKernel kernel, std::byte* out, int out_bytes, const std::byte* in,
               int in_bytes) const {
    if (count_ == 0) return;
    parallel_ranges(count_, 1, [&](int64_t first, int64_t last) {
      kernel(out + first * out_bytes, in + first * in_bytes, nullptr, nullptr, last - first);
    });
  }

  std::byte* stored_;
  DType type_;
  int64_t count_;  // of the copy
  Scratch copy_;
};

/// Which pixels of x each pixel of y looks at.
class Windows {
 public:
  Windows(const Primitive& primitive, const Operand& x, const Operand& y)
      : images(x.layout.sizes[0]),
        channels(x.layout.sizes[4]),
        x_pixels(x.layout.numel() / images / channels),
        y_pixels(y.layout.numel() / images / channels),
        x_sizes_(x.layout.sizes) {
    for (int axis = 0; axis < 3; ++axis) {
      int64_t longest = 1;
      for (int64_t i = 0; i < y.layout.sizes[axis + 1]; ++i) {
        spans_[axis].push_back(span(primitive, axis, i, y.layout.sizes[axis + 1]));
        longest = std::max(longest, spans_[axis].back().count);
      }
      largest *= longest;
    }
  }

  /// Calls visit(pixel of y, first pixel of its image in x, positions, their count, divisor) for
  /// pixels of y, counted through all images.
  template <typename Visit>
  void for_each(int64_t first, int64_t last, const Visit& visit) const {
    const Scratch scratch(largest * sizeof(int32_t));
    auto* positions = scratch.data<int32_t>();
    const int64_t width = spans_[2].size(), height = spans_[1].size();
    for (int64_t pixel = first; pixel < last;) {
      const int64_t line = pixel / width, image_start = pixel / y_pixels * x_pixels;
      const Span &d = spans_[0][line / height % spans_[0].size()], &h = spans_[1][line % height];
      for (const int64_t end = std::min(last, (line + 1) * width); pixel < end; ++pixel) {
        const Span& w = spans_[2][pixel - line * width];
        int64_t count = 0;
        for (int64_t i = 0; i < d.count; ++i) {
          for (int64_t j = 0; j < h.count; ++j) {
            const int64_t start = (d.at(i) * x_sizes_[2] + h.at(j)) * x_sizes_[3];
            for (int64_t k = 0; k < w.count; ++k) positions[count++] = start + w.at(k);
          }
        }
        visit(pixel, image_start, positions, count, d.divisor * h.divisor * w.divisor);
      }
    }
  }

  template <typename Visit>
  void for_each_in_parallel(const Visit& visit) const {
    parallel_ranges(images * y_pixels, largest * channels,
                    [&](int64_t first, int64_t last) { for_each(first, last, visit); });
  }

  int64_t images, channels, x_pixels, y_pixels;
  int64_t largest = 1;

 private:
  struct Span {
    int64_t first, count, step, divisor;

    int64_t at(int64_t i) const { return first + i * step; }
  };

  Span span(const Primitive& primitive, int axis, int64_t index, int64_t outputs) const {
    const int64_t size = x_sizes_[axis + 1];
    if (primitive.adaptive) {
      const int64_t first = index * size / outputs;
      const int64_t count = ceil_div((index + 1) * size, outputs) - first;
      return {first, count, 1, count};
    }
    const Window& window = primitive.window;
    const int64_t step = window.dilation[axis], padding = window.padding[axis];
    const int64_t start = index * window.stride[axis] - padding;
    const auto taps_before = [&](int64_t limit) {
      return std::clamp<int64_t>(ceil_div(limit - start, step), 0, window.size[axis]);
    };
    const int64_t skipped = taps_before(0), count = taps_before(size) - skipped;
    return {start + skipped * step, count, step,
            primitive.count_padding ? taps_before(size + padding) : count};
  }

  Dims x_sizes_;
  std::vector<Span> spans_[3];
};

/// Calls body(x or dy, y or dx) with both arrays in their compute type.
template <typename Body>
void with_wide_arrays(const Node& node, const Arguments& arguments, const Body& body) {
  const WideArray in(node.inputs[0], arguments), out(node.outputs[0], arguments);
  in.load();
  if (node.inputs[0].dtype == DType::Float64) {
    body(in.data<const double>(), out.data<double>());
  } else {
    body(in.data<const float>(), out.data<float>());
  }
  out.store();
}

/// Clears dx an image at a time, and calls add(image) while that image is in the cache.
template <typename T, typename Add>
void accumulate_images(const Windows& windows, T* dx, const Add& add) {
  const int64_t size = windows.x_pixels * windows.channels;
  parallel_ranges(windows.images, size, [&](int64_t first, int64_t last) {
    for (int64_t image = first; image < last; ++image) {
      std::memset(dx + image * size, 0, size * sizeof(T));
      add(image);
    }
  });
}

}  // namespace

void run_max_pool(const Node& node, const Arguments& arguments) {
  const Windows windows(node.primitive, node.inputs[0], node.outputs[0]);
  const int64_t channels = windows.channels;
  auto* where = reinterpret_cast<int32_t*>(address_of(node.outputs[1], arguments));
  const simd::MaxPoolKernel kernel = simd::max_pool_kernel(node.inputs[0].dtype);
  with_wide_arrays(node, arguments, [&]<typename T>(const T* x, T* y) {
    windows.for_each_in_parallel(
        [&](int64_t pixel, int64_t image_start, const int32_t* positions, int64_t count, int64_t) {
          kernel(y + pixel * channels, where + pixel * channels, x + image_start * channels,
                 positions, count, channels);
        });
  });
}

void run_max_pool_grad(const Node& node, const Arguments& arguments) {
  const Windows windows(node.primitive, node.outputs[0], node.inputs[0]);
  const int64_t channels = windows.channels, x_pixels = windows.x_pixels;
  const auto* where = reinterpret_cast<const int32_t*>(address_of(node.inputs[1], arguments));
  with_wide_arrays(node, arguments, [&]<typename T>(const T* dy, T* dx) {
    accumulate_images(windows, dx, [&](int64_t image) {
      T* target = dx + image * x_pixels * channels;
      const int64_t size = windows.y_pixels * channels;
      for (int64_t first = image * size; first < (image + 1) * size; first += channels) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          const int64_t position = where[first + channel];
          if (position < 0 || position >= x_pixels) continue;  // the window held only padding
          target[position * channels + channel] += dy[first + channel];
        }
      }
    });
  });
}

void run_avg_pool(const Node& node, const Arguments& arguments) {
  const Windows windows(node.primitive, node.inputs[0], node.outputs[0]);
  const int64_t channels = windows.channels;
  const simd::ReduceKernel sum =
      simd::reduce_kernel(ReduceOp::Sum, compute_type(node.inputs[0].dtype), true);
  with_wide_arrays(node, arguments, [&]<typename T>(const T* x, T* y) {
    windows.for_each_in_parallel([&](int64_t pixel, int64_t image_start, const int32_t* positions,
                                     int64_t count, int64_t divisor) {
      const Scratch scratch(channels * sizeof(double));
      auto* totals = scratch.data<double>();
      std::fill_n(totals, channels, 0.0);
      for (int64_t i = 0, run = 1; i < count; i += run, run = 1) {
        while (i + run < count && positions[i + run] == positions[i] + run) {
          ++run;
        }
        sum(totals, x + (image_start + positions[i]) * channels, run, channels);
      }
      const double scale = 1.0 / divisor;
      for (int64_t i = 0; i < channels; ++i) y[pixel * channels + i] = totals[i] * scale;
    });
  });
}

void run_avg_pool_grad(const Node& node, const Arguments& arguments) {
  const Windows windows(node.primitive, node.outputs[0], node.inputs[0]);
  const int64_t channels = windows.channels;
  const MapKernel add = map_kernel(MapOp::Add, compute_type(node.inputs[0].dtype));
  with_wide_arrays(node, arguments, [&]<typename T>(const T* dy, T* dx) {
    accumulate_images(windows, dx, [&](int64_t image) {
      const Scratch scratch(channels * sizeof(T));
      T* share = scratch.data<T>();
      const auto spread = [&](int64_t pixel, int64_t image_start, const int32_t* positions,
                              int64_t count, int64_t divisor) {
        for (int64_t i = 0; i < channels; ++i) share[i] = dy[pixel * channels + i] / T(divisor);
        for (int64_t i = 0; i < count; ++i) {
          T* target = dx + (image_start + positions[i]) * channels;
          add(target, target, share, nullptr, channels);
        }
      };
      windows.for_each(image * windows.y_pixels, (image + 1) * windows.y_pixels, spread);
    });
  });
}

}  // namespace anydnn::cpu
