// Which thread of a subgroup holds which element of a matrix unit's operands, as data.
#pragma once

#include <vector>

#include "core/capabilities.h"
#include "ir/value.h"

namespace anydnn::ir {

/// In a factor, the column is the depth: the right factor is described transposed.
struct Place {
  int row = 0, column = 0;

  bool operator==(const Place&) const = default;
};

/// An element's place is a sum of steps: one for each set bit in the number of its thread, and one
/// for each in its number within that thread.
struct Spread {
  std::vector<Place> lane_steps, element_steps;

  int elements() const { return 1 << element_steps.size(); }
  Place place(int lane, int element) const;
  /// How many of a thread's elements, up to `limit`, follow each other in the direction of `step`.
  int run_length(Place step, int limit) const;
};

struct RegisterLayout {
  Spread left, right, result;
  /// How many instructions make one product. They share the left factor, and take equal runs of the
  /// elements of the right factor and of the result.
  int instructions = 1;
  /// Op::LaneLoadBlocks loads a factor, each word of which is one block.
  bool loads_blocks = false;
};

RegisterLayout register_layout(MatrixLayout layout);

/// Records one product of the matrix unit, on this thread's words of each operand.
Values multiply_in_lanes(const RegisterLayout& layout, const Values& left, const Values& right,
                         const Values& sum);

}  // namespace anydnn::ir
