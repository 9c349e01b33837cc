#include "backends/cuda/script.h"

#include <algorithm>
#include <utility>

#include "backends/cuda/compiler.h"
#include "ir/cuda.h"

namespace anydnn::cuda {
namespace {

constexpr uint32_t kMostGroups = INT32_MAX;
constexpr const char* kBuilding = "build a graph";

// Rough figures for an H100. They only decide the shape of a graph.
constexpr double kSecondsPerLaunch = 1.2e-6, kFlopRatePerUnit = 2e12, kByteRatePerUnit = 2e10;
/// What a fork and a join cost.
constexpr double kSecondsToBranch = 6e-6;
/// Graphs with such kernels fill the device anyway, and branches slowed ResNet-50's by a sixth.
constexpr double kLongKernelSeconds = 40e-6;

uint64_t value_of(const ir::Argument& argument, const runtime::Bindings& bindings) {
  switch (argument.kind) {
    case ir::Argument::Kind::Buffer:
      return pointer_to(bindings.buffers[argument.slot] + argument.value);
    case ir::Argument::Kind::Scalar: return bindings.scalars[argument.slot];
    default: return argument.value;
  }
}

}  // namespace

Script::Script(const Context& context, std::vector<runtime::Dispatch> dispatches)
    : context_(context),
      itinerary_(std::move(dispatches), context.chip.device_class,
                 context.chip.capabilities.compute_units, kMostGroups) {
  for (const std::vector<runtime::Piece>& pieces : itinerary_.submissions()) {
    Graph& graph = graphs_.emplace_back();
    graph.launches.reserve(pieces.size());
    for (const runtime::Piece& piece : pieces) {
      const auto& loaded =
          static_cast<const LoadedKernel&>(*itinerary_.dispatches()[piece.dispatch].kernel);
      Launch& launch = graph.launches.emplace_back();
      launch.piece = piece;
      launch.words.resize(loaded.parameters);
      launch.words.push_back(piece.first_group);
      for (uint64_t& word : launch.words) launch.parameters.push_back(&word);
      launch.kernel = {loaded.function,
                       {piece.groups, 1, 1},
                       {loaded.threads, 1, 1},
                       loaded.shared_bytes,
                       launch.parameters.data()};
    }
  }
}

void Script::bind(const runtime::Bindings& bindings) {
  itinerary_.check(bindings);
  for (Graph& graph : graphs_) {
    for (Launch& launch : graph.launches) {
      const auto& arguments = dispatch_of(launch).arguments;
      for (size_t i = 0; i < arguments.size(); ++i) {
        const uint64_t value = value_of(arguments[i], bindings);
        launch.changed |= std::exchange(launch.words[i], value) != value;
      }
    }
  }
}

void Script::launch_each(std::vector<Event>* marks) {
  for (const Graph& graph : graphs_) {
    for (const Launch& launch : graph.launches) {
      const KernelNode& kernel = launch.kernel;
      driver_.check(
          driver_.launch(kernel.function, kernel.grid[0], 1, 1, kernel.block[0], 1, 1,
                         kernel.shared_bytes, context_.stream, kernel.parameters, nullptr),
          "launch a kernel");
      if (marks && launch.piece.first_group + launch.piece.groups == dispatch_of(launch).groups) {
        marks->emplace_back(context_, Event::Timed::Yes);
      }
    }
  }
}

Script::Estimate Script::estimate(std::span<const Launch> launches) const {
  const double units = context_.chip.capabilities.compute_units;
  Estimate result;
  for (const Launch& launch : launches) {
    const runtime::Dispatch& dispatch = dispatch_of(launch);
    const double work =
        std::max(dispatch.flops / kFlopRatePerUnit, dispatch.bytes / kByteRatePerUnit);
    const double seconds = kSecondsPerLaunch + work / units;
    result.total += seconds;
    result.longest = std::max(result.longest, seconds);
  }
  return result;
}

void Script::add_branches(GraphHandle graph, std::span<Launch> wave,
                          std::vector<GraphNode>& ends) const {
  if (ends.size() > 1) {  // one node for the barrier, instead of an edge for every pair
    GraphNode barrier = nullptr;
    driver_.check(driver_.add_empty_node(&barrier, graph, ends.data(), ends.size()), kBuilding);
    ends = {barrier};
  }
  const std::vector<GraphNode> before = std::exchange(ends, {});
  for (Launch& launch : wave) {
    driver_.check(
        driver_.add_kernel_node(&launch.node, graph, before.data(), before.size(), &launch.kernel),
        kBuilding);
    ends.push_back(launch.node);
  }
}

void Script::add_chain(GraphHandle graph, std::span<Launch> wave,
                       std::vector<GraphNode>& ends) const {
  const bool can_start_early =
      driver_.add_edges && context_.chip.compute_capability >= ir::kFirstWithEarlyStart;
  for (Launch& launch : wave) {
    const bool early = can_start_early && ends.size() == 1;
    driver_.check(driver_.add_kernel_node(&launch.node, graph, ends.data(), early ? 0 : ends.size(),
                                          &launch.kernel),
                  kBuilding);
    const EarlyStartEdge edge;
    if (early)
      driver_.check(driver_.add_edges(graph, ends.data(), &launch.node, &edge, 1), kBuilding);
    ends = {launch.node};
  }
}

void Script::build(Graph& graph) const {
  GraphHandle source = nullptr;
  driver_.check(driver_.create_graph(&source, 0), kBuilding);
  graph.source = {source, driver_.destroy_graph};

  const bool may_branch = estimate(graph.launches).longest < kLongKernelSeconds;
  auto waits = [&](const Launch& launch) { return dispatch_of(launch).barrier; };
  std::vector<GraphNode> ends;
  for (auto first = graph.launches.begin(); first != graph.launches.end();) {
    const std::span wave(first, std::find_if(first + 1, graph.launches.end(), waits));
    const auto [total, longest] = estimate(wave);
    const bool branches = may_branch && total - longest > kSecondsToBranch;
    branches ? add_branches(source, wave, ends) : add_chain(source, wave, ends);
    first += std::ssize(wave);
  }
  GraphExec exec = nullptr;
  driver_.check(driver_.instantiate(&exec, source, 0), kBuilding);
  graph.exec = {exec, driver_.destroy_exec};
  for (Launch& launch : graph.launches) launch.changed = false;
}

void Script::prepare_replay() {
  if (!is_worth_a_graph()) return;
  for (Graph& graph : graphs_) {
    if (!graph.exec) build(graph);
    for (Launch& launch : graph.launches) {
      if (!launch.changed) continue;
      driver_.check(driver_.update_kernel_node(graph.exec.get(), launch.node, &launch.kernel),
                    "update a graph");
      launch.changed = false;
    }
  }
}

void Script::replay() {
  if (!is_worth_a_graph()) return launch_each();
  for (const Graph& graph : graphs_) {
    driver_.check(driver_.launch_graph(graph.exec.get(), context_.stream), "launch a graph");
  }
}

}  // namespace anydnn::cuda
