// Every function and cast of elements, as loops over dense arrays.
#pragma once

#include "backends/cpu/simd.h"
#include "backends/cpu/walk.h"

namespace anydnn::cpu {

using simd::MapKernel;

/// The size of a value of `type` while it is computed with.
constexpr int held_bytes(DType type) { return size_of(type) == 8 ? 8 : 4; }

/// `type` is the compute type of the arguments, not counting the condition of Where.
MapKernel map_kernel(MapOp op, DType type);

/// From one compute type to compute_type(to), such that narrowing then completes the cast to `to`.
/// Null if there is nothing to do.
MapKernel cast_kernel(DType from, DType to);

/// read_block() and write_block() for rows in the compute type of `type`.
void read_widened(const std::byte* source, const Block& block, DType type, void* rows,
                  int64_t pitch);
void write_narrowed(std::byte* target, const Block& block, DType type, const void* rows);

/// Calls visit(T{}) with the C++ type that holds the compute type of `type`.
template <typename Visit>
auto with_held_type(DType type, const Visit& visit) {
  if (type == DType::Float64) return visit(double{});
  if (is_floating(type)) return visit(float{});
  if (type == DType::Int64) return visit(int64_t{});
  return visit(int32_t{});
}

/// The same, with the type in which sums and products wrap without undefined behaviour.
template <typename Visit>
auto with_wrapping_type(DType type, const Visit& visit) {
  if (type == DType::Float64) return visit(double{});
  if (is_floating(type)) return visit(float{});
  if (type == DType::Int64) return visit(uint64_t{});
  return visit(uint32_t{});
}

}  // namespace anydnn::cpu
