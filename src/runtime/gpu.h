#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "anydnn/error.h"
#include "ir/kernel.h"
#include "runtime/device.h"

namespace anydnn::runtime {

/// A kernel that a driver has compiled. It lives as long as its device.
struct CompiledKernel {
  virtual ~CompiledKernel() = default;

  size_t parameters = 0;
};

/// A prepared call into a vendor's library. It outlives the recordings that refer to it.
class LibraryCall {
 public:
  virtual ~LibraryCall() = default;

  /// Queues the work on `stream`, with the device's context current, or throws an Error. Each word
  /// is an address or a scalar's bits. A stream capture of it holds while the words stay the same.
  virtual void run(void* stream, std::span<const uint64_t> words) const = 0;
};

/// A kernel's launch, or a library's call.
struct Dispatch {
  const CompiledKernel* kernel = nullptr;
  std::string name;                     // for profiles
  uint32_t groups = 1;                  // workgroups, on one axis of any length
  std::vector<ir::Argument> arguments;  // one per parameter of the kernel
  bool barrier = true;                  // waits for the dispatches before it
  double flops = 0;                     // these two estimate how long it runs
  double bytes = 0;
  const LibraryCall* call = nullptr;  // in place of `kernel`, with one group
};

/// What submit() and time() throw if a call fails. The dispatches before it have been queued, and
/// none after it. Dispatches without workgroups are not counted.
struct CallFailure : Error {
  CallFailure(size_t dispatch, const std::string& message)
      : Error(ErrorKind::Device, message), dispatch(dispatch) {}
  size_t dispatch;
};

/// The vendor's own interface under a device, which the vendor's libraries work through.
struct NativeApi {
  std::string name;          // "cuda" or "hip"
  int major_version = 0;     // of CUDA as the driver reports it, or of HIP
  std::string architecture;  // "sm_90", "gfx1030"
  /// Runs `work` with the device's context current. Any thread may call it, and it holds no lock.
  std::function<void(const std::function<void()>& work)> in_context;
};

/// What a recording's arguments refer to, for one run.
struct Bindings {
  std::span<const Address> buffers;
  std::span<const uint64_t> scalars;
  /// A download comes at once, so the run may wait for it and share its submission.
  bool precedes_download = false;
};

/// Dispatches in the driver's own form. It may be destroyed while it runs.
struct Recording {
  virtual ~Recording() = default;

  /// How much of a run is queued, in the back end's own units. It is 0 unless submit() has thrown.
  size_t progress = 0;
};

/// A device that runs kernels. It knows no tensor operation.
class Gpu : public Device {
 public:
  Gpu* gpu() override { return this; }

  /// Names the chip, driver and capabilities, for keys in the disk cache.
  virtual const std::string& identity() const = 0;

  virtual bool compiles_in_parallel() const { return true; }
  /// Whether its cores slow down when idle, and take a while under load to speed up again.
  virtual bool dozes() const { return false; }

  /// Null unless the device can run a LibraryCall.
  virtual const NativeApi* native_api() const { return nullptr; }

  /// Compiles in parallel whatever is in neither the memory cache nor the disk cache. A kernel
  /// that the compiler or driver refuses gives null, and its message goes to `error`. A lack of
  /// memory is thrown.
  virtual std::vector<const CompiledKernel*> compile(std::span<const ir::Kernel* const> kernels,
                                                     std::string& error) = 0;

  virtual std::unique_ptr<Recording> record(std::vector<Dispatch> dispatches) = 0;
  /// Queues a run, in as many submissions as keep each under the driver's watchdog. Waits only
  /// when the host is several runs ahead of the device. After it has thrown, a call with the same
  /// bindings goes on from the recording's `progress`.
  virtual void submit(Recording& recording, const Bindings& bindings) = 0;
  /// Runs and waits, out of the profiler's sight. Returns the seconds spent on the device.
  virtual double time(Recording& recording, const Bindings& bindings) = 0;

  /// Lets submitted work finish, as the process exits. It must not wait for a lock, because a
  /// signal handler may have called exit().
  virtual void drain() noexcept {}

 protected:
  /// The last step of a back end's constructor: turns off what fails the self-test, and has the
  /// device drained at exit. From then on it must never be destroyed.
  void finish_opening();
};

}  // namespace anydnn::runtime
