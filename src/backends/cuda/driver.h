// The part of CUDA's driver API that anydnn uses, declared here so that building needs no toolkit.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace anydnn::cuda {

using Status = int;
using Pointer = uint64_t;  // to device memory
using ContextHandle = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using GraphHandle = struct OpaqueGraph*;
using GraphNode = struct OpaqueNode*;
using GraphExec = struct OpaqueExec*;

inline constexpr Status kSuccess = 0, kOutOfMemory = 2;
inline constexpr unsigned kNonBlockingStream = 1, kEventWithoutTiming = 2;
inline constexpr int kMostDynamicSharedBytes = 8;  // an attribute of a function

enum class Attribute : int {
  ComputeUnits = 16,
  Integrated = 18,
  MajorCapability = 75,
  MinorCapability = 76,
  MostSharedBytes = 97,  // that a kernel may opt in to
};

/// CUDA_KERNEL_NODE_PARAMS_v1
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

/// The back end reaches a driver only through this table.
struct Driver {
  Status (*error_text)(Status, const char** text);
  Status (*device_count)(int* count);
  Status (*device)(int* device, int ordinal);
  Status (*device_name)(char* name, int length, int device);
  Status (*device_uuid)(std::array<char, 16>* uuid, int device);
  Status (*device_memory)(size_t* bytes, int device);
  Status (*device_attribute)(int* value, Attribute, int device);

  Status (*retain_primary_context)(ContextHandle*, int device);
  Status (*push_context)(ContextHandle);
  Status (*pop_context)(ContextHandle*);

  Status (*allocate)(Pointer*, size_t bytes);
  Status (*free)(Pointer);
  Status (*allocate_pinned)(void**, size_t bytes, unsigned flags);
  Status (*copy_to_device)(Pointer to, const void* from, size_t bytes, Stream);
  Status (*copy_to_host)(void* to, Pointer from, size_t bytes, Stream);

  Status (*create_stream)(Stream*, unsigned flags);
  Status (*wait_for_stream)(Stream);
  Status (*create_event)(EventHandle*, unsigned flags);
  Status (*destroy_event)(EventHandle);
  Status (*record_event)(EventHandle, Stream);
  Status (*wait_for_event)(EventHandle);
  Status (*elapsed_time)(float* milliseconds, EventHandle start, EventHandle end);

  Status (*load_module)(Module*, const void* image);
  Status (*find_function)(Function*, Module, const char* name);
  Status (*set_function_attribute)(Function, int attribute, int value);
  Status (*launch)(Function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, Stream,
                   void** parameters, void** extra);

  Status (*create_graph)(GraphHandle*, unsigned flags);
  Status (*destroy_graph)(GraphHandle);
  Status (*add_kernel_node)(GraphNode*, GraphHandle, const GraphNode* after, size_t count,
                            const KernelNode*);
  Status (*add_empty_node)(GraphNode*, GraphHandle, const GraphNode* after, size_t count);
  /// Null before CUDA 12.3.
  Status (*add_edges)(GraphHandle, const GraphNode* from, const GraphNode* to,
                      const EarlyStartEdge*, size_t count);
  Status (*instantiate)(GraphExec*, GraphHandle, unsigned long long flags);
  Status (*destroy_exec)(GraphExec);
  Status (*update_kernel_node)(GraphExec, GraphNode, const KernelNode*);
  Status (*launch_graph)(GraphExec, Stream);

  int version;  // 1000 * major + 10 * minor

  /// Throws unless `status` is success. `action` completes "could not ...".
  void check(Status status, const char* action) const;
};

/// Opens and initialises NVIDIA's driver, or throws with the reason.
Driver open_driver();

}  // namespace anydnn::cuda
