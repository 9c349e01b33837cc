#pragma once

#include "backends/cuda_hip/rtc.h"

namespace anydnn::cuda {

/// NVIDIA's run-time compiler, which gives cubins.
class Nvrtc : public cuda_hip::Rtc {
 public:
  /// The first installed NVRTC that knows the chip and is no newer than the driver's major version.
  /// If there is none, it throws and says what to install.
  static Nvrtc find(int compute_capability, int driver_major);

 private:
  explicit Nvrtc(const runtime::Library& library);
  /// False if it cannot compile for the chip.
  bool aim_at(const runtime::Library& library, int compute_capability);

  int major_ = 0, minor_ = 0;
};

}  // namespace anydnn::cuda
