// Operands seen as many lines along one axis, whatever their strides.
#pragma once

#include "kernels/common/kernel_builder.h"

namespace anydnn::kernels {

/// One line of one operand.
class Line {
 public:
  Line(KernelBuilder& b, DType type, Value pointer, Value start, Value stride)
      : b_(b), type_(type), pointer_(pointer), start_(start), stride_(stride) {}

  Value pointer() const { return pointer_; }
  /// Where element `i` is, counted from pointer().
  Value index(Value i) const { return start_ + i * stride_; }

  /// `count` must be within the operand's vector_width().
  Values load(Value i, int count) const;
  Value load(Value i) const { return load(i, 1)[0]; }
  void store(Value i, const Values& elements) const;
  /// Moves an element's bits unchanged: a U32, or Words2.
  Value load_bits(Value i) const;
  void store_bits(Value i, Value bits) const;

 private:
  KernelBuilder& b_;
  DType type_;
  Value pointer_, start_, stride_;
};

/// Buffers whose sizes agree but for `axis`. Lines are numbered in the first one's memory order.
class Lines {
 public:
  Lines(KernelBuilder& b, const std::vector<Operand>& operands, int axis);

  /// That line of each operand.
  std::vector<Line> at(Value number) const;

 private:
  struct Binding {
    DType type;
    Value pointer, stride;
    Values line_strides;
  };

  KernelBuilder& b_;
  Unraveller unravel_;
  std::vector<Binding> bindings_;
};

inline int64_t count_lines(const Operand& operand, int axis) {
  return operand.layout.numel() / operand.layout.sizes[axis];
}

}  // namespace anydnn::kernels
