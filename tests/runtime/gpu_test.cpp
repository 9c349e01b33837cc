// A GPU back end through runtime::Gpu: the one that ANYDNN_DEVICE names, or else Vulkan. Its best
// device is tested as it is, and made to take a discrete GPU's staged path.
#include <cstring>
#include <numeric>
#include <random>
#include <thread>

#include "ir/builder.h"
#include "runtime/compiler.h"
#include "runtime/gpus.h"
#include "runtime/itinerary.h"
#include "runtime/profiler.h"
#include "runtime/short_copy.h"
#include "runtime/upload_ring.h"
#include "support/assertions.h"

namespace anydnn::runtime {
namespace {

using Words = std::vector<uint32_t>;
using Kind = ir::Argument::Kind;

std::string backend() { return settings().device.empty() ? "vulkan" : settings().device; }

Settings without(Feature feature) { return {.disabled = 1u << static_cast<int>(feature)}; }

Gpu& shared_gpu(bool staged) {
  static Gpu* opened[2] = {};
  if (!opened[staged])
    opened[staged] = &open_gpu(backend(), staged ? without(Feature::UnifiedMemory) : Settings());
  return *opened[staged];
}

Words counting(size_t count, uint32_t first = 0) {
  Words words(count);
  std::iota(words.begin(), words.end(), first);
  return words;
}

/// to[group] = from[group] * factor + addend + `salt`, with `unused` more parameters.
ir::Kernel affine_kernel(int threads, uint32_t salt = 0, int unused = 0) {
  ir::Builder builder(threads);
  ir::Value to = builder.parameter(ir::Type::Pointer, {Kind::Buffer, 0});
  ir::Value from = builder.parameter(ir::Type::Pointer, {Kind::Buffer, 1});
  ir::Value factor = builder.parameter(ir::Type::U32, {Kind::Scalar, 0});
  ir::Value addend = builder.parameter(ir::Type::U32, {});
  for (int i = 0; i < unused; ++i) builder.parameter(ir::Type::U32, {});
  ir::Value i = builder.group_id();
  builder.store(to, i, 4, 4, builder.load(from, i, 4, 4) * factor + addend + salt);
  return builder.finish();
}

const CompiledKernel* compile(Gpu& gpu, const ir::Kernel& kernel, std::string* message = nullptr) {
  const ir::Kernel* kernels[] = {&kernel};
  std::string error;
  const CompiledKernel* compiled = gpu.compile(kernels, error).at(0);
  if (message) *message = error;
  return compiled;
}

class AnyGpu : public ::testing::TestWithParam<bool> {
 protected:
  ~AnyGpu() override { testing::set_flop_rate(0); }

  Block upload(const Words& words) {
    Block block = gpu.pool().allocate(words.size() * sizeof(uint32_t));
    gpu.upload(block.address(), std::as_bytes(std::span(words)));
    return block;
  }

  Words download(const Block& block, size_t count) {
    Words words(count);
    gpu.download(block.address(), std::as_writable_bytes(std::span(words)));
    return words;
  }

  /// Buffer `to` becomes buffer `from` times scalar 0, plus `addend`, one word per workgroup.
  Dispatch affine(int to, int from, uint32_t addend, uint32_t words) {
    return {.kernel = compile(gpu, affine_kernel(1)),
            .name = "plus " + std::to_string(addend),
            .groups = words,
            .arguments = {{Kind::Buffer, to},
                          {Kind::Buffer, from},
                          {Kind::Scalar, 0},
                          {Kind::Literal, 0, addend}}};
  }

  void run(Recording& recording, const std::vector<Address>& buffers, uint64_t factor = 1) {
    gpu.submit(recording, {buffers, {&factor, 1}});
  }

  uint64_t submissions() { return gpu.totals().submissions; }

