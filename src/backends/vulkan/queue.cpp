#include "backends/vulkan/queue.h"

#include <algorithm>
#include <chrono>

namespace anydnn::vulkan {
namespace {

/// Bounds the command buffers and tables that a host far ahead of its device can tie up.
constexpr uint64_t kMostInFlight = 128;
/// Waking a sleeping thread takes longer than many kernels do, so short waits spin.
constexpr std::chrono::milliseconds kSpin{2};
/// How often a sleeping wait looks for Ctrl-C, and at its time limit.
constexpr std::chrono::nanoseconds kBetweenLooks = std::chrono::milliseconds(50);

}  // namespace

void write_barrier(const Context& context, VkCommandBuffer commands, Barrier barrier) {
  VkPipelineStageFlags from = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  VkPipelineStageFlags to = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
  VkMemoryBarrier memory{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                         .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
                         .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  switch (barrier) {
    case Barrier::BetweenKernels:
      from = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
      memory.srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT;
      break;
    case Barrier::BeforeKernels: memory.dstAccessMask |= VK_ACCESS_UNIFORM_READ_BIT; break;
    case Barrier::BeforeCopies:
      to = VK_PIPELINE_STAGE_TRANSFER_BIT;
      memory.dstAccessMask = VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
      break;
    case Barrier::BeforeHost:
      to = VK_PIPELINE_STAGE_HOST_BIT;
      memory.dstAccessMask = VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT;
      break;
  }
  context.vk.CmdPipelineBarrier(commands, from, to, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

Queue::Queue(const Context& context, runtime::Totals& totals) : context_(context), totals_(totals) {
  const DeviceCalls& vk = context.vk;
  vk.GetDeviceQueue(context.device, context.chip.queue_family, 0, &queue_);
  VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                 .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  VkSemaphoreCreateInfo semaphore{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
  check(vk.CreateSemaphore(context.device, &semaphore, nullptr, &timeline_), "vkCreateSemaphore");
  VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                               .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                               .queueFamilyIndex = context.chip.queue_family};
  check(vk.CreateCommandPool(context.device, &pool, nullptr, &pool_), "vkCreateCommandPool");
}

VkCommandBuffer Queue::begin() {
  if (spare_.empty()) poll();
  if (spare_.empty()) {
    VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                     .commandPool = pool_,
                                     .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                     .commandBufferCount = 1};
    VkCommandBuffer made = VK_NULL_HANDLE;
    check(context_.vk.AllocateCommandBuffers(context_.device, &info, &made),
          "vkAllocateCommandBuffers");
    spare_.push_back(made);
  }
  VkCommandBuffer commands = spare_.back();
  VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(context_.vk.BeginCommandBuffer(commands, &info), "vkBeginCommandBuffer");
  spare_.pop_back();
  return commands;
}

void Queue::end(VkCommandBuffer commands) {
  check(context_.vk.EndCommandBuffer(commands), "vkEndCommandBuffer");
}

void Queue::add_copy(const Copy& copy) {
  health_.check();
  copies_.push_back(copy);
}

void Queue::write_copies(VkCommandBuffer commands) const {
  for (const Copy& copy : copies_) {
    if (&copy == copies_.data() || copy.follows_others || (&copy - 1)->is_for_host)
      write_barrier(context_, commands, Barrier::BeforeCopies);
    context_.vk.CmdCopyBuffer(commands, copy.source, copy.target, 1, &copy.region);
  }
  if (context_.chip.capabilities.unified_memory || std::ranges::any_of(copies_, &Copy::is_for_host))
    write_barrier(context_, commands, Barrier::BeforeHost);
}

uint64_t Queue::submit(VkCommandBuffer commands) {
  health_.check();
  if (submitted_ >= finished_ + kMostInFlight) wait_for(submitted_ - kMostInFlight / 2);
  hold_copies();
  if (commands) held_.push_back(commands);
  try {
    submit_held();
  } catch (...) {
    if (commands) held_.pop_back();
    throw;
  }
  return submitted_;
}

uint64_t Queue::submit_with_next(VkCommandBuffer commands) {
  health_.check();
  if (!held_.empty()) return submit(commands);  // or they might pile up past the watchdog's limit
  hold_copies();
  held_.push_back(commands);
  return latest();
}

void Queue::hold_copies() {
  if (!has_copies()) return;
  VkCommandBuffer commands = begin();
  try {
    write_copies(commands);
    end(commands);
  } catch (...) {
    recycle(commands);
    throw;
  }
  held_.push_back(commands);
  copies_.clear();
  afterwards([this, commands] { recycle(commands); });
}

void Queue::submit_held() {
  const uint64_t number = submitted_ + 1;
  VkTimelineSemaphoreSubmitInfo signal{.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                       .signalSemaphoreValueCount = 1,
                                       .pSignalSemaphoreValues = &number};
  VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                    .pNext = &signal,
                    .commandBufferCount = static_cast<uint32_t>(held_.size()),
                    .pCommandBuffers = held_.data(),
                    .signalSemaphoreCount = 1,
                    .pSignalSemaphores = &timeline_};
  check_or_break(context_.vk.QueueSubmit(queue_, 1, &info, VK_NULL_HANDLE), "vkQueueSubmit");
  held_.clear();
  submitted_ = number;
  ++totals_.submissions;
}

bool Queue::has_finished(uint64_t submission) {
  if (submission > finished_ && submission <= submitted_) poll();
  return submission <= finished_;
}

void Queue::wait_for(uint64_t submission) {
  health_.check();
  if (submission > submitted_) submit();
  // Other GPUs share their power or their cores with the host.
  if (context_.chip.device_class == runtime::DeviceClass::DiscreteGpu) {
    auto deadline = std::chrono::steady_clock::now() + kSpin;
    while (!has_finished(submission) && std::chrono::steady_clock::now() < deadline) {
    }
  }
  if (submission > finished_) sleep_until(submission);
  reached(submission);
}

void Queue::sleep_until(uint64_t submission) {
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &timeline_,
                                 .pValues = &submission};
  for (runtime::Patience patience(health_);; patience.spend()) {
    const VkResult result =
        context_.vk.WaitSemaphores(context_.device, &info, kBetweenLooks.count());
    check_or_break(result, "vkWaitSemaphores");
    if (result != VK_TIMEOUT) return;
    const uint64_t before = finished_;
    poll();
    if (finished_ > before) patience.renew();
  }
}

void Queue::afterwards(std::function<void()> action) {
  actions_.emplace_back(submitted_ + !held_.empty(), std::move(action));
}

void Queue::poll() {
  health_.check();
  uint64_t value = 0;
  check_or_break(context_.vk.GetSemaphoreCounterValue(context_.device, timeline_, &value),
                 "vkGetSemaphoreCounterValue");
  // A value that was never submitted is how some drivers release waiters after a reset.
  if (value > submitted_) check_or_break(VK_ERROR_DEVICE_LOST, "a submission");
  reached(value);
}

void Queue::reached(uint64_t submission) {
  finished_ = std::max(finished_, submission);
  while (!actions_.empty() && actions_.front().first <= finished_) {
    std::function<void()> action = std::move(actions_.front().second);
    actions_.pop_front();
    action();
  }
}

void Queue::check_or_break(VkResult result, std::string_view call) {
  try {
    check(result, call);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::OutOfMemory) throw;
    health_.give_up(error.what());
  }
}

}  // namespace anydnn::vulkan
