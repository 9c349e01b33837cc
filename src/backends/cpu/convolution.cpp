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

/// An image with zeros around it. It is the operand itself where that will do.
class PaddedImage {
 public:
  PaddedImage(const Operand& image, const Arguments& arguments, Triple before, Triple after,
              bool depthwise)
      : data(address_of(image, arguments)),
        type(image.dtype),
        layout(padded(image.layout.sizes, before, after)),
        copied_(depthwise || layout.sizes != image.layout.sizes),
        copy_(copied_ ? layout.numel() * held_bytes(type) + simd::kWidestVectorBytes : 0) {
    if (!copied_) return;
    fill(image.layout.sizes, before);
    data = copy_.data();
    type = compute_type(type);
  }

  const std::byte* data;
  DType type;
  Layout layout;

 private:
  static Layout padded(Dims sizes, Triple before, Triple after) {
    for (int axis = 0; axis < kAxes; ++axis) sizes[axis + 1] += before[axis] + after[axis];
    return Layout::contiguous(sizes);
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

  bool copied_;
  Scratch copy_;
};

PaddedImage padded_input(const Shape& shape, const Operand& x, const Arguments& arguments) {
  const Window::Triple& padding = shape.window.padding;
  const Triple margin = {padding[0], padding[1], padding[2]};
  return {x, arguments, margin, margin, shape.depthwise};
}

/// A row for each pixel of y, with the elements of one group that lie under its window.
Matrix windows(const Shape& shape, const PaddedImage& x) {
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
Product input_grad_phase(const Shape& shape, const PaddedImage& dy, Triple dy_margin,
                         const Matrix& w, Triple phase) {
  Product product{
      .a = {dy.data, dy.type, Walk(dy.layout, 0, 1), {}}, .b = w, .out_rows = Walk(shape.x, 0, 1)};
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
  const PaddedImage x = padded_input(shape, node.inputs[0], arguments);
  Product product{.a = windows(shape, x),
                  .b = {address_of(w, arguments), w.dtype, Walk(shape.filter_size, 1),
                        Walk(shape.group_outputs, shape.filter_size)},
                  .out_rows = Walk(shape.y, 0, 4)};
  for_all_groups(product, shape, shape.group_inputs, shape.group_outputs * shape.filter_size,
                 shape.group_outputs);
  multiply(product, epilogue, arguments);
}

void run_conv_input_grad(const Node& node, const Epilogue& epilogue, const Arguments& arguments) {
  const Operand& w = node.inputs[1];
  const Shape shape(node.primitive, node.outputs[0], w, node.inputs[0]);
  const Window& window = shape.window;
  Triple before, after, phases;
  for (int axis = 0; axis < kAxes; ++axis) {
    const int64_t stride = window.stride[axis], padding = window.padding[axis];
    const int64_t size = shape.x.sizes[axis + 1];
    const int64_t span = (shape.w.sizes[axis + 1] - 1) * window.dilation[axis];
    before[axis] = std::max<int64_t>(0, (span - padding) / stride);
    after[axis] = std::max<int64_t>(0, (size - 1 + padding) / stride + 1 - shape.y.sizes[axis + 1]);
    phases[axis] = std::min(stride, size);
  }
  const PaddedImage dy(node.inputs[0], arguments, before, after, shape.depthwise);
  const Matrix weights{address_of(w, arguments), w.dtype, {}, Walk(shape.group_inputs, 1)};
  const auto product = [&](int64_t index) {
    const Triple phase = {index / phases[2] / phases[1], index / phases[2] % phases[1],
                          index % phases[2]};
    return input_grad_phase(shape, dy, before, weights, phase);
  };
  const int64_t count = phases[0] * phases[1] * phases[2];
  if (count == 1) return multiply(product(0), epilogue, arguments);
  compute_whole(node.outputs[0], epilogue, arguments, [&](std::byte* dx) {
    for (int64_t index = 0; index < count; ++index) multiply(product(index), dx);
  });
}

void run_conv_weight_grad(const Node& node, const Epilogue& epilogue, const Arguments& arguments) {
  const Operand& dy = node.inputs[0];
  const Shape shape(node.primitive, node.inputs[1], node.outputs[0], dy);
  const PaddedImage x = padded_input(shape, node.inputs[1], arguments);
  const Matrix gradient{address_of(dy, arguments), dy.dtype, Walk(shape.y, 0, 4),
                        Walk(shape.group_outputs, 1)};
  const int64_t size = shape.filter_size;
  if (!shape.depthwise) {
    Product product{.a = gradient.transposed(),
                    .b = windows(shape, x),
                    .out_rows = Walk(shape.group_outputs, size)};
    for_all_groups(product, shape, shape.group_outputs, shape.group_inputs,
                   shape.group_outputs * size);
    return multiply(product, epilogue, arguments);
  }
  // Vectors run along the channels, so this gives dw transposed.
  const int bytes = held_bytes(dy.dtype);
  const Scratch transposed(size * shape.groups * bytes);
  Product product{
      .a = windows(shape, x).transposed(), .b = gradient, .out_rows = Walk(size, shape.groups)};
  for_all_groups(product, shape, 1, 1, 1);
  multiply(product, transposed.data());
  compute_whole(node.outputs[0], epilogue, arguments, [&](std::byte* dw) {
    simd::copy_kernel(bytes)(dw, {size, 1}, transposed.data(), {1, shape.groups}, shape.groups,
                             size);
  });
}

}  // namespace anydnn::cpu
