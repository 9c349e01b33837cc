#pragma once

#include <vector>

#include "runtime/device.h"

namespace anydnn::graph {

/// The buffers of one run under testing::set_guarded().
class Guards {
 public:
  explicit Guards(runtime::Device& device) : device_(device) {}

  /// Allocates `block`, and returns the address of `bytes` of NaN between guard bytes.
  runtime::Address allocate(uint64_t bytes, runtime::Block& block);
  /// Waits for the device.
  bool intact() const;

 private:
  runtime::Device& device_;
  std::vector<runtime::Address> guards_;
};

}  // namespace anydnn::graph
