#pragma once

#include "runtime/gpu.h"
#include "runtime/library.h"

namespace anydnn::libraries::rocm {

/// The rocBLAS that was built for the device's HIP runtime. It throws unless that has kernels for
/// the device's chip, since rocBLAS would abort the process on finding none.
runtime::Library open_rocblas(const runtime::NativeApi& api);

/// The MIOpen beside that rocBLAS, which it calls. Its own file name is the same in every release.
runtime::Library open_miopen(const runtime::NativeApi& api);

}  // namespace anydnn::libraries::rocm
