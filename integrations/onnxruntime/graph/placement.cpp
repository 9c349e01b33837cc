#include "graph/placement.h"

#include <unordered_map>

#include "operators/operator.h"

namespace anydnn_ort {

std::vector<Placement> place(const std::vector<Candidate>& nodes, anydnn_device* device,
                             bool may_decline, bool is_subgraph) {
  // A node's stage counts how often a path to it has left the device.
  std::vector<Placement> placements(nodes.size());
  std::vector<int> stages(nodes.size());
  std::vector<bool> stage_is_heavy(nodes.size());
  std::unordered_map<std::string_view, size_t> producers;
  bool cpu_has_work = is_subgraph;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = nodes[i].node;
    placements[i].reason = nodes[i].is_taken ? "another provider has it" : refusal_of(node, device);
    const bool is_claimed = placements[i].reason.empty();
    for (const std::string& name : nodes[i].reads) {
      const auto producer = producers.find(name);
      if (name.empty() || producer == producers.end()) continue;
      const bool leaves = !is_claimed && placements[producer->second].reason.empty();
      stages[i] = std::max(stages[i], stages[producer->second] + leaves);
    }
    for (const Port& output : node.outputs) producers[output.name] = i;
    if (is_claimed && operator_for(node)->traits & kHeavy) stage_is_heavy[stages[i]] = true;
    cpu_has_work |= !is_claimed && !nodes[i].is_taken;
  }

  std::unordered_map<int, int> partitions;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!placements[i].reason.empty()) continue;
    if (may_decline && cpu_has_work && !stage_is_heavy[stages[i]]) {
      placements[i].reason = "it lies among nodes on the CPU, and is too light for a transfer";
    } else {
      placements[i].partition = partitions.emplace(stages[i], partitions.size()).first->second;
    }
  }
  return placements;
}

}  // namespace anydnn_ort
