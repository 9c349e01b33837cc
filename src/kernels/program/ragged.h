// Rows along a program's last axis that start or end inside a vector, as those of an odd length
// do. Their aligned middle is taken in vectors, and the few elements at either edge singly.
#pragma once

#include "kernels/common/kernel_builder.h"

namespace anydnn::kernels {

struct Raggedness {
  const Operand* leader;  // the operand whose alignment the vectors follow
  int width;

  /// How many elements of `operand` one access can take, within such a vector.
  int access_width(const Operand& operand) const;
  /// A row has no more elements at its edges than this.
  int edge_elements() const { return 2 * width; }
};

/// Nothing where plain vectors do as well, or the rows are too short to gain.
std::optional<Raggedness> find_raggedness(const Program& program);

class RaggedRow {
 public:
  /// `coordinates` are those of the row's first element.
  RaggedRow(KernelBuilder& b, const Raggedness& raggedness, const Values& coordinates);

  /// The place of an element at the edges. It is `length` or more if there are not so many.
  Value edge(Value number) const { return select(number < first, number, number + middle); }

  Value length;
  Value first, middle;  // where the vectors start, and how many elements they hold
};

}  // namespace anydnn::kernels
