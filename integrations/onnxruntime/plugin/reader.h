// Copies what the provider needs out of the runtime's graphs, which last only for a call.
#pragma once

#include "graph/partition.h"
#include "graph/placement.h"
#include "plugin/runtime.h"

namespace anydnn_ort {

/// In topological order.
std::vector<const OrtNode*> nodes_of(const OrtGraph* graph);
Candidate read_candidate(const OrtNode* node);
/// `fused` is the node that stands for `graph`, and gives the order of its inputs and outputs.
Graph read_partition(const OrtGraph* graph, const OrtNode* fused);

}  // namespace anydnn_ort
