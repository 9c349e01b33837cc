#pragma once

#include <cstdint>
#include <vector>

#include "anydnn/dtype.h"

namespace anydnn {

/// A product that a subgroup's matrix unit computes: [m, k] times [k, n], added into float32.
struct MatrixUnit {
  DType input;
  int m, n, k;
};

/// Which thread holds which element of a matrix unit's operands.
enum class MatrixLayout : uint8_t {
  Opaque,       // only the driver knows
  NvidiaMma,    // as in PTX's mma.m16n8k16, two of which make a unit of 16 by 16 by 16
  AmdRdna3,     // WMMA, in waves of 32
  AmdRdna4,     // likewise
  AmdCdna,      // MFMA, in waves of 64
  IntelDpas8,   // in subgroups of 8
  IntelDpas16,  // in subgroups of 16
};

/// Chips whose kernels start from the same configurations. It never decides what is valid.
enum class ChipFamily : uint8_t {
  Other,
  Nvidia,
  Polaris,  // and earlier GCN
  Vega,
  Rdna2,  // and RDNA1
  Rdna3,  // and later
  Cdna,
  Intel,
  Apple,
  Mali,
};

/// What a device can do, after ANYDNN_DISABLE and ANYDNN_LIMITS. These choose every code path.
struct Capabilities {
  uint64_t largest_allocation = 0;
  bool unified_memory = false;
  bool fp64 = false;

  // The rest describes GPUs.
  int shared_bytes = 0;
  int workgroup_size = 0;
  /// Nonzero if kernels can be pinned to full subgroups of this width, with shuffles.
  int subgroup_size = 0;
  /// One subgroup may pass subgroup barriers that the others skip.
  bool independent_subgroups = true;
  int compute_units = 0;  // an estimate where the driver does not say
  int buffers_per_kernel = 0;
  bool fp16 = false;           // float32 converts to float16 in hardware, rounding to nearest even
  bool bf16 = false;           // and likewise to bfloat16
  bool float_atomics = false;  // float32 atomic add on buffers
  std::vector<MatrixUnit> matrix_units;
  MatrixLayout matrix_layout = MatrixLayout::Opaque;
  /// Matrix fragments can be reduced along rows, and turned from results into inputs, in registers.
  bool matrix_row_operations = false;
  /// Buffers can be copied to shared memory in the background, without passing through registers.
  bool async_copies = false;
  ChipFamily family = ChipFamily::Other;
};

}  // namespace anydnn
