// Matmul and the convolutions, as products of matrices that are never built: in a padded image,
// the element under a window lies at the window's offset plus the offset within the window.
#include <cstring>
#include <numeric>

#include "backends/cpu/anchors.h"
#include "backends/cpu/product.h"
#include "backends/cpu/scratch.h"
#include "backends/cpu/threads.h"

namespace anydnn::cpu {
namespace {

constexpr int kAxes = 3;
using Triple = std::array<int64_t, kAxes>;

/// The sizes of a convolution. Image and weight layouts have their D, H and W at the axes 1 to 3.
struct Shape {
  Shape(const Primitive& primitive, const Operand& x, const Operand& w, const Operand& y)
      : window(primitive.window),
        x(Layout::contiguous(x.layout.sizes)),
        w(Layout::contiguous(w.layout.sizes)),
        y(Layout::contiguous(y.layout.sizes)),
        groups(window.groups),
        group_inputs(w.layout.sizes.back()),
        group_outputs(w.layout.sizes[0] / groups),
        filter_size(this->w.strides[0]),
        depthwise(groups > 1 && group_inputs == 1 && group_outputs == 1) {}

  Window window;
  Layout x, w, y;
  int64_t groups, group_inputs, group_outputs, filter_size;
  bool depthwise;
};

/// How many pixels of zeros surround an image.
struct Margins {
  Triple before, after;

  Dims around(Dims sizes) const {
    for (int axis = 0; axis < kAxes; ++axis) sizes[axis + 1] += before[axis] + after[axis];
    return sizes;
  }
};

/// Some images of an operand, with margins. It is the operand itself where that will do.
class PaddedImages {
 public:
  PaddedImages(const Operand& operand, const Arguments& arguments, Range images,
               const Margins& margins, bool copied)
      : data(address_of(operand, arguments) + images.first * image_bytes(operand)),
        type(operand.dtype),
        layout(Layout::contiguous(margins.around(first_images(operand, images.count)))),
        first(images.first),
        copy_(copied ? layout.numel() * held_bytes(type) + simd::kWidestVectorBytes : 0) {
    if (!copied) return;
    fill(first_images(operand, images.count), margins.before);
    data = copy_.data();
    type = compute_type(type);
  }

  const std::byte* data;
  DType type;
  Layout layout;
  int64_t first;  // the number of the first image in the operand

 private:
  static Dims first_images(const Operand& operand, int64_t count) {
    Dims sizes = operand.layout.sizes;
    sizes[0] = count;
    return sizes;
  }

  static int64_t image_bytes(const Operand& operand) {
    return first_images(operand, 1).product() * size_of(operand.dtype);
  }

  void fill(const Dims& sizes, Triple before) const {
    const int64_t bytes = held_bytes(type), length = sizes[3] * sizes[4];
    const int64_t line_bytes = layout.strides[2] * bytes, margin = before[2] * sizes[4] * bytes;
    const int64_t depth = layout.sizes[1], height = layout.sizes[2];
    const MapKernel widen = simd::widen_kernel(type);
    parallel_ranges(sizes[0] * depth * height, layout.strides[2], [&](int64_t first, int64_t last) {
      for (int64_t line = first; line < last; ++line) {
        std::byte* target = copy_.data() + line * line_bytes;
        const int64_t h = line % height - before[1], d = line / height % depth - before[0];
        if (h < 0 || h >= sizes[2] || d < 0 || d >= sizes[1]) {
          std::memset(target, 0, line_bytes);
          continue;
        }
        const int64_t source_line = (line / height / depth * sizes[1] + d) * sizes[2] + h;
        const std::byte* source = data + source_line * length * size_of(type);
        std::memset(target, 0, margin);
        if (widen) {
          widen(target + margin, source, nullptr, nullptr, length);
        } else {
          std::memcpy(target + margin, source, length * bytes);
        }
        std::memset(target + margin + length * bytes, 0, line_bytes - margin - length * bytes);
      }
    });
    std::memset(copy_.data() + layout.numel() * bytes, 0, simd::kWidestVectorBytes);
  }

