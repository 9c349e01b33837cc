#pragma once

#include "backends/vulkan/queue.h"
#include "backends/vulkan/tables.h"
#include "runtime/itinerary.h"

namespace anydnn::vulkan {

enum class Timing : uint8_t {
  None,
  Whole,         // timestamps 0 and 1 enclose the run
  EachDispatch,  // 2i and 2i + 1 enclose dispatch i, and no dispatches overlap
};

/// A table, and the command buffers that read it. One run at a time can use them.
struct Replay {
  Table table;
  std::vector<VkCommandBuffer> commands;
  uint64_t last_use = 0;
};

/// Dispatches laid out for Vulkan: their arguments as a table of 64-bit words.
class Script {
 public:
  /// If it `is_for_host`, that may read the results straight from memory.
  Script(const Context& context, std::vector<runtime::Dispatch> dispatches, bool is_for_host);

  const std::vector<runtime::Dispatch>& dispatches() const { return itinerary_.dispatches(); }
  uint64_t table_bytes() const { return literals_.size() * sizeof(uint64_t); }
  uint32_t timestamp_count(Timing timing) const;

  /// Writes the literals to the replay's table, and gives it a command buffer that reads from there
  /// for each submission from `first` on.
  void write(Queue& queue, Replay& replay, size_t first, Timing timing,
             VkQueryPool timestamps) const;
  /// Writes one run's addresses and scalars.
  void bind(const Table& table, const runtime::Bindings& bindings) const;

 private:
  struct Patch {
    uint32_t word, slot;
    uint64_t offset;
  };

  void write_opening(VkCommandBuffer commands, const Table& table) const;
  void write_pieces(VkCommandBuffer commands, std::span<const runtime::Piece> pieces,
                    const Table& table, VkQueryPool each_dispatch) const;

  const Context& context_;
  const runtime::Itinerary itinerary_;
  const bool is_for_host_;
  std::vector<uint64_t> literals_;  // the whole table, with zeros where patches go
  std::vector<uint32_t> offsets_;   // of each dispatch's arguments, in bytes
  std::vector<Patch> addresses_, scalars_;
};

}  // namespace anydnn::vulkan
