#pragma once

#include "backends/cuda/context.h"
#include "runtime/itinerary.h"

namespace anydnn::cuda {

struct DeviceMemory : runtime::Memory {
  Pointer address = 0;
};

inline Pointer pointer_to(runtime::Address place) {
  return place.memory ? static_cast<DeviceMemory*>(place.memory)->address + place.offset : 0;
}

/// Dispatches that can be launched one by one, or as graphs.
///
/// Arguments are kernel parameters, which cost a kernel neither a register nor a load, as a table
/// in device memory would. A graph's node is updated only when its arguments have changed, and the
/// pool tends to repeat its addresses. Runs in flight keep the arguments that they started with.
class Script {
 public:
  Script(const Context& context, std::vector<runtime::Dispatch> dispatches);

  const runtime::Itinerary& itinerary() const { return itinerary_; }

  /// Sets the arguments of the runs that follow.
  void bind(const runtime::Bindings& bindings);
  /// Launches one kernel after the other. `marks` gets an event after each dispatch.
  void launch_each(std::vector<Event>* marks = nullptr);
  /// Builds the graphs, or brings them up to date.
  void prepare_replay();
  /// Short launches that no barrier separates run side by side, where that pays.
  void replay();

 private:
  struct Launch {
    runtime::Piece piece;
    KernelNode kernel;
    std::vector<uint64_t> words;  // one per parameter, in its low end
    std::vector<void*> parameters;
    GraphNode node = nullptr;
    bool changed = false;  // since its node was written
  };

  /// One submission.
  struct Graph {
    std::vector<Launch> launches;
    Owned<GraphHandle> source = {nullptr, nullptr};  // its nodes name those of `exec`
    Owned<GraphExec> exec = {nullptr, nullptr};
  };

  /// In seconds.
  struct Estimate {
    double total = 0, longest = 0;
  };

  const runtime::Dispatch& dispatch_of(const Launch& launch) const {
    return itinerary_.dispatches()[launch.piece.dispatch];
  }
  void build(Graph& graph) const;
  Estimate estimate(std::span<const Launch> launches) const;
  // These add a wave after the nodes in `ends`, and put its own last nodes there.
  void add_branches(GraphHandle graph, std::span<Launch> wave, std::vector<GraphNode>& ends) const;
  void add_chain(GraphHandle graph, std::span<Launch> wave, std::vector<GraphNode>& ends) const;
  bool is_worth_a_graph() const { return itinerary_.dispatches().size() > 1; }

  const Context& context_;
  const Driver& driver_ = context_.driver;
  const runtime::Itinerary itinerary_;
  std::vector<Graph> graphs_;
};

}  // namespace anydnn::cuda
