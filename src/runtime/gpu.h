#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/kernel.h"
#include "runtime/device.h"

namespace anydnn::runtime {

/// A kernel that a driver has compiled. It lives as long as its device.
struct CompiledKernel {
  virtual ~CompiledKernel() = default;

  size_t parameters = 0;
};

struct Dispatch {
  const CompiledKernel* kernel = nullptr;
  std::string name;                     // for profiles
  uint32_t groups = 1;                  // workgroups, on one axis of any length
  std::vector<ir::Argument> arguments;  // one per parameter of the kernel
  bool barrier = true;                  // waits for the dispatches before it
  double flops = 0;                     // these two estimate how long it runs
  double bytes = 0;
};

/// What a recording's arguments refer to, for one run.
struct Bindings {
  std::span<const Address> buffers;
  std::span<const uint64_t> scalars;
};

/// Dispatches in the driver's own form. It may be destroyed while it runs.
struct Recording {
  virtual ~Recording() = default;
};

/// A device that runs kernels. It knows no tensor operation.
class Gpu : public Device {
 public:
  Gpu* gpu() override { return this; }

  /// Names the chip, driver and capabilities, for keys in the disk cache.
  virtual const std::string& identity() const = 0;

  /// Compiles in parallel whatever is in neither the memory cache nor the disk cache. A kernel
  /// that the compiler or driver refuses gives null, and its message goes to `error`.
  virtual std::vector<const CompiledKernel*> compile(std::span<const ir::Kernel* const> kernels,
                                                     std::string& error) = 0;

  virtual std::unique_ptr<Recording> record(std::vector<Dispatch> dispatches) = 0;
  /// Queues a run, in as many submissions as keep each under the driver's watchdog. Waits only
  /// when the host is several runs ahead of the device.
  virtual void submit(Recording& recording, const Bindings& bindings) = 0;
  /// Runs and waits, out of the profiler's sight. Returns the seconds spent on the device.
  virtual double time(Recording& recording, const Bindings& bindings) = 0;

  /// Lets submitted work finish, as the process exits. It must not wait for a lock, because a
  /// signal handler may have called exit().
  virtual void drain() noexcept {}

 protected:
  /// The last step of a back end's constructor: drops matrix units that do not work, and has the
  /// device drained at exit. From then on it must never be destroyed.
  void finish_opening();
};

}  // namespace anydnn::runtime
