#include "backends/cpu/walk.h"

#include "backends/cpu/simd.h"
#include "core/integers.h"

namespace anydnn::cpu {
namespace {

constexpr int64_t kLongestShortRun = 16;

/// A part of a block that two strides describe, in the grid and in the dense rows.
struct Patch {
  int64_t strided_offset, dense_offset;
  simd::Strides strided, dense;
  int64_t height, width;
};

/// Patches that are a run of rows high, and a run of columns wide.
template <typename Visit>
void for_each_plain_patch(const Block& block, Range columns, int64_t pitch, const Visit& visit) {
  const simd::Strides steps{block.rows.step(), block.columns.step()};
  const int64_t skipped = columns.first - block.column_range.first;
  const Block part{block.rows, block.row_range, block.columns, columns};
  for_each_crossing(part, [&](Range down, Range across, int64_t offset) {
    const int64_t dense_offset = down.first * pitch + skipped + across.first;
    visit(Patch{offset, dense_offset, steps, {pitch, 1}, down.count, across.count});
  });
}

/// Where a few rows have many short runs each, a patch is a stack of one row's runs.
template <typename Visit>
void for_each_patch(const Block& block, int64_t pitch, const Visit& visit) {
  const Range all = block.column_range;
  const int64_t width = block.columns.run_length(), enough = 4 * block.row_range.count;
  if (width > kLongestShortRun || all.count < enough * width) {
    return for_each_plain_patch(block, all, pitch, visit);
  }
  const Walk runs = block.columns.of_runs();
  if (runs.run_length() < enough) return for_each_plain_patch(block, all, pitch, visit);

  const int64_t first = ceil_div(all.first, width), last = all.end() / width;
  const int64_t head = first * width - all.first;
  for_each_plain_patch(block, {all.first, head}, pitch, visit);
  const simd::Strides steps{runs.step(), block.columns.step()};
  for (int64_t row = 0; row < block.row_range.count; ++row) {
    const int64_t top = block.rows.offset(block.row_range.first + row);
    runs.for_each_run({first, last - first}, [&](int64_t done, int64_t left, int64_t height) {
      visit(Patch{top + left, row * pitch + head + done * width, steps, {width, 1}, height, width});
    });
  }
  for_each_plain_patch(block, {last * width, all.end() - last * width}, pitch, visit);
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

template <typename T>
void Walk::list_offsets(Range range, T* offsets, int64_t base) const {
  for_each_run(range, [=, stride = step()](int64_t done, int64_t start, int64_t length) {
    if (length > kLongestShortRun) {
      return simd::count_kernel(sizeof(T))(offsets + done, base + start, stride, length);
    }
    for (int64_t i = 0; i < length; ++i) offsets[done + i] = base + start + i * stride;
  });
}
template void Walk::list_offsets(Range, int32_t*, int64_t) const;
template void Walk::list_offsets(Range, int64_t*, int64_t) const;

Walk Walk::of_runs() const {
  Walk runs;
  for (int axis = 0; axis < last_; ++axis) runs.then(sizes_[axis], strides_[axis]);
  return runs;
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
  for_each_patch(block, pitch, [&](const Patch& patch) {
    copy(static_cast<std::byte*>(rows) + patch.dense_offset * element_bytes, patch.dense,
         source + patch.strided_offset * element_bytes, patch.strided, patch.height, patch.width);
  });
}

void write_block(std::byte* target, const Block& block, int element_bytes, const void* rows,
                 int64_t pitch) {
  const simd::CopyKernel copy = simd::copy_kernel(element_bytes);
  for_each_patch(block, pitch, [&](const Patch& patch) {
    copy(target + patch.strided_offset * element_bytes, patch.strided,
         static_cast<const std::byte*>(rows) + patch.dense_offset * element_bytes, patch.dense,
         patch.height, patch.width);
  });
}

}  // namespace anydnn::cpu
