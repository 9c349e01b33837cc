#include "core/axes.h"

#include <algorithm>
#include <utility>

namespace anydnn {

void simplify_axes(Dims& sizes, Dims& kinds, Dims leader, std::span<Dims* const> strides) {
  Dims order;
  for (int axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != 1) order.push_back(axis);
    if (leader[axis] == 0) leader[axis] = INT64_MAX;
  }
  std::ranges::stable_sort(order, {},
                           [&](int64_t axis) { return std::pair(kinds[axis], -leader[axis]); });

  Dims merged_sizes, innermost;  // the old axis that gives each new one its strides
  for (int64_t axis : order) {
    auto continues = [&](const Dims* s) {
      return (*s)[innermost.back()] == (*s)[axis] * sizes[axis];
    };
    if (!innermost.empty() && kinds[innermost.back()] == kinds[axis] &&
        std::ranges::all_of(strides, continues)) {
      merged_sizes.back() *= sizes[axis];
      innermost.back() = axis;
    } else {
      merged_sizes.push_back(sizes[axis]);
      innermost.push_back(axis);
    }
  }
  auto pick = [&](Dims& values) {
    Dims picked;
    for (int64_t axis : innermost) picked.push_back(values[axis]);
    values = picked;
  };
  for (Dims* s : strides) pick(*s);
  pick(kinds);
  sizes = merged_sizes;
}

}  // namespace anydnn
