// Matmul, and convolution with both its gradients: one kernel, with different views of its inputs.
#pragma once

#include "kernels/gemm/product.h"
#include "kernels/tile/tiles.h"

namespace anydnn::kernels {

/// A Candidate, by name.
struct GemmConfig {
  int32_t m, n, depth;  // a workgroup's block
  int32_t teams_m, teams_n;
  int32_t buffers;  // two save a barrier per step; more are filled by asynchronous copies
  int32_t matrix_units = 0;
  /// The depth is split until there are this many workgroups per compute unit. 0 never splits.
  int32_t occupancy = 0;

  bool operator==(const GemmConfig&) const = default;
};

/// What follows from a configuration and a product.
struct GemmLayout {
  GemmLayout(const GemmConfig& config, const Product& product, const Capabilities& capabilities);

  int accumulator_registers() const;  // for each thread

  /// How a factor's block lies in shared memory: as it does in the buffer.
  struct Block {
    bool depth_along_rows;
    int rows, columns;
  };

  GemmConfig config;
  TileFormat format;
  int threads;
  int team_m, team_n;
  Block left, right;
  int left_packs, stage_packs;
  int drain_columns, drain_packs;
  int shared_packs;
  int64_t blocks_m, blocks_n;
  int64_t splits = 1;
  int64_t chunk;  // the depth that one workgroup sums
};

std::vector<Candidate> gemm_candidates(const Node& node, const Capabilities& capabilities);

void lower_gemm(const Node& node, const Program& epilogue, const Candidate& candidate,
                Lowering& lowering);

}  // namespace anydnn::kernels
