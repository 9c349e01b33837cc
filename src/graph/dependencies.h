#pragma once

#include <vector>

#include "graph/trace.h"

namespace anydnn::graph {

/// Has the readers of a 16-bit tensor's float32 copy read the tensor itself, so that what reaches
/// memory between two kernels is the narrow one.
void bypass_widening_casts(Trace& trace);

/// Removes the nodes whose results nothing can read.
void remove_dead_nodes(Trace& trace);

/// How one node is tied to the others, by their positions in the trace.
struct Dependencies {
  std::vector<int> after;      // earlier nodes that it conflicts with
  std::vector<int> consumers;  // later nodes that may read what it writes, in order
};

std::vector<Dependencies> find_dependencies(const Trace& trace);

}  // namespace anydnn::graph
