#include "libraries/convolution.h"

namespace anydnn::libraries {

Convolution::Convolution(const Node& node) : groups(node.primitive.window.groups) {
  const PrimitiveKind kind = node.primitive.kind;
  const Operand &first = node.inputs[0], &second = node.inputs[1], &result = node.outputs[0];
  x = kind == PrimitiveKind::Conv ? first : kind == PrimitiveKind::ConvInputGrad ? result : second;
  w = kind == PrimitiveKind::ConvWeightGrad ? result : second;
  y = kind == PrimitiveKind::Conv ? result : first;

  const Window& window = node.primitive.window;
  const bool is_flat = x.layout.sizes[1] == 1 && w.layout.sizes[1] == 1 && y.layout.sizes[1] == 1 &&
                       window.padding[0] == 0;
  Dims order = {0, 4};
  for (int axis = is_flat; axis < 3; ++axis) {
    order.push_back(axis + 1);
    stride.push_back(window.stride[axis]);
    padding.push_back(window.padding[axis]);
    dilation.push_back(window.dilation[axis]);
  }
  for (Operand* operand : {&x, &w, &y}) {
    const Layout packed = Layout::contiguous(operand->layout.sizes);
    operand->layout = {.offset = operand->layout.offset};
    for (int64_t axis : order) {
      operand->layout.sizes.push_back(packed.sizes[axis]);
      operand->layout.strides.push_back(packed.strides[axis]);
    }
  }
}

}  // namespace anydnn::libraries
