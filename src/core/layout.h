#pragma once

#include "anydnn/dims.h"

namespace anydnn {

/// Where a tensor's elements sit in its storage, counted in elements. Strides are not negative.
struct Layout {
  Dims sizes;
  Dims strides;
  int64_t offset = 0;

  static Layout contiguous(const Dims& sizes);

  int rank() const { return sizes.size(); }
  int64_t numel() const { return sizes.product(); }
  /// One past the last element that a non-empty layout touches.
  int64_t end() const;
  bool is_contiguous() const;
  /// Whether it covers a range without gaps or repeats, in any order of dimensions.
  bool is_dense() const;

  bool operator==(const Layout&) const = default;
};

/// False only when two layouts of one storage certainly share no element.
bool may_overlap(const Layout& a, const Layout& b);

}  // namespace anydnn