  Gpu& gpu = shared_gpu(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Paths, AnyGpu, ::testing::Bool(),
                         [](const auto& info) { return info.param ? "Staged" : "AsFound"; });

TEST_P(AnyGpu, TransfersAnySizeAtAnyOffset) {
  constexpr uint64_t kPage = UploadRing::kPageBytes;
  const Words source = counting((UploadRing::kPages + 2) * kPage / 4);
  const auto bytes = std::as_bytes(std::span(source));
  Block block = gpu.pool().allocate(bytes.size() + 3);
  EXPECT_EQ(block.address().memory->host != nullptr, gpu.capabilities().unified_memory);
  size_t skip = 0;
  for (uint64_t size : {0ul, 1ul, 255ul, 4099ul, kPage - 1, kPage, kPage + 1, bytes.size() - 99}) {
    std::vector<std::byte> back(size);
    gpu.upload(block.address() + 3, bytes.subspan(++skip, size));
    gpu.download(block.address() + 3, back);
    EXPECT_TRUE(size == 0 || std::memcmp(back.data(), &bytes[skip], size) == 0) << size;
  }
}

TEST_P(AnyGpu, ShortDownloadsBringTheirOwnBytesUpToTheEndOfAnAllocation) {
  constexpr uint64_t kMost = ShortCopy::kMostBytes, kSize = 2 * kMost + 4;
  const Words source = counting(kSize / 4);
  const auto bytes = std::as_bytes(std::span(source));
  const std::unique_ptr<Memory> memory = gpu.allocate(kSize);
  gpu.upload({memory.get()}, bytes);
  for (uint64_t size : {1ul, 4ul, 16ul, 17ul, 4000ul, kMost - 15, kMost, kMost + 1}) {
    for (uint64_t offset : {0ul, 1ul, 15ul, 16ul, 260ul, kSize - size}) {
      std::vector<std::byte> back(size);
      gpu.download({memory.get(), offset}, back);
      EXPECT_TRUE(std::ranges::equal(back, bytes.subspan(offset, size))) << size << " " << offset;
    }
  }
}

TEST_P(AnyGpu, LaterUploadsWinAndShareASubmission) {
  Words expected = counting(1000);
  Block block = upload(expected);
  gpu.wait();
  const uint64_t before = submissions();
  std::mt19937 random(1);
  for (uint32_t i = 0; i < 300; ++i) {
    Words patch(1 + random() % 20, i);
    size_t at = random() % 980;
    gpu.upload(block.address() + 4 * at, std::as_bytes(std::span(patch)));
    std::ranges::copy(patch, expected.begin() + at);
  }
  EXPECT_EQ(download(block, 1000), expected);
  // Other back ends leave the batching of copies to the driver.
  const bool batches = backend() == "vulkan" && !gpu.capabilities().unified_memory;
  EXPECT_EQ(submissions() - before, batches ? 1 : 0);
}

TEST_P(AnyGpu, ChainsDispatchesOverAddressesScalarsAndLiterals) {
  Block x = upload({1, 2, 3, 4}), y = upload({0, 0, 0, 0}), z = upload({0, 0, 0, 0});
  Dispatch tail = affine(2, 1, 5, 2);
  tail.arguments[0].value = 8;
  auto recording = gpu.record({affine(1, 0, 1, 4), affine(0, 0, 7, 0), tail});
  run(*recording, {x.address(), y.address(), z.address()}, 10);
  EXPECT_EQ(download(y, 4), (Words{11, 21, 31, 41}));
  EXPECT_EQ(download(z, 4), (Words{0, 0, 115, 215}));
  EXPECT_TRUE(
      raises(ErrorKind::Internal, "needs 3 buffers", [&] { run(*recording, {x.address()}); }));
}

TEST_P(AnyGpu, ARunThatExpectsADownloadKeepsItsPlaceWhateverComesNext) {
  Block x = upload({1}), y = upload({0});
  const std::vector<Address> buffers = {x.address(), y.address()};
  const auto recording = gpu.record({affine(1, 0, 0, 1), affine(0, 1, 1, 1)});
  const uint64_t factor = 2;
  const auto quadruple_and_add_one = [&] { gpu.submit(*recording, {buffers, {&factor, 1}, true}); };
  gpu.wait();
  const uint64_t before = submissions();
  quadruple_and_add_one();
  EXPECT_EQ(download(x, 1), Words{5});
  EXPECT_EQ(submissions() - before, 1);

  quadruple_and_add_one();
  gpu.upload(x.address(), std::as_bytes(std::span<const uint32_t>(Words{10})));
  EXPECT_EQ(download(y, 1), Words{10});
  for (int i = 0; i < 3; ++i) quadruple_and_add_one();
  EXPECT_EQ(download(x, 1), Words{661});
}

TEST_P(AnyGpu, EachReplayInFlightKeepsItsOwnArguments) {
  constexpr uint32_t kWords = 20'000;
  auto recording = gpu.record({affine(1, 0, 3, kWords)});
  Block input = upload(Words(kWords, 2));
  std::vector<Block> outputs(200);
  gpu.wait();
  const uint64_t syncs = gpu.totals().host_syncs;
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = gpu.pool().allocate(4 * kWords);
    run(*recording, {input.address(), outputs[i].address()}, i);
  }
  recording.reset();  // while it runs
  EXPECT_EQ(gpu.totals().host_syncs, syncs);
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    ASSERT_TRUE(download(outputs[i], kWords) == Words(kWords, 2 * i + 3)) << i;
  }
  EXPECT_GT(gpu.totals().host_syncs, syncs);
}

TEST_P(AnyGpu, ReplaysWideWavesInOrderWithNewArguments) {
  constexpr uint32_t kWide = 24, kSlice = 500, kWords = kWide * kSlice;
  std::vector<Dispatch> dispatches = {affine(1, 0, 1, kWords)};
  // Two waves work on slices, the second on those that other launches wrote.
  for (uint32_t i = 0; i < 2 * kWide; ++i) {
    Dispatch& slice = dispatches.emplace_back(affine(1, 1, 1, kSlice));
    slice.arguments[0].value = slice.arguments[1].value =
        4 * kSlice * (i < kWide ? i : 2 * kWide - 1 - i);
    slice.barrier = i % kWide == 0;
  }
  dispatches.push_back(affine(1, 1, 1, kWords));
  auto recording = gpu.record(dispatches);
  Block input = upload(Words(kWords, 1));
  std::vector<Block> outputs(20);
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = gpu.pool().allocate(4 * kWords);
    run(*recording, {input.address(), outputs[i].address()}, i);
  }
  recording.reset();  // while it runs
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    ASSERT_TRUE(download(outputs[i], kWords) == Words(kWords, (((i + 1) * i + 1) * i + 1) * i + 1))
        << i;
  }
}

