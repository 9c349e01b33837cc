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
  const simd::GatherKernel vectorised = simd::gather_kernel(sizeof(Index));

  const auto gather_run = [=, &gather, &arguments](const std::byte* table, const Index* indices,
                                                   int64_t length, std::byte* out) {
    if (has_one_index(indices, length) && *indices >= 0 && *indices < limit) {
      std::memcpy(out, table + *indices * stride * kBytes, length * kBytes);
      return;
    }
    for (int64_t i = has_one_table ? vectorised(out, table, indices, limit, length) : 0; i < length;
         ++i) {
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
  for_each_crossing(block, [&](Range part_rows, Range columns, int64_t offset) {
    for (int64_t i = 0; i < part_rows.count; ++i) {
      const int64_t row = part_rows.first + i;
      gather_run(table + (offset + i * block.rows.step()) * kBytes,
                 indices + row * steps.row + columns.first * steps.column, columns.count,
                 rows + (row * block.column_range.count + columns.first) * kBytes);
    }
  });
}

template <typename Index>
auto gather_of(int element_bytes) {
  switch (element_bytes) {
    case 1: return gather_as<1, Index>;
    case 2: return gather_as<2, Index>;
    case 4: return gather_as<4, Index>;
    default: return gather_as<8, Index>;
  }
}

}  // namespace

void gather_block(const Value& gather, const Block& block, const BlockIndices& indices,
                  const Arguments& arguments, std::byte* out) {
  const auto run =
      indices.bytes == 4 ? gather_of<int32_t>(gather.bytes) : gather_of<int64_t>(gather.bytes);
  run(gather, block, indices, arguments, out);
}

}  // namespace anydnn::cpu
