// Placeholder addresses. PyTorch tells storages apart by them, and pickling makes tensors from
// them. They are not canonical, so code that follows one faults rather than corrupts.
#pragma once

#include <cstddef>

namespace anydnn_torch {

class Buffer;

/// The start of a range that no other live buffer has.
void* claim_address(Buffer& buffer, size_t bytes);
void release_address(const void* start);

struct Place {
  Buffer& buffer;
  size_t offset;  // in bytes
};
/// Throws unless the address is within a claimed range.
Place find_address(const void* address);

}  // namespace anydnn_torch
