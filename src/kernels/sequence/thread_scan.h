#pragma once

#include <optional>

#include "kernels/common/kernel_builder.h"

namespace anydnn::kernels {

/// Scans one value from each thread, within teams of a workgroup. All its threads must take part.
class ThreadScan {
 public:
  struct Result {
    Value before;  // of the team's earlier threads
    Value total;
  };

  ThreadScan(KernelBuilder& b, ReduceOp op) : b_(b), op_(op) {}

  /// A team is `count` threads that lie `spacing` apart, both powers of two.
  Result operator()(Value value, int count, int spacing = 1);

 private:
  KernelBuilder& b_;
  ReduceOp op_;
  std::optional<ir::Shared> shared_;
};

}  // namespace anydnn::kernels
