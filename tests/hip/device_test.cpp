// The device that CUDA and HIP share, on two cards of the double of ROCm 6.
#include <gtest/gtest.h>

#include "anydnn/anydnn.hpp"
#include "backends/cuda_hip/chip.h"
#include "backends/hip/chips.h"
#include "backends/hip/driver.h"
#include "backends/hip/hip.h"
#include "backends/hip/hiprtc.h"
#include "hip/doubles/common.h"
#include "ir/builder.h"
#include "ir/hip.h"
#include "runtime/gpu.h"

namespace anydnn {
namespace {

using Kind = ir::Argument::Kind;
using runtime::Dispatch;

const runtime::Library& hip_runtime() {
  static const runtime::Library library(ROCM_DOUBLES "6/lib/libamdhip64.so.6");
  return library;
}

template <typename... Args>
int call(const char* name, Args... args) {
  int (*function)(Args...) = nullptr;
  hip_runtime().need(function, name);
  return function(args...);
}

/// With `as_cuda`, it also has what only CUDA's table has: branches, capture and short copies.
runtime::Gpu& open_card(bool as_cuda) {
  cuda_hip::Chip chip{.driver = hip::driver_in(hip_runtime(), {6, 3}),
                      .info = {.id = "hip:0", .memory_bytes = 1 << 30},
                      .capabilities = hip::capabilities_of("gfx1030", 4),
                      .rtc = hip::Hiprtc::find("gfx1030", 6)};
  chip.print = [](const ir::Kernel& kernel) { return print_hip(kernel, MatrixLayout::Opaque); };
  if (as_cuda) {
    chip.driver.kernels_reach_pinned_memory = true;
    hip_runtime().need(chip.driver.add_empty_node, "hipGraphAddEmptyNode");
    hip_runtime().need(chip.driver.begin_capture, "hipStreamBeginCapture");
    hip_runtime().need(chip.driver.end_capture, "hipStreamEndCapture");
    hip_runtime().need(chip.driver.add_child_node, "hipGraphAddChildGraphNode");
    hip_runtime().need(chip.driver.update_child_node, "hipGraphExecChildGraphNodeSetParams");
  }
  return *cuda_hip::open_device(chip).release()->gpu();
}

/// Multiplies the word at its first argument by its second.
struct Multiplication : runtime::LibraryCall {
  void run(void* stream, std::span<const uint64_t> words) const override {
    ++calls;
    if (refuses(stream)) fail(ErrorKind::Device, "not today");
    static_cast<doubles::Stream*>(stream)->enqueue(
        [word = std::bit_cast<uint32_t*>(words[0]), factor = words[1]] { *word *= factor; });
  }

  std::function<bool(void* stream)> refuses = [](void*) { return false; };
  mutable int calls = 0;
};

class Calls : public ::testing::TestWithParam<bool> {
 protected:
  Calls() { gpu.upload(word.address(), std::as_bytes(std::span<const uint32_t>({0}))); }
  ~Calls() override { unsetenv("DOUBLES_FAULT"); }

  Dispatch add_one() {
    ir::Builder b(1);
    const ir::Value buffer = b.parameter(ir::Type::Pointer, {Kind::Buffer, 0});
    b.store(buffer, b.u32(0), 4, 4, b.load(buffer, b.u32(0), 4, 4) + 1);
    const ir::Kernel kernel = b.finish();
    std::string error;
    return {.kernel = gpu.compile(std::array{&kernel}, error).at(0),
            .name = "add one",
            .arguments = {{Kind::Buffer, 0}}};
  }

  /// Queues word = (word + 2) * factor + 2.
  void submit(uint64_t factor) {
    const runtime::Address address = word.address();
    gpu.submit(*recording, {{&address, 1}, {&factor, 1}});
    expected = (expected + 2) * factor + 2;
  }

