// Buffers that outlive their tensors for as long as a queued job names them.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "backends/opencl/api.h"
#include "runtime/gpu.h"

namespace anydnn::opencl {

struct Buffer {
  Owned<cl_mem> handle;
  uint64_t serial = 0;  // unlike a handle, never used again
};

struct TensorMemory : runtime::Memory {
  TensorMemory(std::shared_ptr<const Buffer> made, uint64_t bytes, std::atomic<uint64_t>& allocated)
      : buffer(std::move(made)), allocated(allocated) {
    size = bytes;
    allocated += size;
  }
  ~TensorMemory() override { allocated -= size; }

  const std::shared_ptr<const Buffer> buffer;
  std::atomic<uint64_t>& allocated;
};

struct Place {
  explicit Place(runtime::Address address) : offset(address.offset) {
    if (address.memory) buffer = static_cast<const TensorMemory*>(address.memory)->buffer;
  }

  std::shared_ptr<const Buffer> buffer;  // null for an empty tensor
  uint64_t offset;
};

/// A copy of a run's bindings.
struct Operands {
  explicit Operands(const runtime::Bindings& bindings)
      : buffers(bindings.buffers.begin(), bindings.buffers.end()),
        scalars(bindings.scalars.begin(), bindings.scalars.end()) {}

  std::vector<Place> buffers;
  std::vector<uint64_t> scalars;
};

}  // namespace anydnn::opencl
