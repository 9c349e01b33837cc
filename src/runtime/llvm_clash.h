#pragma once

namespace anydnn::runtime {

/// Throws if the driver that holds `address` compiles with an LLVM that another has damaged. The
/// dynamic linker merges some statics of all the LLVMs in a process that GCC built, whatever their
/// versions, and those that were loaded later then abort.
void refuse_clashing_llvm(const void* address);

}  // namespace anydnn::runtime
