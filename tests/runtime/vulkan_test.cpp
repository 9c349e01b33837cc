// What only the Vulkan back end has, on the best Vulkan device.
#include <random>

#include "backends/vulkan/buffer.h"
#include "backends/vulkan/queue.h"
#include "runtime/gpus.h"
#include "runtime/matrix_check.h"
#include "runtime/support.h"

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

/// A real device under a new driver version, which may get one bit of each download wrong.
class NewDriver : public Gpu {
 public:
  NewDriver(Gpu& real, const vulkan::Chip& chip) : real_(real) {
    capabilities_ = chip.capabilities;
  }

  const std::string& identity() const override { return version_; }
  std::unique_ptr<Memory> allocate(uint64_t bytes) override { return real_.allocate(bytes); }
  void upload(Address to, std::span<const std::byte> from) override { real_.upload(to, from); }
  void download(Address from, std::span<std::byte> to) override {
    real_.download(from, to);
    to.back() ^= std::byte{faulty};
  }
  void wait() override { real_.wait(); }
  std::vector<const CompiledKernel*> compile(std::span<const ir::Kernel* const> kernels,
                                             std::string& error) override {
    return real_.compile(kernels, error);
  }
  std::unique_ptr<Recording> record(std::vector<Dispatch> all) override {
    return real_.record(all);
  }
  void submit(Recording& run, const Bindings& bound) override { real_.submit(run, bound); }
  double time(Recording& run, const Bindings& bound) override { return real_.time(run, bound); }

  bool faulty = false;

 private:
  Gpu& real_;
  const std::string version_ = std::to_string(std::random_device()());
};

TEST(Vulkan, KeepsOnlyMatrixUnitsThatMultiplyCorrectly) {
  Gpu& gpu = shared_gpu();
  const vulkan::Chip chip = chip_of(gpu);
  const size_t advertised = chip.capabilities.matrix_units.size();
  if (advertised == 0) GTEST_SKIP() << "this device has no matrix units";
  EXPECT_EQ(gpu.capabilities().matrix_units.size(), advertised);
  NewDriver driver(gpu, chip);
  driver.faulty = true;
  EXPECT_TRUE(working_matrix_units(driver).empty());
  driver.faulty = false;
  EXPECT_EQ(working_matrix_units(driver).size(), advertised);
  const uint64_t before = gpu.totals().submissions;
  EXPECT_EQ(working_matrix_units(driver).size(), advertised);
  EXPECT_EQ(gpu.totals().submissions, before);
}

/// A queue on a device of its own, whose entry points a test may replace.
struct BareQueue : ::testing::Test {
  vulkan::Context context{chip_of(shared_gpu())};
  Totals totals;
  vulkan::Queue queue{context, totals};
};

TEST_F(BareQueue, ALostDeviceIsAnErrorFromThenOn) {
  auto real = std::exchange(context.vk.QueueSubmit, [](VkQueue, uint32_t, const VkSubmitInfo*,
                                                       VkFence) { return VK_ERROR_DEVICE_LOST; });
  EXPECT_TRUE(raises(ErrorKind::Device, "device was lost", [&] { queue.submit(); }));
  context.vk.QueueSubmit = real;
  EXPECT_TRUE(raises(ErrorKind::Device, "device was lost", [&] { queue.submit(); }));
  EXPECT_TRUE(raises(ErrorKind::Device, "device was lost", [&] { queue.finish(); }));
}

// Run by `validation_can_fail` alone, which must fail although no assertion does.
TEST_F(BareQueue, DISABLED_LeavesOutABarrier) {
  auto buffer = vulkan::make_buffer(context, vulkan::Purpose::Download, 8);
  VkBufferCopy region{0, 4, 4};
  for (int i = 0; i < 2; ++i)
    context.vk.CmdCopyBuffer(queue.copies(), buffer->handle, buffer->handle, 1, &region);
  queue.finish();
  EXPECT_EQ(queue.submitted(), 1);
}

}  // namespace
}  // namespace anydnn::runtime
