// Arithmetic on strides.
#pragma once

#include <optional>

#include "library.h"

namespace anydnn_torch {

struct Layout {
  Ints shape;
  Ints strides;
  int64_t offset = 0;
};

/// Whether two layouts of one shape step alike along every dimension longer than 1.
bool same_strides(Ints shape, Ints a, Ints b);
/// Whether the elements fill a range of memory, each in a place of its own.
bool is_dense(Ints shape, Ints strides);
/// The dimensions from the outermost in memory to the innermost.
Dims outermost_first(Ints strides);

Dims row_major_strides(Ints shape);
Dims channels_last_strides(Ints shape);
/// The dense strides that PyTorch gives the result of an elementwise function of `inputs`.
Dims elementwise_strides(Ints shape, std::span<const Layout> inputs);

struct Placement {
  Dims strides;
  int64_t offset = 0;
};
/// A storage seems to hold the dense layout `seeming`, but its elements really lie at the strides
/// `actual`. This finds where a view of it really lies, if strides can express that.
std::optional<Placement> translate(const Layout& view, const Layout& seeming, Ints actual);

}  // namespace anydnn_torch
