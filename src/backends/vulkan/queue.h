#pragma once

#include <deque>
#include <functional>

#include "backends/vulkan/context.h"
#include "runtime/waiting.h"

namespace anydnn::vulkan {

/// What a global memory barrier keeps apart.
enum class Barrier : uint8_t {
  BetweenKernels,
  BeforeKernels,  // after kernels and copies
  BeforeCopies,   // likewise
  BeforeHost,     // likewise
};

void write_barrier(const Context& context, VkCommandBuffer commands, Barrier barrier);

/// The device's one queue. Submissions are numbered from 1 by a timeline semaphore. A call that
/// runs out of memory has done nothing, and can be made again. Once a submission or a wait has
/// failed in any other way, every later one throws the same error. Not safe from several threads.
class Queue {
 public:
  struct Copy {
    VkBuffer source, target;
    VkBufferCopy region;
    bool follows_others;  // it must not overlap the copies before it
    bool is_for_host;
  };

  Queue(const Context& context, runtime::Totals& totals);

  /// A command buffer in the recording state, until end().
  VkCommandBuffer begin();
  void end(VkCommandBuffer commands);
  /// Takes back a command buffer that the device no longer uses.
  void recycle(VkCommandBuffer commands) { spare_.push_back(commands); }

  /// Copies go at the front of the next submission.
  void add_copy(const Copy& copy);
  bool has_copies() const { return !copies_.empty(); }

  /// Submits what is waiting, then `commands` if there are any. Returns the submission's number.
  uint64_t submit(VkCommandBuffer commands = VK_NULL_HANDLE);
  /// The same, but they may wait for the next submission.
  uint64_t submit_with_next(VkCommandBuffer commands);
  uint64_t submitted() const { return submitted_; }
  /// The submission that the latest work has, or is waiting for.
  uint64_t latest() const { return submitted_ + (has_copies() || !held_.empty()); }
  bool has_finished(uint64_t submission);
  /// `submission` may be the next one, if work is waiting for it.
  void wait_for(uint64_t submission);
  void finish() { wait_for(latest()); }

  /// Runs `action` in some later call, once all commands given so far have finished.
  void afterwards(std::function<void()> action);

 private:
  void write_copies(VkCommandBuffer commands) const;
  void hold_copies();
  void submit_held();
  void sleep_until(uint64_t submission);
  void poll();
  void reached(uint64_t submission);
  void check_or_break(VkResult result, std::string_view call);

  const Context& context_;
  runtime::Totals& totals_;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkSemaphore timeline_ = VK_NULL_HANDLE;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  std::vector<VkCommandBuffer> spare_;
  std::vector<Copy> copies_;           // not yet in a command buffer, whose failure would lose them
  std::vector<VkCommandBuffer> held_;  // for the next submission, before those copies
  uint64_t submitted_ = 0;
  uint64_t finished_ = 0;
  std::deque<std::pair<uint64_t, std::function<void()>>> actions_;
  runtime::Health health_{context_.chip.info.id};
};

}  // namespace anydnn::vulkan
