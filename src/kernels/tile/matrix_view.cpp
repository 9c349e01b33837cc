#include "kernels/tile/matrix_view.h"

#include <algorithm>

namespace anydnn::kernels {
namespace {

Digits merged(const Digits& digits) {
  Digits result;
  for (const Digit& digit : digits) {
    if (digit.size == 1) continue;
    if (!result.empty() && result.back().axis < 0 && digit.axis < 0 &&
        result.back().stride == digit.stride * digit.size) {
      result.back() = {result.back().size * digit.size, digit.stride};
    } else {
      result.push_back(digit);
    }
  }
  return result;
}

}  // namespace

int64_t size_of(const Digits& digits) {
  int64_t size = 1;
  for (const Digit& digit : digits) size *= digit.size;
  return size;
}

MatrixView MatrixView::simplified() const {
  MatrixView view = *this;
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<Digit*> moving;
    int64_t lowest = origin[axis], highest = origin[axis];
    for (Digits* digits : {&view.rows, &view.columns}) {
      for (Digit& digit : *digits) {
        if (digit.axis != axis) continue;
        (digit.step < 0 ? lowest : highest) += (digit.size - 1) * digit.step;
        moving.push_back(&digit);
      }
    }
    if (lowest < 0 || highest >= extent[axis]) continue;
    view.extent[axis] = 0;
    for (Digit* digit : moving) digit->axis = -1;
  }
  for (Digits* digits : {&view.batch, &view.rows, &view.columns}) *digits = merged(*digits);
  return view;
}

MatrixView MatrixView::transposed() const {
  MatrixView view = *this;
  std::swap(view.rows, view.columns);
  return view;
}

int MatrixView::run_length(int limit) const {
  if (columns.empty() || columns.back().stride != 1 || columns.back().axis >= 0) return 1;
  int length = power_of_two_in(columns.back().size, limit);
  length = power_of_two_in(operand.layout.offset + offset, length);
  for (const Digits* digits : {&batch, &rows, &columns}) {
    for (const Digit& digit : *digits) {
      if (&digit != &columns.back()) length = power_of_two_in(digit.stride, length);
    }
  }
  return length;
}

Indexer::Indexer(KernelBuilder& b, const Digits& digits) : digits_(digits) {
  Dims sizes;
  for (const Digit& digit : digits) {
    sizes.push_back(digit.size);
    strides_.push_back(b.stride(digit.stride));
    steps_.push_back(b.stride(digit.axis < 0 ? 0 : digit.step));
  }
  unravel_ = b.unraveller(sizes);
}

Indexer::Moves Indexer::operator()(Value index) const {
  const Value zero = index.builder().u32(0);
  const Values coordinates = unravel_(index);
  Moves moves{dot(coordinates, strides_, zero), {zero, zero, zero}};
  for (size_t i = 0; i < digits_.size(); ++i) {
    if (digits_[i].axis >= 0) moves.spatial[digits_[i].axis] = coordinates[i] * steps_[i];
  }
  return moves;
}

}  // namespace anydnn::kernels
