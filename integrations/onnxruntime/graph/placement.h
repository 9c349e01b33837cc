// Decides which nodes of a graph the provider takes, and in which partitions.
#pragma once

#include "operators/node.h"

namespace anydnn_ort {

struct Placement {
  static constexpr int kCpu = -1;
  int partition = kCpu;  // counted from 0
  std::string reason;    // why it is left to the CPU
};

struct Candidate {
  Node node;
  std::vector<std::string> reads;  // its inputs, and the values that its subgraphs use
  bool is_taken;                   // by a provider that came earlier
};

/// `nodes` are in topological order. Each partition is as large as it can be while no path leaves
/// it and comes back. With `may_decline`, where the CPU has work in the graph anyway, it also gets
/// the partitions that would cost more in transfers than they save.
std::vector<Placement> place(const std::vector<Candidate>& nodes, anydnn_device* device,
                             bool may_decline, bool is_subgraph);

}  // namespace anydnn_ort
