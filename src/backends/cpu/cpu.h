#pragma once

#include <memory>
#include <span>

#include "core/task.h"
#include "runtime/device.h"

namespace anydnn::cpu {

std::unique_ptr<runtime::Device> make_device();

/// What a task's slots refer to, for one run.
struct Arguments {
  std::span<std::byte* const> buffers;
  std::span<const uint64_t> scalars;
  IndexFault* fault = nullptr;
};

/// A task, prepared once and run many times, by one thread at a time.
class Kernel {
 public:
  virtual ~Kernel() = default;
  /// Returns when the work is done.
  virtual void run(const Arguments& arguments) = 0;
};

std::unique_ptr<Kernel> prepare(const Task& task);

}  // namespace anydnn::cpu
