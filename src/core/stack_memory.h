#pragma once

#include <cstddef>
#include <memory_resource>

namespace anydnn {

/// Memory for the lists of one call, which seldom outgrow it.
class StackMemory : public std::pmr::monotonic_buffer_resource {
 public:
  StackMemory() : monotonic_buffer_resource(bytes_, sizeof bytes_) {}

 private:
  std::byte bytes_[2048];
};

}  // namespace anydnn
