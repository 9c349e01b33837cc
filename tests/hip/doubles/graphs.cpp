// Graphs. Of the nodes that are ready, the newest runs first, so that a missing edge shows.
#include <algorithm>
#include <utility>

#include "runtime.h"

using namespace doubles;

struct hipGraphNode {
  hipGraph_t graph;
  std::vector<hipGraphNode_t> after;
  std::function<void()> work;
};

struct ihipGraph {
  std::deque<hipGraphNode> nodes;
};

struct hipGraphExec {
  std::vector<std::pair<hipGraphNode_t, std::function<void()>>> steps;
  int runs_in_flight = 0;
};

namespace {

auto steps_of(hipGraph_t graph) {
  decltype(hipGraphExec::steps) steps;
  std::set<hipGraphNode_t> done;
  std::function<void(hipGraphNode_t)> visit = [&](hipGraphNode_t node) {
    if (!done.insert(node).second) return;
    std::for_each(node->after.rbegin(), node->after.rend(), visit);
    steps.emplace_back(node, node->work);
  };
  std::for_each(graph->nodes.rbegin(), graph->nodes.rend(), [&](auto& node) { visit(&node); });
  return steps;
}

std::function<void()> work_of(hipGraph_t child) {
  return [steps = steps_of(child)] {
    for (const auto& [node, work] : steps) work();
  };
}

hipError_t add_node(hipGraphNode_t* node, hipGraph_t graph, const hipGraphNode_t* after,
                    size_t count, std::function<void()> work) {
  EXPECT(node && is_live(graph) && (after || count == 0));
  for (size_t i = 0; i < count; ++i) EXPECT(is_live(after[i]) && after[i]->graph == graph);
  graph->nodes.push_back({graph, {after, after + count}, std::move(work)});
  return hand_out(node, &graph->nodes.back());
}

hipError_t replace_work(hipGraphExec_t exec, hipGraphNode_t node, std::function<void()> work) {
  EXPECT(is_live(exec) && is_live(node));
  const auto step =
      std::ranges::find_if(exec->steps, [&](const auto& each) { return each.first == node; });
  EXPECT(step != exec->steps.end());
  step->second = std::move(work);
  return hipSuccess;
}

}  // namespace

long doubles::graph_launches = 0;

void doubles::add_captured(hipGraph_t graph, std::function<void()> work) {
  std::vector<hipGraphNode_t> after;
  if (!graph->nodes.empty()) after = {&graph->nodes.back()};
  graph->nodes.push_back({graph, after, std::move(work)});
}

hipError_t hipGraphCreate(hipGraph_t* graph, unsigned flags) {
  LOCKED;
  EXPECT(graph && flags == 0);
  return hand_out(graph, new ihipGraph);
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  LOCKED;
  EXPECT(is_live(graph));
  for (hipGraphNode& node : graph->nodes) live<hipGraphNode_t>().erase(&node);
  return destroy(graph);
}

hipError_t hipGraphAddKernelNode(hipGraphNode_t* node, hipGraph_t graph,
                                 const hipGraphNode_t* after, size_t count,
                                 const hipKernelNodeParams* launch) {
  LOCKED;
  std::function<void()> work;
  EXPECT(launch && prepare_launch(*launch, work) == hipSuccess);
  return add_node(node, graph, after, count, std::move(work));
}

hipError_t hipGraphExecKernelNodeSetParams(hipGraphExec_t exec, hipGraphNode_t node,
                                           const hipKernelNodeParams* launch) {
  LOCKED;
  std::function<void()> work;
  EXPECT(launch && prepare_launch(*launch, work) == hipSuccess);
  return replace_work(exec, node, std::move(work));
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* exec, hipGraph_t graph,
                                        unsigned long long flags) {
  LOCKED;
  EXPECT(exec && is_live(graph) && flags == 0);
  return hand_out(exec, new hipGraphExec{steps_of(graph)});
}

hipError_t hipGraphExecDestroy(hipGraphExec_t exec) {
  LOCKED;
  EXPECT(is_live(exec) && exec->runs_in_flight == 0);  // it holds their arguments
  return destroy(exec);
}

hipError_t hipGraphLaunch(hipGraphExec_t exec, hipStream_t stream) {
  LOCKED;
  EXPECT(is_live(exec) && is_live(stream) && stream->is_on_current_card());
  ++exec->runs_in_flight;
  ++graph_launches;
  stream->enqueue([exec, steps = exec->steps] {
    for (const auto& [node, work] : steps) work();
    --exec->runs_in_flight;
  });
  return hipSuccess;
}

// anydnn makes the rest of these calls only to CUDA, whose own have the same signatures and rules.

hipError_t hipGraphAddEmptyNode(hipGraphNode_t* node, hipGraph_t graph, const hipGraphNode_t* after,
                                size_t count) {
  LOCKED;
  return add_node(node, graph, after, count, [] {});
}

hipError_t hipGraphAddChildGraphNode(hipGraphNode_t* node, hipGraph_t graph,
                                     const hipGraphNode_t* after, size_t count, hipGraph_t child) {
  LOCKED;
  EXPECT(is_live(child));
  return add_node(node, graph, after, count, work_of(child));
}

hipError_t hipGraphExecChildGraphNodeSetParams(hipGraphExec_t exec, hipGraphNode_t node,
                                               hipGraph_t child) {
  LOCKED;
  EXPECT(is_live(child));
  if (has_fault("child_topology")) return hipErrorInvalidValue;
  return replace_work(exec, node, work_of(child));
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  LOCKED;
  EXPECT(is_live(stream) && !stream->capturing && mode == hipStreamCaptureModeThreadLocal);
  return hipGraphCreate(&stream->capturing, 0);
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  LOCKED;
  EXPECT(is_live(stream) && stream->capturing && graph);
  *graph = std::exchange(stream->capturing, nullptr);
  return hipSuccess;
}
