// What CUDA's driver API and HIP's runtime have in common, declared here so that building needs
// neither toolkit. The constants have the same values in both.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

namespace anydnn::cuda_hip {

using Status = int;
using Pointer = uint64_t;  // to device memory
using Stream = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using GraphHandle = struct OpaqueGraph*;
using GraphNode = struct OpaqueNode*;
using GraphExec = struct OpaqueExec*;

inline constexpr Status kSuccess = 0, kOutOfMemory = 2, kNotReady = 600;
inline constexpr unsigned kNonBlockingStream = 1, kEventWithoutTiming = 2;
inline constexpr int kMostDynamicSharedBytes = 8;  // an attribute of a function
inline constexpr int kCaptureOnThisThread = 1;     // a mode of stream capture

/// Laid out as CUDA_KERNEL_NODE_PARAMS_v1.
struct KernelNode {
  Function function = nullptr;
  std::array<unsigned, 3> grid = {1, 1, 1}, block = {1, 1, 1};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
};

/// CUgraphEdgeData, for an edge whose later kernel may start early and waits by itself.
struct EarlyStartEdge {
  uint8_t from_port = 1, to_port = 0, type = 1;
  std::array<uint8_t, 5> reserved = {};
};

/// Makes one card the thread's current one for a while. Neither call throws.
struct CardSwitch {
  /// Gives what leave() needs to undo it, or nothing if there is nothing to undo.
  std::function<std::optional<int>()> enter;
  std::function<void(int)> leave;
};

/// The back end reaches a driver only through this table. An entry is a std::function where one
/// of the two drivers needs its arguments rearranged.
struct Driver {
  const char* name;  // of the back end
  std::function<const char*(Status)> error_text;
  std::function<CardSwitch(int device)> open_card;

  std::function<Status(Pointer*, size_t bytes)> allocate;
  Status (*free)(Pointer);
  Status (*allocate_pinned)(void**, size_t bytes, unsigned flags);
  /// Kernels can write to pinned memory by the host's own pointers, and query_stream() shows it.
  bool kernels_reach_pinned_memory;
  Status (*copy_to_device)(Pointer to, const void* from, size_t bytes, Stream);
  Status (*copy_to_host)(void* to, Pointer from, size_t bytes, Stream);

  Status (*create_stream)(Stream*, unsigned flags);
  /// This and query_event() give kNotReady while there is work to do. The drivers' own waits have
  /// no time limit.
  std::function<Status(Stream)> query_stream;
  Status (*create_event)(EventHandle*, unsigned flags);
  Status (*destroy_event)(EventHandle);
  Status (*record_event)(EventHandle, Stream);
  std::function<Status(EventHandle)> query_event;
  Status (*elapsed_time)(float* milliseconds, EventHandle start, EventHandle end);

  Status (*load_module)(Module*, const void* image);
  Status (*find_function)(Function*, Module, const char* name);
  /// Null where kernels declare their shared memory, instead of being given it at each launch.
  Status (*set_function_attribute)(Function, int attribute, int value);
  Status (*launch)(Function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, Stream,
                   void** parameters, void** extra);
  uint32_t most_groups;  // in one launch

  /// Null if graphs are not to be used.
  Status (*create_graph)(GraphHandle*, unsigned flags);
  Status (*destroy_graph)(GraphHandle);
  std::function<Status(GraphNode*, GraphHandle, const GraphNode* after, size_t count,
                       const KernelNode*)>
      add_kernel_node;
  /// Null where graphs are best left without branches.
  Status (*add_empty_node)(GraphNode*, GraphHandle, const GraphNode* after, size_t count);
  /// Null unless kernels can start early.
  Status (*add_edges)(GraphHandle, const GraphNode* from, const GraphNode* to,
                      const EarlyStartEdge*, size_t count);
  Status (*instantiate)(GraphExec*, GraphHandle, unsigned long long flags);
  Status (*destroy_exec)(GraphExec);
  std::function<Status(GraphExec, GraphNode, const KernelNode*)> update_kernel_node;
  Status (*launch_graph)(GraphExec, Stream);
  /// The arguments of every update stay in the graph's own device memory. So a graph must be built
  /// again now and then, and must outlive its runs.
  bool graphs_hold_arguments;

  /// Null where a library's calls are made between graphs, instead of being captured into them.
  Status (*begin_capture)(Stream, int mode);
  Status (*end_capture)(Stream, GraphHandle*);
  Status (*add_child_node)(GraphNode*, GraphHandle, const GraphNode* after, size_t count,
                           GraphHandle child);
  Status (*update_child_node)(GraphExec, GraphNode, GraphHandle child);

  /// Throws unless `status` is success. `action` completes "could not ...".
  void check(Status status, const char* action) const;
};

}  // namespace anydnn::cuda_hip
