#include "backends/cuda_hip/driver.h"

#include "core/fail.h"

namespace anydnn::cuda_hip {

void Driver::check(Status status, const char* action) const {
  if (status == kSuccess) return;
  const char* reason = error_text(status);
  fail(status == kOutOfMemory ? ErrorKind::OutOfMemory : ErrorKind::Device,
       "{}: could not {}: {} (error {})", name, action, reason ? reason : "no reason given",
       status);
}

}  // namespace anydnn::cuda_hip
