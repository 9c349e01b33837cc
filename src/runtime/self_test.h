#pragma once

#include "runtime/gpu.h"

namespace anydnn::runtime {

/// Tries each optional feature in `can` with a small kernel. Those that answer wrongly are taken
/// out of it, and named in `info.reason`. Throws if a kernel that uses none of them fails.
/// Passes are kept in the disk cache, so a sound driver version is tried once.
void self_test(Gpu& gpu, DeviceInfo& info, Capabilities& can);

}  // namespace anydnn::runtime
