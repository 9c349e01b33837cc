// What one session has of anydnn.
#pragma once

#include "plugin/runtime.h"

namespace anydnn_ort {

/// Reads the provider's options, and opens the device.
OrtEp* create_provider(const OrtSessionOptions* options, const OrtLogger* logger);
void release_provider(OrtEp* provider);

}  // namespace anydnn_ort
