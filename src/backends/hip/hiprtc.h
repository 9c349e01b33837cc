#pragma once

#include <string_view>

#include "backends/cuda_hip/rtc.h"

namespace anydnn::hip {

inline constexpr int kNewestRocm = 7, kOldestRocm = 5;

/// ROCm's run-time compiler, which gives code objects. It needs no card.
class Hiprtc : public cuda_hip::Rtc {
 public:
  /// The hipRTC of ROCm `major`, for a target such as "gfx1100" or "gfx90a:xnack-". One in
  /// `runtime_folder`, which ends in a slash, comes first. If there is none, or it does not know
  /// the chip, this throws and says what to install.
  static Hiprtc find(std::string_view target, int major, const std::string& runtime_folder = {});

 private:
  Hiprtc(const runtime::Library& library, std::string_view target, int major);
};

}  // namespace anydnn::hip
