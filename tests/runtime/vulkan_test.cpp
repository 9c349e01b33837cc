// What only the Vulkan back end has, on the best Vulkan device.
#include "backends/vulkan/buffer.h"
#include "backends/vulkan/queue.h"
#include "runtime/gpus.h"
#include "support/assertions.h"

namespace anydnn::runtime {
namespace {

Gpu& shared_gpu() {
  static Gpu& opened = open_gpu("vulkan", {});
  return opened;
}

vulkan::Chip chip_of(const Gpu& gpu) {
  const vulkan::Instance& api = vulkan::instance();
  auto handles = vulkan::enumerate(VkPhysicalDevice{}, api.EnumeratePhysicalDevices, api.handle);
  const std::string& id = gpu.info().id;
  return vulkan::inspect(handles.at(std::stoi(id.substr(id.find(':') + 1))), {});
}

/// A queue on a device of its own, whose entry points a test may replace.
struct Bare {
  vulkan::Context context{chip_of(shared_gpu())};
  Totals totals;
  vulkan::Queue queue{context, totals};
};

// Each test keeps its own in a static, since a device stays open until the process ends.
TEST(BareQueue, ALostDeviceIsAnErrorFromThenOn) {
  static Bare* bare = new Bare;
  auto& [context, totals, queue] = *bare;
  auto real = std::exchange(context.vk.QueueSubmit, [](VkQueue, uint32_t, const VkSubmitInfo*,
                                                       VkFence) { return VK_ERROR_DEVICE_LOST; });
  EXPECT_TRUE(raises(ErrorKind::Device, "device was lost", [&] { queue.submit(); }));
  context.vk.QueueSubmit = real;
  EXPECT_TRUE(raises(ErrorKind::Device, "device was lost", [&] { queue.submit(); }));
  EXPECT_TRUE(raises(ErrorKind::Device, "device was lost", [&] { queue.finish(); }));
}

TEST(BareQueue, KeepsWhatIsWaitingWhenASubmissionLacksMemory) {
  static Bare* bare = new Bare;
  auto& [context, totals, queue] = *bare;
  auto buffer = vulkan::make_buffer(context, vulkan::Purpose::Download, 3);
  std::ranges::copy(std::array{std::byte{7}, std::byte{0}, std::byte{0}}, buffer->host);
  queue.add_copy({buffer->handle, buffer->handle, {0, 1, 1}});
  VkCommandBuffer commands = queue.begin();
  queue.end(commands);
  EXPECT_EQ(queue.submit_with_next(commands), 1);
  queue.add_copy({buffer->handle, buffer->handle, {1, 2, 1}, true, true});
  auto real =
      std::exchange(context.vk.QueueSubmit, [](auto...) { return VK_ERROR_OUT_OF_DEVICE_MEMORY; });
  EXPECT_TRUE(raises(ErrorKind::OutOfMemory, "vkQueueSubmit", [&] { queue.finish(); }));
  context.vk.QueueSubmit = real;
  queue.finish();
  EXPECT_EQ(queue.submitted(), 1);
  EXPECT_EQ(buffer->host[2], std::byte{7});
}

// Run by `validation_can_fail` alone, which must fail although no assertion does.
TEST(BareQueue, DISABLED_LeavesOutABarrier) {
  static Bare* bare = new Bare;
  auto& [context, totals, queue] = *bare;
  auto buffer = vulkan::make_buffer(context, vulkan::Purpose::Download, 8);
  for (int i = 0; i < 2; ++i) queue.add_copy({buffer->handle, buffer->handle, {0, 4, 4}});
  queue.finish();
  EXPECT_EQ(queue.submitted(), 1);
}

}  // namespace
}  // namespace anydnn::runtime
