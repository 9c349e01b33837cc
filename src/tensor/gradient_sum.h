#pragma once

#include <vector>

#include "tensor/operation.h"

namespace anydnn::ops {

/// The gradient of one tensor, as its uses contribute to it. Gradients of slices wait to be
/// written side by side, so that none is padded with zeros.
class GradientSum {
 public:
  /// `exclusive` says that nothing else refers to the gradient's storage.
  void add(Array gradient, std::optional<Part> part, bool exclusive);
  /// The total, in the shape of `model`; undefined if nothing was added. It ends the sum.
  Array take(const Array& model);
  /// Whether the total may be kept and written to.
  bool exclusive() const { return exclusive_; }

 private:
  struct Piece {
    Part part;
    Array gradient;
  };

  bool pieces_tile(const Array& model) const;
  /// The whole, if the tiles already lie side by side in one storage.
  Array tiles_in_place(const Array& model) const;

  Array total_;
  std::vector<Piece> pieces_;
  bool exclusive_ = false;
};

}  // namespace anydnn::ops
