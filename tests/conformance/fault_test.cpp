// Faults that libraries of this kind have had, each with its right answer.
#include <algorithm>

#include "conformance/harness.h"
#include "core/settings.h"

namespace conformance {
namespace {

using enum DType;
using Faults = Conformance;

/// Without a copy of the tensor on the host.
void expect_all(const Tensor& x, double value) {
  Tensor least = amin(x);
  Tensor greatest = amax(x);
  EXPECT_EQ(least.item(), value);
  EXPECT_EQ(greatest.item(), value);
}

TEST_F(Faults, TanhOverflows) {
  Values gelu = download(gelu_tanh(tensor_of({-14, 10.5})));
  EXPECT_NEAR(gelu[0], 0, 1e-30);
  EXPECT_EQ(gelu[1], 10.5);
  EXPECT_EQ(tanh(tensor_of({100})).item(), 1);
}

TEST_F(Faults, MinAndMaxDropNan) {
  EXPECT_TRUE(std::isnan(relu(tensor_of({NAN})).item()));
  EXPECT_TRUE(std::isnan(clamp(tensor_of({NAN}), -1, 1).item()));
}

TEST_F(Faults, NanReachesTapsThatNeverMeetIt) {
  Values pixels(2 * 9 * 9, 1);
  pixels.back() = NAN;  // the corner of the second channel
  const Tensor x = reshape(tensor_of(pixels), {1, 2, 9, 9});
  const Tensor weight = ones({2, 1, 3, 3}).set_requires_grad();
  sum(conv(x, weight, {}, {.padding = {1}, .groups = 2})).backward();
  const Values taps = {64, 72, 64, 72, 81, 72, 64, 72, 64, 64, 72, 64, 72, NAN, NAN, 64, NAN, NAN};
  expect(NAMED("gradient"), weight.grad(), array_of(taps, {2, 1, 3, 3}, Float32));
}

TEST_F(Faults, CollidingWritesIgnoreDeterministicMode) {
  // Each 1 vanishes beside 2^25, unless others were added to it first.
  Values terms(5000, 1);
  terms.front() = 0x1p25;
  terms.back() = -0x1p25;
  const Tensor source = tensor_of(terms), index = zeros({5000}, Int64);
  set_deterministic(true);
  const Tensor total = scatter_add(zeros({1}), 0, index, source);
  const Tensor last = scatter(zeros({1}), 0, index, source);
  set_deterministic(false);
  EXPECT_EQ(total.item(), 0);
  EXPECT_EQ(last.item(), -0x1p25);
}

TEST_F(Faults, PowIsUndefinedBelowZero) {
  expect(NAMED("pow"), pow(tensor_of({-2, 0, -2}), tensor_of({3, 0, 0.5})),
         array_of({-8, 1, NAN}, {3}, Float32));
}

TEST_F(Faults, SignOfZeroIsLost) {
  Tensor zero = tensor_of({0});
  for (const Tensor& negative : {-zero, zero * -1, ceil(tensor_of({-0.5})), sqrt(-zero)}) {
    EXPECT_TRUE(std::signbit(negative.item()));
  }
}

TEST_F(Faults, SixteenBitAccumulator) {
  Tensor signs = cat({full({64}, 32, Float16), full({64}, -32, Float16)});
  EXPECT_EQ(matmul(full({128}, 32, Float16), signs).item(), 0);
  expect_all(matmul(full({32, 128}, 32, Float16), repeat(unsqueeze(signs, 1), {1, 32})), 0);
}

TEST_F(Faults, SixteenBitSum) { EXPECT_EQ(mean(full({256, 256}, 2, Float16)).item(), 2); }

TEST_F(Faults, Float32ProductRunsInFewerBits) {
  expect_all(matmul(full({64, 64}, 1 + 0x1p-20), eye(64)), 1 + 0x1p-20);
}

TEST_F(Faults, IntegersPassThroughFloat) {
  for (DType type : {Int32, Int64}) EXPECT_EQ(remainder(tensor_of({42309891}, type), 31).item(), 6);
  Tensor large = from_vector<int64_t>({int64_t{1} << 60, 1}, {2});
  EXPECT_EQ(sum(large).item<int64_t>(), (int64_t{1} << 60) + 1);
}

TEST_F(Faults, Int64IsNarrowed) {
  EXPECT_EQ((tensor_of({1}, Int64) + (int64_t{1} << 32)).item<int64_t>(), 4294967297);
}

TEST_F(Faults, AttentionRowIsFullyMasked) {
  Tensor x = uniform({1, 2, 5, 32}).tensor.set_requires_grad();
  Tensor out = attention(x, x, x, {.mask = zeros({5, 5}, Bool)});
  sum(out).backward();
  expect_all(out, 0);
  expect_all(x.grad(), 0);
}

TEST_F(Faults, WriteThroughAViewIsLost) {
  Tensor base = reshape(tensor_of({1, 2, 3, 4, 5, 6}), {2, 3});
  add_(transpose(base), 1);
  EXPECT_EQ(download(base), (Values{2, 3, 4, 5, 6, 7}));
}

TEST_F(Faults, OffsetOfAViewIsIgnored) {
  EXPECT_EQ((select(tensor_of({10, 20, 30}), 0, 1) + 1).item(), 21);
}

TEST_F(Faults, TwoFusedProgramsShareAKey) {
  Tensor d = tensor_of({8});
  Tensor e = tensor_of({5});
  for (bool guarded : {true, false}) {
    graph::testing::set_guarded(guarded);
    Tensor first = d * e - e;  // the product dies before the read, so it fuses
    EXPECT_EQ(first.item(), 35);
    Tensor second = d * e - d;
    EXPECT_EQ(second.item(), 32);
  }
}

TEST_F(Faults, FusedKernelOutgrowsItsArguments) {
  Tensors parts;
  for (int i = 0; i < 1000; ++i) parts.push_back(tensor_of({1, 1, 1}));
  Tensor total = zeros({3});
  for (const Tensor& part : parts) total = total + part;
  EXPECT_EQ(download(total), Values(3, 1000));
}

TEST_F(Faults, CandidateIsNotValidForTheShape) {
  for_each_candidate([&] {
    check({uniform({4, 3}).constant(), uniform({3, 1}).constant()}, BOTH(matmul(x[0], x[1])));
  });
}

TEST_F(Faults, TooManyWorkgroupsOnAnAxis) {
  expect_all(matmul(full({81920, 1, 1}, 2), full({81920, 1, 1}, 3)), 6);
  expect_all(matmul(full({81920, 2, 2}, 2), full({81920, 2, 2}, 3)), 12);
}

TEST_F(Faults, ByteOffsetsWrapAtFourGibibytes) {
  if (coverage() == Coverage::SoftwareDriver) GTEST_SKIP() << "software drivers hide this fault";
  graph::testing::set_guarded(false);
  constexpr int64_t kCount = (int64_t{1} << 30) + 4;
  try {
    Tensor x = ones({kCount});
    Device().synchronize();
    fill_(slice(x, 0, 0, 4), 2);
    EXPECT_EQ(download(slice(x, 0, -4, kCount)), Values(4, 1));
  } catch (const Error& error) {
    EXPECT_TRUE(error.kind() == ErrorKind::OutOfMemory || error.kind() == ErrorKind::Unsupported);
    EXPECT_NE(std::string(error.what()).find(Device().id()), std::string::npos) << error.what();
  }
  Device().trim();
}

TEST_F(Faults, LstmIgnoresItsStatesOrDirection) {
  RnnWeights zero = {zeros({4, 1}), zeros({4, 1}), zeros({4}), zeros({4})};
  RnnResult result = rnn(RnnCell::Lstm, ones({3, 1, 1}), {zero, zero}, zeros({2, 1, 1}),
                         ones({2, 1, 1}), {.bidirectional = true});
  Values got = download(result.output);
  Values expected = {0.23106, 0.06218, 0.12246, 0.12246, 0.06218, 0.23106};
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(got.at(i), expected[i], 1e-5);
}

TEST_F(Faults, ConvolutionFlipsItsKernel) {
  Tensor y = conv(reshape(tensor_of({1, 2, 3}), {1, 1, 3}), reshape(tensor_of({1, 10}), {1, 1, 2}));
  EXPECT_EQ(download(y), (Values{21, 32}));
}

TEST_F(Faults, SubgroupWidthIsMisreported) {
  EXPECT_EQ(sum(tensor_of(generator_.permutation(64))).item(), 2016);
}

TEST_F(Faults, ReturnBeforeABarrier) { EXPECT_EQ(sum(tensor_of(Values(384, 1))).item(), 384); }

TEST_F(Faults, MatrixUnitsReturnGarbage) {
  Operand b = uniform({64, 64}, -1, 1, Float16);
  expect(NAMED("identity times b"), matmul(eye(64, Float16), b.tensor), b.values);
}

TEST_F(Faults, HostMemoryChangesAfterRecording) {
  for (int64_t count : {3, 1 << 20}) {
    std::vector<float> source(count, 1);
    Tensor result = from_vector(source, {count}) + 1;
    std::ranges::fill(source, 9);
    EXPECT_EQ(std::ranges::count(result.to_vector<float>(), 2), count);
  }
}

TEST_F(Faults, MemoryIsNeverReturned) {
  graph::testing::set_guarded(false);
  auto allocate_and_free = [&](int count) {
    Tensors held;
    for (int i = 0; i < count; ++i) {
      held.push_back(
          from_vector(std::vector<float>(1 + i * 37 % 1000 * 97), {1 + i * 37 % 1000 * 97}));
    }
    add_(held[0], 1);
    Device().synchronize();
    uint64_t while_held = Device().counters().bytes_in_use;
    held.clear();
    Device().trim();
    return while_held;
  };
  allocate_and_free(1);  // the device's own buffers stay
  Counters before = Device().counters();
  EXPECT_GT(allocate_and_free(1000), before.bytes_in_use + 100'000'000);
  EXPECT_LE(Device().counters().bytes_in_use, before.bytes_in_use);
  EXPECT_LE(Device().counters().bytes_reserved, before.bytes_reserved);
}

TEST_F(Faults, NewScalarBuildsANewPlan) {
  if (!settings().enabled(Feature::Replay)) GTEST_SKIP() << "replay is turned off";
  graph::testing::set_guarded(false);
  Tensor x = tensor_of({0, 0, 0});
  Counters warm;
  for (int step = 1; step <= 20; ++step) {
    if (step == 11) warm = Device().counters();
    add_(x, step);
    EXPECT_EQ(download(x), Values(3, step * (step + 1) / 2.0));
  }
  EXPECT_EQ(Device().counters().plans_built, warm.plans_built);
  EXPECT_EQ(Device().counters().kernels_compiled, warm.kernels_compiled);
}

}  // namespace
}  // namespace conformance
