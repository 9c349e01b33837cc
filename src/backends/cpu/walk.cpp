#include "backends/cpu/walk.h"

#include "backends/cpu/simd.h"

namespace anydnn::cpu {
namespace {

/// Calls visit(offset in the grid, offset in the dense rows, rows, columns) for each part of a
/// block that two strides describe.
template <typename Visit>
void for_each_patch(const Block& block, int64_t pitch, const Visit& visit) {
  block.columns.for_each_run(block.column_range, [&](int64_t column, int64_t left, int64_t width) {
    block.rows.for_each_run(block.row_range, [&](int64_t row, int64_t top, int64_t height) {
      visit(top + left, row * pitch + column, height, width);
    });
  });
}

/// The first axis that has a part in the columns, and the size of that part.
std::pair<int, int64_t> find_split(const Dims& sizes, int64_t columns) {
  int axis = sizes.size() - 1;
  while (axis > 0 && columns % sizes[axis] == 0) columns /= sizes[axis--];
  return {axis, columns};
}

}  // namespace

Walk::Walk(const Layout& layout, int first, int last) {
  for (int axis = first; axis < last; ++axis) then(layout.sizes[axis], layout.strides[axis]);
}

Walk& Walk::then(int64_t size, int64_t stride) {
  if (size == 1) return *this;
  if (count_ != 1 && step() != size * stride) sizes_[++last_] = 1;
  sizes_[last_] *= size;
  strides_[last_] = stride;
  count_ *= size;
  return *this;
}

void Walk::list_offsets(Range range, int64_t* offsets, int64_t base) const {
  for_each_run(range, [=, stride = step()](int64_t done, int64_t start, int64_t length) {
    for (int64_t i = 0; i < length; ++i) offsets[done + i] = base + start + i * stride;
  });
}

bool Grid::can_split(const Dims& sizes, int64_t columns) {
  const auto [axis, part] = find_split(sizes, columns);
  return axis < 0 || sizes[axis] % part == 0;
}

Grid Grid::split(const Layout& layout, int64_t columns) {
  const auto [axis, part] = find_split(layout.sizes, columns);
  if (axis < 0) return {};
  Grid grid{Walk(layout, 0, axis), Walk(part, layout.strides[axis])};
  grid.rows.then(layout.sizes[axis] / part, layout.strides[axis] * part);
  for (int i = axis + 1; i < layout.rank(); ++i) {
    grid.columns.then(layout.sizes[i], layout.strides[i]);
  }
  return grid;
}

void read_block(const std::byte* source, const Block& block, int element_bytes, void* rows,
                int64_t pitch) {
  const simd::CopyKernel copy = simd::copy_kernel(element_bytes);
  for_each_patch(block, pitch, [&](int64_t strided, int64_t dense, int64_t height, int64_t width) {
    copy(static_cast<std::byte*>(rows) + dense * element_bytes, {pitch, 1},
         source + strided * element_bytes, {block.rows.step(), block.columns.step()}, height,
         width);
  });
}

void write_block(std::byte* target, const Block& block, int element_bytes, const void* rows,
                 int64_t pitch) {
  const simd::CopyKernel copy = simd::copy_kernel(element_bytes);
  for_each_patch(block, pitch, [&](int64_t strided, int64_t dense, int64_t height, int64_t width) {
    copy(target + strided * element_bytes, {block.rows.step(), block.columns.step()},
         static_cast<const std::byte*>(rows) + dense * element_bytes, {pitch, 1}, height, width);
  });
}

}  // namespace anydnn::cpu
