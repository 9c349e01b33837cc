#pragma once

#include "kernels/lower.h"

namespace anydnn::kernels {

/// MaxPool, AvgPool and their gradients.
void lower_pool(const Node& node, Lowering& lowering);

/// Whether a convolution, or a gradient of one, has several groups that are too small for tiles.
/// Depthwise ones do.
bool has_small_groups(const Node& node);
std::vector<Candidate> small_group_candidates(const Task& task, const Capabilities& capabilities);
void lower_small_groups(const Node& node, const Program& epilogue, const Candidate& candidate,
                        Lowering& lowering);

}  // namespace anydnn::kernels
