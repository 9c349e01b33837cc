#pragma once

#include "core/settings.h"
#include "runtime/gpu.h"

namespace anydnn::runtime {

/// Opens afresh the best device of a back end, as if the environment held `chosen`.
Gpu& open_gpu(std::string_view backend, const Settings& chosen);

}  // namespace anydnn::runtime