  uint32_t result() {
    uint32_t value = 0;
    gpu.download(word.address(), std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  bool captures() const { return GetParam(); }

  runtime::Gpu& gpu = open_card(captures());
  const runtime::Block word = gpu.pool().allocate(4);
  Multiplication library;
  std::unique_ptr<runtime::Recording> recording = gpu.record(
      {add_one(),
       add_one(),
       {.name = "call", .arguments = {{Kind::Buffer, 0}, {Kind::Scalar, 0}}, .call = &library},
       add_one(),
       add_one()});
  uint32_t expected = 0;
};

INSTANTIATE_TEST_SUITE_P(Device, Calls, ::testing::Bool(), [](const auto& info) {
  return info.param ? "Captured" : "BetweenGraphs";
});

TEST_P(Calls, RunInOrderWithTheArgumentsOfEachReplay) {
  for (uint64_t factor : {3, 3, 3, 3, 5, 7}) submit(factor);
  EXPECT_EQ(result(), expected);
  EXPECT_EQ(library.calls, captures() ? 4 : 6);  // a capture serves until its arguments change
}

TEST_P(Calls, SurviveAGraphThatCannotBeUpdated) {
  setenv("DOUBLES_FAULT", "child_topology", 1);
  for (uint64_t factor : {3, 5, 7, 9}) submit(factor);
  EXPECT_EQ(result(), expected);
}

TEST_P(Calls, AreMadeDirectlyIfTheyCannotBeCaptured) {
  library.refuses = [first = static_cast<void*>(nullptr)](void* stream) mutable {
    if (!first) first = stream;
    return stream != first;
  };
  for (uint64_t factor : {3, 5, 7, 9}) submit(factor);
  EXPECT_EQ(result(), expected);
  EXPECT_EQ(library.calls, captures() ? 5 : 4);  // one capture is tried
}

TEST_P(Calls, ThatFailSayHowFarTheRunGot) {
  for (uint64_t factor : {3, 3}) submit(factor);
  library.refuses = [](void*) { return true; };
  try {
    submit(5);
    FAIL() << "nothing was thrown";
  } catch (const runtime::CallFailure& failure) {
    EXPECT_EQ(failure.dispatch, 2);
  }
  EXPECT_EQ(result(), expected + 2);
}

TEST_P(Calls, LeaveTheRecordingFreeToGoWhileItRuns) {
  for (uint64_t factor : {3, 5, 7}) submit(factor);
  recording.reset();
  EXPECT_EQ(result(), expected);
}

// Often enough that HIP's graphs, which keep every set of arguments, are built again meanwhile.
TEST_P(Calls, KeepUpWithAddressesThatAlwaysChange) {
  const runtime::Block other = gpu.pool().allocate(4);
  const runtime::Address address = other.address();
  const uint64_t factor = 1;
  for (int i = 0; i < 400; ++i) {
    submit(factor);
    gpu.submit(*recording, {{&address, 1}, {&factor, 1}});
  }
  EXPECT_EQ(result(), 1600);
}

TEST(Cards, WorkSideBySideAndLeaveTheProgramsChoiceAlone) {
  const Device first("hip:0"), second("hip:1");
  const Tensor x = arange(0, 5, 1, DType::Float32, second) * 2;
  EXPECT_EQ((x.to(first) + 1).to(second).to_vector<float>(), (std::vector<float>{1, 3, 5, 7, 9}));
  int current = -1;
  call("hipGetDevice", &current);
  EXPECT_EQ(current, 0);
}

TEST(Cards, ClearALackOfMemoryFromHipsLastError) {
  EXPECT_EQ(open_card(false).allocate(uint64_t{2} << 30), nullptr);
  EXPECT_EQ(call("hipGetLastError"), 0);
}

TEST(Cards, ThatVulkanAlsoListsCountOnce) {
  std::vector<runtime::FoundDevice> found = hip::discover({});
  ASSERT_EQ(runtime::ranking(found).size(), 2);
  for (runtime::FoundDevice& card : found) card.last_resort = true;  // as the registry has it
  found.push_back({.info = {.id = "vulkan:0", .usable = true},
                   .device_class = runtime::DeviceClass::DiscreteGpu,
                   .pci = "0001:c3:02.0"});
  EXPECT_EQ(runtime::ranking(found), (std::vector{2, 1}));
}

TEST(Doubles, RefuseANodeThatIsLaidOutAsInCuda) {
  cuda_hip::GraphHandle graph = nullptr;
  cuda_hip::GraphNode node = nullptr;
  ASSERT_EQ(call("hipGraphCreate", &graph, 0), 0);
  const std::array<cuda_hip::KernelNode, 2> kernel;  // HIP reads more than one
  ::testing::internal::CaptureStderr();
  EXPECT_NE(call("hipGraphAddKernelNode", &node, graph, nullptr, size_t{0}, kernel.data()), 0);
  EXPECT_TRUE(::testing::internal::GetCapturedStderr().starts_with("misuse of"));
}

}  // namespace
}  // namespace anydnn
