#include "backends/vulkan/script.h"

#include <algorithm>

#include "backends/vulkan/compiler.h"
#include "core/integers.h"

namespace anydnn::vulkan {
namespace {

void write_timestamp(const Context& context, VkCommandBuffer commands, VkQueryPool pool,
                     uint32_t index) {
  context.vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, index);
}

}  // namespace

Script::Script(const Context& context, std::vector<runtime::Dispatch> dispatches, bool is_for_host)
    : context_(context),
      itinerary_(std::move(dispatches), context.chip.device_class,
                 context.chip.capabilities.compute_units,
                 context.chip.limits.maxComputeWorkGroupCount[0]),
      is_for_host_(is_for_host) {
  auto words_per_alignment = ceil_div(
      static_cast<int64_t>(context_.chip.limits.minUniformBufferOffsetAlignment), sizeof(uint64_t));
  for (const runtime::Dispatch& dispatch : itinerary_.dispatches()) {
    offsets_.push_back(static_cast<uint32_t>(table_bytes()));
    for (const ir::Argument& argument : dispatch.arguments) {
      Patch patch{static_cast<uint32_t>(literals_.size()), static_cast<uint32_t>(argument.slot),
                  argument.value};
      literals_.push_back(argument.kind == ir::Argument::Kind::Literal ? argument.value : 0);
      if (argument.kind == ir::Argument::Kind::Buffer) {
        addresses_.push_back(patch);
      } else if (argument.kind == ir::Argument::Kind::Scalar) {
        scalars_.push_back(patch);
      }
    }
    literals_.resize(round_up(std::ssize(literals_), words_per_alignment));
  }
}

uint32_t Script::timestamp_count(Timing timing) const {
  return timing == Timing::Whole ? 2 : 2 * static_cast<uint32_t>(itinerary_.dispatches().size());
}

void Script::write(Queue& queue, Replay& replay, size_t first, Timing timing,
                   VkQueryPool timestamps) const {
  const Table& table = replay.table;
  std::ranges::copy(literals_, table.words());
  for (const auto& pieces : std::span(itinerary_.submissions()).subspan(first)) {
    VkCommandBuffer commands = replay.commands.emplace_back(queue.begin());
    if (replay.commands.size() == 1) {
      if (timestamps)
        context_.vk.CmdResetQueryPool(commands, timestamps, 0, timestamp_count(timing));
      write_opening(commands, table);
      if (timing == Timing::Whole) write_timestamp(context_, commands, timestamps, 0);
    }
    write_pieces(commands, pieces, table,
                 timing == Timing::EachDispatch ? timestamps : VK_NULL_HANDLE);
    if (&pieces == &itinerary_.submissions().back()) {
      if (timing == Timing::Whole) write_timestamp(context_, commands, timestamps, 1);
      if (is_for_host_) write_barrier(context_, commands, Barrier::BeforeHost);
    }
    queue.end(commands);
  }
}

void Script::write_opening(VkCommandBuffer commands, const Table& table) const {
  // The copy needs no barrier before it: a table is not run again until its last run has finished.
  if (table.staging && !literals_.empty()) {
    VkBufferCopy region{table.offset, table.offset, table_bytes()};
    context_.vk.CmdCopyBuffer(commands, table.staging->handle, table.buffer->handle, 1, &region);
  }
  write_barrier(context_, commands, Barrier::BeforeKernels);
}

void Script::write_pieces(VkCommandBuffer commands, std::span<const runtime::Piece> pieces,
                          const Table& table, VkQueryPool each_dispatch) const {
  const DeviceCalls& vk = context_.vk;
  VkPipeline bound = VK_NULL_HANDLE;
  std::optional<uint32_t> pushed;
  for (const runtime::Piece& piece : pieces) {
    const runtime::Dispatch& dispatch = itinerary_.dispatches()[piece.dispatch];
    if (piece.first_group == 0) {
      if (piece.dispatch > 0 && (dispatch.barrier || each_dispatch)) {
        write_barrier(context_, commands, Barrier::BetweenKernels);
      }
      if (each_dispatch) write_timestamp(context_, commands, each_dispatch, 2 * piece.dispatch);
    }
    VkPipeline pipeline = static_cast<const Pipeline*>(dispatch.kernel)->handle;
    if (std::exchange(bound, pipeline) != pipeline) {
      vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    }
    auto offset = static_cast<uint32_t>(table.offset + offsets_[piece.dispatch]);
    vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, context_.pipeline_layout, 0,
                             1, &table.descriptors, 1, &offset);
    if (std::exchange(pushed, piece.first_group) != piece.first_group) {
      vk.CmdPushConstants(commands, context_.pipeline_layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                          sizeof piece.first_group, &piece.first_group);
    }
    vk.CmdDispatch(commands, piece.groups, 1, 1);
    if (each_dispatch && piece.first_group + piece.groups == dispatch.groups) {
      write_timestamp(context_, commands, each_dispatch, 2 * piece.dispatch + 1);
    }
  }
}

void Script::bind(const Table& table, const runtime::Bindings& bindings) const {
  itinerary_.check(bindings);
  uint64_t* words = table.words();
  for (const Patch& patch : addresses_) {
    runtime::Address buffer = bindings.buffers[patch.slot];
    words[patch.word] =
        buffer.memory ? buffer_of(buffer).address + buffer.offset + patch.offset : 0;
  }
  for (const Patch& patch : scalars_) words[patch.word] = bindings.scalars[patch.slot];
}

}  // namespace anydnn::vulkan
