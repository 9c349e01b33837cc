#pragma once

#include "ir/kernel.h"

namespace anydnn::ir {

/// Throws unless types agree, every value is used within its block, and every thread of a
/// workgroup reaches every barrier: some GPUs hang otherwise.
void verify(const Kernel& kernel);

}  // namespace anydnn::ir
