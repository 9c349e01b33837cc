#include "core/layout.h"

#include <algorithm>

namespace anydnn {
namespace {

/// The range of remainders modulo `period` that a layout touches, if it does not wrap round.
bool remainders(const Layout& layout, int64_t period, int64_t& first, int64_t& last) {
  first = last = layout.offset % period;
  for (int i = 0; i < layout.rank(); ++i) {
    last += (layout.sizes[i] - 1) * (layout.strides[i] % period);
  }
  return last < period;
}

}  // namespace

Layout Layout::contiguous(const Dims& sizes) {
  Layout layout{sizes, sizes};
  int64_t stride = 1;
  for (int i = sizes.size() - 1; i >= 0; --i) {
    layout.strides[i] = stride;
    stride *= std::max<int64_t>(sizes[i], 1);
  }
  return layout;
}

int64_t Layout::end() const {
  int64_t last = offset;
  for (int i = 0; i < rank(); ++i) last += (sizes[i] - 1) * strides[i];
  return last + 1;
}

bool Layout::is_contiguous() const {
  if (numel() == 0) return true;
  int64_t expected = 1;
  for (int i = rank() - 1; i >= 0; --i) {
    if (sizes[i] != 1 && strides[i] != expected) return false;
    expected *= sizes[i];
  }
  return true;
}

bool Layout::is_dense() const {
  const int64_t count = numel();
  for (int64_t covered = 1; covered < count;) {
    int next = 0;
    while (next < rank() && (sizes[next] == 1 || strides[next] != covered)) ++next;
    if (next == rank()) return false;
    covered *= sizes[next];
  }
  return true;
}

bool may_overlap(const Layout& a, const Layout& b) {
  if (a.end() <= b.offset || b.end() <= a.offset) return false;
  // Column blocks of one matrix interleave, but differ modulo the row stride.
  return std::none_of(a.strides.begin(), a.strides.end(), [&](int64_t period) {
    int64_t a_first, a_last, b_first, b_last;
    return period > 1 && remainders(a, period, a_first, a_last) &&
           remainders(b, period, b_first, b_last) && (a_last < b_first || b_last < a_first);
  });
}

}  // namespace anydnn
