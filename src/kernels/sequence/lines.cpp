#include "kernels/sequence/lines.h"

#include "core/axes.h"
#include "kernels/scalar/elements.h"

namespace anydnn::kernels {

Values Line::load(Value i, int count) const {
  return load_elements(b_, pointer_, index(i), type_, count);
}

void Line::store(Value i, const Values& elements) const {
  store_elements(b_, pointer_, index(i), type_, elements);
}

Value Line::load_bits(Value i) const {
  const auto size = static_cast<int>(size_of(type_));
  return b_.load(pointer_, index(i), size, size);
}

void Line::store_bits(Value i, Value bits) const {
  const auto size = static_cast<int>(size_of(type_));
  b_.store(pointer_, index(i), size, size, bits);
}

Lines::Lines(KernelBuilder& b, const std::vector<Operand>& operands, int axis) : b_(b) {
  Dims sizes = operands[0].layout.sizes, kinds = Dims::filled(sizes.size(), 0);
  sizes[axis] = 1;
  std::vector<Dims> strides(operands.size());
  std::vector<Dims*> all_strides;
  for (size_t i = 0; i < operands.size(); ++i) {
    strides[i] = operands[i].layout.strides;
    all_strides.push_back(&strides[i]);
  }
  simplify_axes(sizes, kinds, strides[0], all_strides);
  unravel_ = b.unraveller(sizes);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = operands[i];
    bindings_.push_back({operand.dtype, b.pointer(operand), b.stride(operand.layout.strides[axis]),
                         b.strides(strides[i])});
  }
}

std::vector<Line> Lines::at(Value number) const {
  const Values coordinates = unravel_(number);
  std::vector<Line> lines;
  lines.reserve(bindings_.size());
  for (const Binding& binding : bindings_) {
    lines.emplace_back(b_, binding.type, binding.pointer,
                       dot(coordinates, binding.line_strides, b_.u32(0)), binding.stride);
  }
  return lines;
}

}  // namespace anydnn::kernels
