#include "backends/cpu/gather.h"

#include <cstring>

#include "backends/cpu/interpreter.h"

namespace anydnn::cpu {
namespace {

template <int kBytes, typename Index>
void gather_as(const Value& gather, const Block& block, const BlockIndices& all_indices,
               const Arguments& arguments, std::byte* rows) {
  const int64_t limit = gather.limit, stride = gather.stride, step = block.columns.step();
  const simd::Strides steps = all_indices.steps;
  const auto has_one_index = [=](const Index* indices, int64_t length) {
    return step == 1 && (steps.column == 0 || std::equal(indices + 1, indices + length, indices));
  };
  const bool has_one_table = kBytes == 4 && steps.column == 1 && step == 0 && stride == 1;
  const bool picks_rows = kBytes == 4 && steps.column == 0 && steps.row == 1 && step == 1;
  const simd::PickKernel pick = simd::pick_kernel(sizeof(Index));
  const simd::GatherKernel vectorised = simd::gather_kernel(sizeof(Index));

  const auto gather_run = [=, &gather, &arguments](const std::byte* table, const Index* indices,
                                                   int64_t done, int64_t length, std::byte* out) {
    if (has_one_index(indices, length) && *indices >= 0 && *indices < limit) {
      std::memcpy(out, table + *indices * stride * kBytes, length * kBytes);
      return;
    }
    for (int64_t i = done; i < length; ++i) {
      const int64_t index = indices[i * steps.column];
      if (index >= 0 && index < limit) {
        std::memcpy(out + i * kBytes, table + (i * step + index * stride) * kBytes, kBytes);
      } else {
        std::memset(out + i * kBytes, 0, kBytes);
        report_bad_index(arguments, index, limit, gather.label);
      }
    }
  };

  const std::byte* const table = arguments.buffers[gather.slot] + gather.offset * kBytes;
  const auto* const indices = static_cast<const Index*>(all_indices.data);
  const int64_t pitch = block.column_range.count, row_step = block.rows.step();
  for_each_crossing(block, [&](Range part_rows, Range columns, int64_t offset) {
    const int64_t length = columns.count;
    const Index* const first = indices + part_rows.first * steps.row + columns.first * steps.column;
    const auto source = [&](int64_t i) { return table + (offset + i * row_step) * kBytes; };
    const auto target = [&](int64_t i) {
      return rows + ((part_rows.first + i) * pitch + columns.first) * kBytes;
    };
    const int64_t picked =
        picks_rows
            ? pick({target(0), source(0), first, pitch, row_step, part_rows.count, length, limit},
                   stride)
            : 0;
    // Rows that share their indices are gathered together.
    const int64_t height = steps.row == 0 ? part_rows.count : 1;
    for (int64_t top = picked; top < part_rows.count; top += height) {
      const Index* const own = first + top * steps.row;
      const int64_t done =
          has_one_table
              ? vectorised({target(top), source(top), own, pitch, row_step, height, length, limit})
              : 0;
      for (int64_t i = top; done < length && i < top + height; ++i) {
        gather_run(source(i), own, done, length, target(i));
      }
    }
  });
}

template <typename Index>
void list_rows(const Value& gather, const Block& block, const BlockIndices& all_indices,
               const Arguments& arguments, std::byte* out) {
  static const std::array<int64_t, kMostTileColumns> zeros = {};
  const auto* const indices = static_cast<const Index*>(all_indices.data);
  auto* const list = reinterpret_cast<const void**>(out);
  const int64_t bytes = gather.bytes, stride = gather.stride, row_step = block.rows.step();
  const std::byte* const table =
      arguments.buffers[gather.slot] + (gather.offset + block.column_range.first) * bytes;
  block.rows.for_each_run(block.row_range, [&](int64_t done, int64_t top, int64_t height) {
    for (int64_t i = 0; i < height; ++i) {
      const int64_t index = indices[done + i];
      if (index >= 0 && index < gather.limit) {
        list[done + i] = table + (top + i * row_step + index * stride) * bytes;
      } else {
        list[done + i] = zeros.data();
        report_bad_index(arguments, index, gather.limit, gather.label);
      }
    }
  });
}

template <typename Index>
auto gather_of(const Value& gather) {
  if (gather.lists_rows) return list_rows<Index>;
  switch (gather.bytes) {
    case 1: return gather_as<1, Index>;
    case 2: return gather_as<2, Index>;
    case 4: return gather_as<4, Index>;
    default: return gather_as<8, Index>;
  }
}

}  // namespace

void gather_block(const Value& gather, const Block& block, const BlockIndices& indices,
                  const Arguments& arguments, std::byte* out) {
  const auto run = indices.bytes == 4 ? gather_of<int32_t>(gather) : gather_of<int64_t>(gather);
  run(gather, block, indices, arguments, out);
}

}  // namespace anydnn::cpu