  Scratch copy_;
};

/// Calls visit(PaddedImages) on slices of the batch whose copies stay in the last cache.
template <typename Visit>
void for_each_slice(const Shape& shape, const Operand& operand, const Arguments& arguments,
                    const Margins& margins, const Visit& visit) {
  constexpr int64_t kSliceBytes = 4 << 20;
  const Dims padded = margins.around(operand.layout.sizes);
  const bool copied = shape.depthwise || padded != operand.layout.sizes;
  const Range batch{0, padded[0]};
  const int64_t slices = copied ? padded.product() * held_bytes(operand.dtype) / kSliceBytes : 1;
  const int64_t length = ceil_div(batch.count, std::max<int64_t>(slices, 1));
  for (int64_t first = 0; first < batch.count; first += length) {
    visit(PaddedImages(operand, arguments, batch.part(first, length), margins, copied));
  }
}

Margins input_margins(const Shape& shape) {
  const Window::Triple& padding = shape.window.padding;
  const Triple margin = {padding[0], padding[1], padding[2]};
  return {margin, margin};
}

/// A row for each pixel of y, with the elements of one group that lie under its window.
Matrix windows(const Shape& shape, const PaddedImages& x) {
  Matrix matrix{x.data, x.type, Walk(x.layout, 0, 1), {}};
  for (int axis = 0; axis < kAxes; ++axis) {
    const int64_t stride = x.layout.strides[axis + 1];
    matrix.rows.then(shape.y.sizes[axis + 1], stride * shape.window.stride[axis]);
    matrix.columns.then(shape.w.sizes[axis + 1], stride * shape.window.dilation[axis]);
  }
  matrix.columns.then(shape.group_inputs, 1);
  return matrix;
}

/// Repeats the first group's product for the others: as a batch, or as columns if depthwise.
void for_all_groups(Product& product, const Shape& shape, int64_t a_step, int64_t b_step,
                    int64_t out_step) {
  product.depthwise = shape.depthwise;
  if (shape.depthwise) {
    product.b.columns = Walk(shape.groups, b_step);
    return;
  }
  product.a_batch = Walk(shape.groups, a_step);
  product.b_batch = Walk(shape.groups, b_step);
  product.out_batch = Walk(shape.groups, out_step);
}

/// For results that are not made tile by tile: compute(result) fills a dense array.
template <typename Compute>
void compute_whole(const Operand& output, const Epilogue& epilogue, const Arguments& arguments,
                   const Compute& compute) {
  if (std::byte* target = epilogue.plain_target(arguments)) return compute(target);
  const Scratch result(output.layout.numel() * held_bytes(output.dtype));
  compute(result.data());
  epilogue.run_all(arguments, result.data());
}

/// The input gradient at the pixels whose coordinates are `phase` modulo the stride. The same
/// taps reach all of them, so it is a convolution of dy with stride 1.
Product input_grad_phase(const Shape& shape, const PaddedImages& dy, Triple dy_margin,
                         const Matrix& w, Triple phase) {
  Product product{.a = {dy.data, dy.type, Walk(dy.layout, 0, 1), {}},
                  .b = w,
                  .out_rows = Walk(dy.layout.sizes[0], shape.x.strides[0]),
                  .out_offset = dy.first * shape.x.strides[0]};
  for (int axis = 0; axis < kAxes; ++axis) {
    const int64_t stride = shape.window.stride[axis], dilation = shape.window.dilation[axis];
    const int64_t reach = phase[axis] + shape.window.padding[axis];
    const int64_t pixels = ceil_div(shape.x.sizes[axis + 1] - phase[axis], stride);
    const int64_t tap_step = stride / std::gcd(stride, dilation);
    // Going from the last tap to the first goes forward through dy.
    int64_t last_tap = shape.w.sizes[axis + 1] - 1;
    while (last_tap >= 0 && (reach - last_tap * dilation) % stride != 0) --last_tap;
    const int64_t taps = last_tap < 0 ? 0 : last_tap / tap_step + 1;
    const int64_t dy_stride = dy.layout.strides[axis + 1], w_stride = shape.w.strides[axis + 1];
    if (taps > 0) {
      const int64_t first_pixel = dy_margin[axis] + (reach - last_tap * dilation) / stride;
      product.a.data += first_pixel * dy_stride * size_of(dy.type);
      product.b.data += last_tap * w_stride * size_of(w.type);
    }
    product.a.rows.then(pixels, dy_stride);
    product.a.columns.then(taps, tap_step * dilation / stride * dy_stride);
    product.b.rows.then(taps, -tap_step * w_stride);
    product.out_rows.then(pixels, stride * shape.x.strides[axis + 1]);
    product.out_offset += phase[axis] * shape.x.strides[axis + 1];
  }
  product.a.columns.then(shape.group_outputs, 1);
  product.b.rows.then(shape.group_outputs, shape.filter_size);
  for_all_groups(product, shape, shape.group_outputs, shape.group_outputs * shape.filter_size,
                 shape.group_inputs);
  return product;
}

}  // namespace

void run_matmul(const Node& node, const Epilogue& epilogue, const Arguments& arguments) {
  const Operand &a = node.inputs[0], &b = node.inputs[1];
  const int leading = a.layout.rank() - 2;
  const auto matrix = [&](const Operand& operand) {
    return Matrix{address_of(operand, arguments), operand.dtype,
                  Walk(operand.layout, leading, leading + 1),
                  Walk(operand.layout, leading + 1, leading + 2)};
  };
  Product product{matrix(a), matrix(b), Walk(a.layout, 0, leading), Walk(b.layout, 0, leading)};
  if (product.b_batch.is_constant()) {
    product.a.rows = Walk(a.layout, 0, leading + 1);
    product.a_batch = product.b_batch = {};
  }
  const int64_t rows = product.a.rows.count();
  product.out_batch = Walk(product.a_batch.count(), rows * epilogue.width());
  product.out_rows = Walk(rows, epilogue.width());
  multiply(product, epilogue, arguments);
}

void run_conv(const Node& node, const Epilogue& epilogue, const Arguments& arguments) {
  const Operand& w = node.inputs[1];
  const Shape shape(node.primitive, node.inputs[0], w, node.outputs[0]);
  const Matrix weights{address_of(w, arguments), w.dtype, Walk(shape.filter_size, 1),
                       Walk(shape.group_outputs, shape.filter_size)};
  for_each_slice(shape, node.inputs[0], arguments, input_margins(shape),
                 [&](const PaddedImages& x) {
                   Product product{.a = windows(shape, x),
                                   .b = weights,
                                   .out_rows = Walk(shape.y, 0, 4),
                                   .out_offset = x.first * shape.y.strides[0]};
                   for_all_groups(product, shape, shape.group_inputs,
                                  shape.group_outputs * shape.filter_size, shape.group_outputs);
                   multiply(product, epilogue, arguments);
                 });
}

void run_conv_input_grad(const Node& node, const Epilogue& epilogue, const Arguments& arguments) {
  const Operand& w = node.inputs[1];
  const Shape shape(node.primitive, node.outputs[0], w, node.inputs[0]);
  const Window& window = shape.window;
  Margins margins;
  Triple phases;
  for (int axis = 0; axis < kAxes; ++axis) {
    const int64_t stride = window.stride[axis], padding = window.padding[axis];
    const int64_t size = shape.x.sizes[axis + 1];
    const int64_t span = (shape.w.sizes[axis + 1] - 1) * window.dilation[axis];
    margins.before[axis] = std::max<int64_t>(0, (span - padding) / stride);
    margins.after[axis] =
        std::max<int64_t>(0, (size - 1 + padding) / stride + 1 - shape.y.sizes[axis + 1]);
    phases[axis] = std::min(stride, size);
  }
  const Matrix weights{address_of(w, arguments), w.dtype, {}, Walk(shape.group_inputs, 1)};
  const int64_t count = phases[0] * phases[1] * phases[2];
  const auto for_each_product = [&](const auto& visit) {
    for_each_slice(shape, node.inputs[0], arguments, margins, [&](const PaddedImages& dy) {
      for (int64_t i = 0; i < count; ++i) {
        const Triple phase = {i / phases[2] / phases[1], i / phases[2] % phases[1], i % phases[2]};
        visit(input_grad_phase(shape, dy, margins.before, weights, phase));
      }
    });
  };
  if (count == 1) {
    return for_each_product(
        [&](const Product& product) { multiply(product, epilogue, arguments); });
  }
  compute_whole(node.outputs[0], epilogue, arguments, [&](std::byte* dx) {
    for_each_product([dx](const Product& product) { multiply(product, dx); });
  });
}

void run_conv_weight_grad(const Node& node, const Epilogue& epilogue, const Arguments& arguments) {
  const Operand &dy = node.inputs[0], &dw = node.outputs[0];
  const Shape shape(node.primitive, node.inputs[1], dw, dy);
  const int64_t size = shape.filter_size;
  const auto sum_over_batch = [&](std::byte* result) {
    for_each_slice(
        shape, node.inputs[1], arguments, input_margins(shape), [&](const PaddedImages& x) {
          const Matrix patches = windows(shape, x);
          const Matrix gradient{
              address_of(dy, arguments) + x.first * shape.y.strides[0] * size_of(dy.dtype),
              dy.dtype, Walk(patches.rows.count(), shape.y.sizes.back()),
              Walk(shape.group_outputs, 1)};
          // Depthwise vectors run along the channels, which gives dw transposed.
          Product product = shape.depthwise ? Product{.a = patches.transposed(),
                                                      .b = gradient,
                                                      .out_rows = Walk(size, shape.groups)}
                                            : Product{.a = gradient.transposed(),
                                                      .b = patches,
                                                      .out_rows = Walk(shape.group_outputs, size)};
          for_all_groups(product, shape, shape.group_outputs, shape.group_inputs,
                         shape.group_outputs * size);
          multiply(product, result, /*accumulate=*/x.first > 0);
        });
  };
  compute_whole(dw, epilogue, arguments, [&](std::byte* result) {
    if (!shape.depthwise) return sum_over_batch(result);
    const int bytes = held_bytes(dy.dtype);
    const Scratch transposed(size * shape.groups * bytes);
    sum_over_batch(transposed.data());
    simd::copy_kernel(bytes)(result, {size, 1}, transposed.data(), {1, shape.groups}, shape.groups,
                             size);
  });
}

}  // namespace anydnn::cpu
