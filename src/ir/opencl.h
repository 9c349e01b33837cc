#pragma once

#include <string>
#include <vector>

#include "ir/kernel.h"

namespace anydnn::ir {

/// How a kernel receives its arguments in OpenCL C. The entry point takes a buffer for each pointer
/// parameter, in order, and then one block. That holds the pointers' 64-bit offsets into their
/// buffers, the scalars, and a 32-bit number that is added to the workgroup's id, so that a launch
/// can be dispatched in pieces.
struct OpenclArguments {
  /// What every device can pass by value.
  static constexpr uint32_t kPortableBytes = 1024;

  explicit OpenclArguments(const Kernel& kernel);

  struct Field {
    uint32_t offset, bytes;
  };
  std::vector<Field> fields;  // one per parameter
  uint32_t first_group_offset = 0;
  uint32_t block_bytes = 0;
  uint32_t buffers = 0;
  /// The block is too long to pass by value, and is passed as one more buffer.
  bool block_in_buffer = false;
};

struct OpenclOptions {
  /// Ten times the compute capability of an NVIDIA GPU, whose compiler accepts inline PTX. Without
  /// it, subgroups are those of cl_intel_subgroups.
  int compute_capability = 0;
};

inline constexpr const char* kOpenclEntryPoint = "run";

/// A program in OpenCL C 1.2.
std::string print_opencl(const Kernel& kernel, const OpenclOptions& options);

}  // namespace anydnn::ir
