#include "backends/vulkan/script.h"

#include <algorithm>
#include <cmath>

#include "backends/vulkan/compiler.h"
#include "backends/vulkan/vulkan.h"
#include "core/fail.h"
#include "core/integers.h"

namespace anydnn::vulkan {
namespace {

/// Desktop drivers reset a GPU that one submission keeps busy for 2 seconds.
constexpr double kSecondsPerSubmission = 0.5;
constexpr double kSecondsPerLaunch = 10e-6;

std::atomic<double> forced_flop_rate = 0;

/// From rates well under what any device of the class reaches.
double estimated_seconds(const Chip& chip, const runtime::Dispatch& dispatch) {
  double flop_rate = 5e9 * chip.capabilities.compute_units;
  double byte_rate = 5e9;
  if (chip.device_class == runtime::DeviceClass::DiscreteGpu) {
    flop_rate *= 4;
    byte_rate = 2e9 * std::max(chip.capabilities.compute_units, 5);
  }
  if (double forced = forced_flop_rate; forced > 0) flop_rate = forced;
  return kSecondsPerLaunch + std::max(dispatch.flops / flop_rate, dispatch.bytes / byte_rate);
}

void write_timestamp(const Context& context, VkCommandBuffer commands, VkQueryPool pool,
                     uint32_t index) {
  context.vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, index);
}

}  // namespace

Script::Script(const Context& context, std::vector<runtime::Dispatch> dispatches)
    : context_(context), dispatches_(std::move(dispatches)) {
  // An empty dispatch is dropped, and hands its barrier on.
  bool owed = false;
  for (runtime::Dispatch& dispatch : dispatches_) {
    dispatch.barrier |= owed;
    owed = dispatch.barrier && dispatch.groups == 0;
  }
  std::erase_if(dispatches_,
                [](const runtime::Dispatch& dispatch) { return dispatch.groups == 0; });
  lay_out_arguments();
  cut_into_submissions();
}

void Script::lay_out_arguments() {
  auto words_per_alignment = ceil_div(
      static_cast<int64_t>(context_.chip.limits.minUniformBufferOffsetAlignment), sizeof(uint64_t));
  for (const runtime::Dispatch& dispatch : dispatches_) {
    const auto* pipeline = static_cast<const Pipeline*>(dispatch.kernel);
    ensure(pipeline && pipeline->parameters == dispatch.arguments.size(),
           "the {} arguments of '{}' do not match its kernel", dispatch.arguments.size(),
           dispatch.name);
    offsets_.push_back(static_cast<uint32_t>(table_bytes()));
    for (const ir::Argument& argument : dispatch.arguments) {
      Patch patch{static_cast<uint32_t>(literals_.size()), static_cast<uint32_t>(argument.slot),
                  argument.value};
      literals_.push_back(argument.kind == ir::Argument::Kind::Literal ? argument.value : 0);
      if (argument.kind == ir::Argument::Kind::Buffer) {
        addresses_.push_back(patch);
        buffers_needed_ = std::max(buffers_needed_, size_t{patch.slot} + 1);
      } else if (argument.kind == ir::Argument::Kind::Scalar) {
        scalars_.push_back(patch);
        scalars_needed_ = std::max(scalars_needed_, size_t{patch.slot} + 1);
      }
    }
    literals_.resize(round_up(std::ssize(literals_), words_per_alignment));
  }
}

void Script::cut_into_submissions() {
  const double most_groups = context_.chip.limits.maxComputeWorkGroupCount[0];
  double queued = 0;
  for (uint32_t i = 0; i < dispatches_.size(); ++i) {
    const uint32_t groups = dispatches_[i].groups;
    const double seconds = estimated_seconds(context_.chip, dispatches_[i]);
    // Equal pieces, so that none is too small to fill the device.
    const double pieces =
        std::ceil(std::max(seconds / kSecondsPerSubmission, groups / most_groups));
    const auto length = static_cast<uint32_t>(std::max(1.0, std::ceil(groups / pieces)));
    for (uint32_t first = 0; first < groups;) {
      Piece piece{i, first, std::min(length, groups - first)};
      double cost = seconds * piece.groups / groups;
      if (submissions_.empty() || queued + cost > kSecondsPerSubmission) {
        submissions_.emplace_back();
        queued = 0;
      }
      submissions_.back().push_back(piece);
      queued += cost;
      first += piece.groups;
    }
  }
}

uint32_t Script::timestamp_count(Timing timing) const {
  return timing == Timing::Whole ? 2 : 2 * static_cast<uint32_t>(dispatches_.size());
}

std::vector<VkCommandBuffer> Script::write(Queue& queue, const Table& table, Timing timing,
                                           VkQueryPool timestamps) const {
  std::ranges::copy(literals_, table.words());
  std::vector<VkCommandBuffer> written;
  for (const std::vector<Piece>& pieces : submissions_) {
    VkCommandBuffer commands = written.emplace_back(queue.begin());
    if (&pieces == &submissions_.front()) {
      if (timestamps)
        context_.vk.CmdResetQueryPool(commands, timestamps, 0, timestamp_count(timing));
      write_opening(commands, table);
      if (timing == Timing::Whole) write_timestamp(context_, commands, timestamps, 0);
    }
    write_pieces(commands, pieces, table,
                 timing == Timing::EachDispatch ? timestamps : VK_NULL_HANDLE);
    if (&pieces == &submissions_.back()) {
      if (timing == Timing::Whole) write_timestamp(context_, commands, timestamps, 1);
      if (context_.chip.capabilities.unified_memory)
        write_barrier(context_, commands, Barrier::BeforeHost);
    }
    queue.end(commands);
  }
  return written;
}

void Script::write_opening(VkCommandBuffer commands, const Table& table) const {
  // The copy needs no barrier before it: a table is not run again until its last run has finished.
  if (table.local && !literals_.empty()) {
    VkBufferCopy region{table.offset, table.offset, table_bytes()};
    context_.vk.CmdCopyBuffer(commands, table.pinned->handle, table.local->handle, 1, &region);
  }
  write_barrier(context_, commands, Barrier::BeforeKernels);
}

void Script::write_pieces(VkCommandBuffer commands, std::span<const Piece> pieces,
                          const Table& table, VkQueryPool each_dispatch) const {
  const DeviceCalls& vk = context_.vk;
  VkPipeline bound = VK_NULL_HANDLE;
  std::optional<uint32_t> pushed;
  for (const Piece& piece : pieces) {
    const runtime::Dispatch& dispatch = dispatches_[piece.dispatch];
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
  ensure(bindings.buffers.size() >= buffers_needed_ && bindings.scalars.size() >= scalars_needed_,
         "a recording needs {} buffers and {} scalars, and was given {} and {}", buffers_needed_,
         scalars_needed_, bindings.buffers.size(), bindings.scalars.size());
  uint64_t* words = table.words();
  for (const Patch& patch : addresses_) {
    runtime::Address buffer = bindings.buffers[patch.slot];
    words[patch.word] =
        buffer.memory ? buffer_of(buffer).address + buffer.offset + patch.offset : 0;
  }
  for (const Patch& patch : scalars_) words[patch.word] = bindings.scalars[patch.slot];
}

void testing::set_flop_rate(double flops_per_second) { forced_flop_rate = flops_per_second; }

}  // namespace anydnn::vulkan
