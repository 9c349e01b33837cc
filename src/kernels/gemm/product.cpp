#include "kernels/gemm/product.h"

#include <algorithm>
#include <numeric>

#include "core/integers.h"

namespace anydnn::kernels {
namespace {

constexpr int kChannels = 4;  // the last dimension of [N, D, H, W, C]

MatrixView matrices_of(const Operand& operand) {
  const auto& [sizes, strides, offset] = operand.layout;
  MatrixView view{operand};
  const int rank = sizes.size();
  for (int i = 0; i < rank - 2; ++i) view.batch.push_back({sizes[i], strides[i]});
  view.rows = {{sizes[rank - 2], strides[rank - 2]}};
  view.columns = {{sizes[rank - 1], strides[rank - 1]}};
  return view;
}

/// An operand as the contiguous tensor that it is, or whose row-major index it stands for.
Operand contiguous(Operand operand) {
  operand.layout.strides = Layout::contiguous(operand.layout.sizes).strides;
  return operand;
}

Product matmul(const Node& node) {
  return {matrices_of(node.inputs[0]), matrices_of(node.inputs[1]).transposed(),
          matrices_of(contiguous(node.outputs[0])), node.inputs[0].layout.sizes.back()};
}

struct Convolution {
  Convolution(const Window& window, const Operand& x, const Operand& w, const Operand& y)
      : window(window), x(contiguous(x)), w(contiguous(w)), y(contiguous(y)) {}

  /// x as [output places, window places and channels].
  MatrixView patches() const {
    const auto& [sizes, strides, offset] = x.layout;
    MatrixView view{x, {{groups, in}}, {{sizes[0], strides[0]}}};
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t stride = strides[axis + 1];
      view.rows.push_back(
          {y.layout.sizes[axis + 1], window.stride[axis] * stride, axis, window.stride[axis]});
      view.columns.push_back(
          {w.layout.sizes[axis + 1], window.dilation[axis] * stride, axis, window.dilation[axis]});
      view.offset -= window.padding[axis] * stride;
      view.origin[axis] = -window.padding[axis];
      view.extent[axis] = sizes[axis + 1];
    }
    view.columns.push_back({in, 1});
    return view;
  }

  /// w as [output channels, window places and channels].
  MatrixView filters() const {
    return {w, {{groups, out * filter}}, {{out, filter}}, {{filter, 1}}};
  }

  /// y as [output places, output channels].
  MatrixView outputs() const { return {y, {{groups, out}}, {{places, groups * out}}, {{out, 1}}}; }

  Product forward() const { return {patches(), filters(), outputs(), filter}; }

  Product weight_gradient() const {
    return {outputs().transposed(), patches().transposed(), filters(), places};
  }

  /// The gradient at the input places that are `phase` modulo the stride. Only some of the window's
  /// places reach those, so a strided convolution wastes no work on zeros.
  Product input_gradient(const Window::Triple& phase) const {
    const Layout &dx = x.layout, &dy = y.layout;
    MatrixView left{y, {{groups, out}}, {{dy.sizes[0], dy.strides[0]}}};
    MatrixView right{w, {{groups, out * filter}}, {{in, 1}}};
    MatrixView result{x, {{groups, in}}, {{dx.sizes[0], dx.strides[0]}}, {{in, 1}}};
    int64_t depth = out;
    for (int axis = 0; axis < 3; ++axis) {
      const int dim = axis + 1;
      const int64_t stride = window.stride[axis], dilation = window.dilation[axis];
      const int64_t reach = phase[axis] + window.padding[axis], size = w.layout.sizes[dim];
      const int64_t period = stride / std::gcd(stride, dilation), back = period * dilation / stride;
      int64_t first = 0;
      while (first < size && (reach - first * dilation) % stride != 0) ++first;
      const int64_t taps = ceil_div(size - first, period);
      const int64_t count = ceil_div(dx.sizes[dim] - phase[axis], stride);
      depth *= taps;

      left.origin[axis] = (reach - first * dilation) / stride;
      left.extent[axis] = dy.sizes[dim];
      left.offset += left.origin[axis] * dy.strides[dim];
      left.rows.push_back({count, dy.strides[dim], axis, 1});
      left.columns.push_back({std::max<int64_t>(taps, 1), -back * dy.strides[dim], axis, -back});
      right.offset += first * w.layout.strides[dim];
      right.columns.push_back({std::max<int64_t>(taps, 1), period * w.layout.strides[dim]});
      result.offset += phase[axis] * dx.strides[dim];
      result.rows.push_back({count, stride * dx.strides[dim]});
    }
    left.columns.push_back({out, 1});
    right.columns.push_back({out, filter});
    return {left, right, result, depth};
  }

  std::vector<Product> input_gradients() const {
    auto phases = [&](int axis) {
      return std::min<int64_t>(window.stride[axis], x.layout.sizes[axis + 1]);
    };
    std::vector<Product> products;
    for (int d = 0; d < phases(0); ++d) {
      for (int h = 0; h < phases(1); ++h) {
        for (int column = 0; column < phases(2); ++column) {
          products.push_back(input_gradient({d, h, column}));
        }
      }
    }
    return products;
  }

  const Window window;
  const Operand x, w, y;
  const int64_t groups = window.groups;
  const int64_t in = w.layout.sizes[kChannels], out = w.layout.sizes[0] / groups;  // per group
  const int64_t filter = w.layout.strides[0];
  const int64_t places = y.layout.numel() / y.layout.sizes[kChannels];
};

}  // namespace

std::vector<Product> products_of(const Node& node) {
  const Window& window = node.primitive.window;
  const Operand &first = node.inputs[0], &second = node.inputs[1], &output = node.outputs[0];
  std::vector<Product> products;
  switch (node.primitive.kind) {
    case PrimitiveKind::Matmul: products = {matmul(node)}; break;
    case PrimitiveKind::Conv:
      products = {Convolution(window, first, second, output).forward()};
      break;
    case PrimitiveKind::ConvInputGrad:
      products = Convolution(window, output, second, first).input_gradients();
      break;
    default: products = {Convolution(window, second, output, first).weight_gradient()};
  }
  for (Product& product : products) {
    for (MatrixView* view : {&product.left, &product.right, &product.result})
      *view = view->simplified();
  }
  return products;
}

}  // namespace anydnn::kernels
