#pragma once

#include <string_view>

namespace anydnn::runtime {

/// Whether ANYDNN_PROFILE or a Profile object wants kernel timings.
bool profiling();

/// Seconds on the clock that events are placed on.
double profile_clock();

/// Reports one finished kernel.
void profile_kernel(std::string_view device, std::string_view name, double start, double seconds);

}  // namespace anydnn::runtime