TEST_P(AnyGpu, AnUploadWaitsForKernelsThatReadTheOldContents) {
  constexpr uint32_t kWords = 200'000;
  std::vector<Block> outputs(10);
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    Block reused = upload(Words(kWords, i));
    outputs[i] = gpu.pool().allocate(4 * kWords);
    run(*gpu.record({affine(1, 0, 100, kWords)}), {reused.address(), outputs[i].address()});
  }
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    ASSERT_TRUE(download(outputs[i], kWords) == Words(kWords, 100 + i)) << i;
  }
}

TEST_P(AnyGpu, LaunchesMoreThan65535Groups) {
  constexpr uint32_t kWords = 3 * 65536 + 5;
  Block x = upload(counting(kWords + 1));
  run(*gpu.record({affine(0, 0, 7, kWords)}), {x.address()});
  Words expected = counting(kWords, 7);
  expected.push_back(kWords);
  EXPECT_TRUE(download(x, kWords + 1) == expected);
}

TEST_P(AnyGpu, SplitsALongRunAndALongLaunch) {
  testing::set_flop_rate(1e9);
  Block x = upload(counting(1000));
  auto submissions_for = [&](int count, double flops) {
    Dispatch step = affine(0, 0, 1, 1000);
    step.flops = flops;
    const uint64_t before = submissions();
    run(*gpu.record(std::vector(count, step)), {x.address()});
    return submissions() - before;
  };
  EXPECT_EQ(submissions_for(200, 1e6), 1);
  EXPECT_EQ(submissions_for(200, 0.12e9), 50);
  EXPECT_EQ(submissions_for(1, 3.4e9), 7);
  EXPECT_EQ(submissions_for(1, 1e18), 1000);  // a workgroup is the least there is
  EXPECT_EQ(download(x, 1000), counting(1000, 402));
}

TEST_P(AnyGpu, HoldsATableLongerThanAPage) {
  Block x = upload({0});
  Dispatch step = affine(0, 0, 1, 1);
  step.kernel = compile(gpu, affine_kernel(1, 0, 1020));
  step.arguments.resize(1024);
  run(*gpu.record(std::vector(300, step)), {x.address()});
  EXPECT_EQ(download(x, 1), Words{300});
}

TEST_P(AnyGpu, ProfilesEachDispatchButNotTimedRuns) {
  Block x = upload(Words(5000, 0));
  auto recording =
      gpu.record({affine(0, 0, 1, 5000), affine(0, 0, 2, 5000), affine(0, 0, 1, 5000)});
  KernelLog kernels;
  run(*recording, {x.address()});
  const Address buffer = x.address();
  const uint64_t factor = 1;
  EXPECT_GT(gpu.time(*recording, {{&buffer, 1}, {&factor, 1}}), 0);
  EXPECT_TRUE(download(x, 5000) == Words(5000, 8));

  std::vector<KernelTime> totals = kernels.totals();
  ASSERT_EQ(totals.size(), 2);
  for (const KernelTime& kernel : totals) {
    EXPECT_EQ(kernel.launches, kernel.name == "plus 1" ? 2 : 1);
    EXPECT_GT(kernel.seconds, 0);
  }
}

TEST_P(AnyGpu, ThreadsShareADevice) {
  std::vector<std::jthread> threads;
  for (uint32_t id = 1; id <= 4; ++id) {
    threads.emplace_back([this, id] {
      for (uint32_t i = 0; i < 25; ++i) {
        Block x = upload(Words(100, i));
        run(*gpu.record({affine(0, 0, id, 100)}), {x.address()}, 3);
        ASSERT_EQ(download(x, 100), Words(100, 3 * i + id));
      }
    });
  }
}

