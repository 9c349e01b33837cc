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

enum class OpenclSubgroups : uint8_t {
  Intel,          // cl_intel_subgroups, pinned with cl_intel_required_subgroup_size
  KhronosPinned,  // cl_khr_subgroup_shuffle, pinned likewise
  Khronos,        // the same, on a chip that has one width
  Amd,            // built-ins of AMD's compiler, whose drivers have no extension for shuffles
};

struct OpenclOptions {
  /// Ten times the compute capability of an NVIDIA GPU, whose compiler accepts inline PTX.
  int compute_capability = 0;
  /// On other GPUs.
  OpenclSubgroups subgroups = OpenclSubgroups::Intel;
  /// Intel's compiler may double a thread's registers where a kernel would spill.
  bool large_registers = false;

  /// For clBuildProgram().
  std::string build_options() const;
};

inline constexpr const char* kOpenclEntryPoint = "run";

/// A program in OpenCL C 1.2, or 3.0 with Khronos's subgroups.
std::string print_opencl(const Kernel& kernel, const OpenclOptions& options);

}  // namespace anydnn::ir
