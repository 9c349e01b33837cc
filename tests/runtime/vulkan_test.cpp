// What only the Vulkan back end has, on the best Vulkan device.
#include <random>

#include "backends/vulkan/transfers.h"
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

TEST(Transfers, StayInOrderOnACardWhoseMemoryTheHostReaches) {
  vulkan::Chip chip = chip_of(shared_gpu());
  if (!chip.maps_small_tensors) GTEST_SKIP() << "the host cannot reach this card's memory";
  chip.capabilities.unified_memory = false;
  static Bare* bare = new Bare{vulkan::Context(chip)};
  auto& [context, totals, queue] = *bare;
  static auto* runner = new vulkan::Runner(context, queue);
  static auto* transfers = new vulkan::Transfers(context, queue, *runner);
  constexpr size_t kSize = 3 << 20;
  const auto buffer = vulkan::make_buffer(context, vulkan::Purpose::Tensors, kSize);
  std::vector<std::byte> expected(kSize), actual(kSize);
  transfers->upload({buffer.get()}, expected);

  std::mt19937 random(1);
  int direct = 0;
  for (int i = 1; i < 250; ++i) {
    const size_t size = 1 + random() % (size_t{2} << random() % 21), at = random() % 1000;
    const std::span patch(&expected[at], size);
    std::ranges::fill(patch, static_cast<std::byte>(i));
    transfers->upload({buffer.get(), at}, patch);
    direct += !queue.has_copies();
    if (random() % 3 == 0) queue.submit();
    if (random() % 4 > 0) continue;
    transfers->download({buffer.get()}, actual);
    ASSERT_TRUE(actual == expected) << i;
  }
  queue.finish();
  EXPECT_GT(direct, 20);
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