TEST_P(AnyGpu, TrimsUnderWorkInFlight) {
  {
    Block x = upload(Words(500'000, 1));
    run(*gpu.record({affine(0, 0, 1, 500'000)}), {x.address()});
  }
  gpu.pool().trim();
  EXPECT_EQ(gpu.pool().usage().reserved, 0);
  EXPECT_TRUE(raises(ErrorKind::OutOfMemory, "over the limit for one allocation",
                     [&] { gpu.pool().allocate(gpu.capabilities().largest_allocation + 1); }));
}

TEST_P(AnyGpu, RunsFarAheadOverMemoryThatIsFreedAtOnce) {
  constexpr uint32_t kWords = 1000, kRounds = 100;
  auto recording = gpu.record(std::vector(20, affine(1, 0, 1, kWords)));
  std::vector<Block> outputs(kRounds);
  for (Block& output : outputs) output = gpu.pool().allocate(4 * kWords);
  std::vector<std::unique_ptr<Memory>> inputs(kRounds);
  for (auto& input : inputs) input = gpu.allocate(4 * kWords);
  for (uint32_t i = 0; i < kRounds; ++i) {
    gpu.upload({inputs[i].get()}, std::as_bytes(std::span<const uint32_t>(Words(kWords, i))));
    run(*recording, {{inputs[i].get()}, outputs[i].address()}, 3);
    inputs[i].reset();
  }
  for (uint32_t i = 0; i < kRounds; ++i) {
    ASSERT_TRUE(download(outputs[i], kWords) == Words(kWords, 3 * i + 1)) << i;
  }
}

TEST_P(AnyGpu, FinishesWorkInFlightBeforeAnyExitHandler) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto leave_work_behind = [&] {
    static Block x = upload(Words(1'000'000, 1));
    static auto recording = gpu.record(std::vector(5, affine(0, 0, 1, 1'000'000)));
    static KernelLog finished;
    run(*recording, {x.address()});
    std::atexit([] {
      if (finished.totals().empty()) std::_Exit(1);
    });
    std::exit(0);
  };
  EXPECT_EXIT(leave_work_behind(), ::testing::ExitedWithCode(0), "");
}

TEST(GpuCompiler, CompilesOnceThenFindsKernelsInMemoryAndOnDisk) {
  const uint32_t never_seen = std::random_device()();
  const ir::Kernel first = affine_kernel(1, never_seen), second = affine_kernel(2, never_seen);
  const ir::Kernel* kernels[] = {&first, &second, &first};
  Gpu& gpu = open_gpu(backend(), {});
  std::string error;
  auto compiled = gpu.compile(kernels, error);
  ASSERT_TRUE(compiled[0] && compiled[1]) << error;
  EXPECT_NE(compiled[0], compiled[1]);
  EXPECT_EQ(compiled[0], compiled[2]);
  EXPECT_EQ(gpu.compile(kernels, error), compiled);
  EXPECT_EQ(gpu.totals().kernels_compiled, 2);

  Gpu& later = open_gpu(backend(), {});
  EXPECT_TRUE(compile(later, second));
  EXPECT_EQ(later.totals().kernels_compiled, 0);
}

TEST(GpuCompiler, RefusalsGiveNullAndAReason) {
  Gpu& gpu = shared_gpu(false);
  std::string error;
  EXPECT_FALSE(compile(gpu, affine_kernel(2 * gpu.capabilities().workgroup_size), &error));
  EXPECT_NE(error.find("threads per workgroup"), error.npos) << error;
  testing::fail_next_compiles(1);
  EXPECT_FALSE(compile(gpu, affine_kernel(1), &error));
  EXPECT_NE(error.find("refuse"), error.npos) << error;
  EXPECT_TRUE(compile(gpu, affine_kernel(1)));
}

TEST(GpuCapabilities, ObeyTheSettings) {
  const Gpu& small = open_gpu(backend(), {.disabled = ~0u,
                                          .memory_limit = 1 << 28,
                                          .allocation_limit = 1 << 20,
                                          .shared_limit = 16384,
                                          .workgroup_limit = 64});
  const Capabilities& can = small.capabilities();
  EXPECT_EQ(small.info().memory_bytes, 1 << 28);
  EXPECT_EQ(can.largest_allocation, 1 << 20);
  EXPECT_EQ(can.shared_bytes, 16384);
  EXPECT_EQ(can.workgroup_size, 64);
  EXPECT_FALSE(can.fp16 || can.fp64 || can.float_atomics || can.subgroup_size ||
               can.unified_memory);
  EXPECT_NE(small.identity(), shared_gpu(false).identity());
  for (Feature needed : {Feature::MatrixUnits, Feature::Fp16, Feature::Subgroups}) {
    const Capabilities& rest = open_gpu(backend(), without(needed)).capabilities();
    EXPECT_TRUE(rest.matrix_units.empty() && !rest.matrix_row_operations);
  }
}

}  // namespace
}  // namespace anydnn::runtime
