// Recorded functions in C++, and the remembered expansions of operations.
#include <gtest/gtest.h>

#include "anydnn/anydnn.hpp"
#include "runtime/device.h"
#include "tensor/history.h"

namespace anydnn {
namespace {

using Tensors = std::vector<Tensor>;

TEST(Recorded, TrainsAsItsBodyDoes) {
  const auto train = [](bool recorded, int& bodies) {
    manual_seed(3);
    const Tensor weight = randn({8, 4}).set_requires_grad();
    optim::AdamW optimizer({weight}, {.learning_rate = 0.1});
    const Recorded::Body body = [&](const Tensors& in) -> Tensors {
      ++bodies;
      const Tensor loss = mean(square(matmul(dropout(in[0], 0.5), weight)));
      loss.backward();
      optimizer.step();
      optimizer.zero_grad();
      return {loss.detach()};
    };
    const Recorded::Body step = recorded ? Recorded(body) : body;
    for (int i = 0; i < 6; ++i) step({randn({5 + i % 2, 8})});
    return weight.to_vector<float>();
  };
  int plain_bodies = 0, recorded_bodies = 0;
  const std::vector<float> expected = train(false, plain_bodies),
                           got = train(true, recorded_bodies);
  EXPECT_EQ(recorded_bodies, 2);
  for (size_t i = 0; i < got.size(); ++i) EXPECT_NEAR(got[i], expected[i], 1e-5);  // steps are 0.1
}

TEST(Recorded, RunsTheBodyWhileThatChangesWhatOthersHold) {
  Tensor total;
  int bodies = 0;
  const Recorded add_up([&](const Tensors& in) -> Tensors {
    ++bodies;
    if (!total.defined()) total = zeros({});
    add_(total, in[0]);
    return {};
  });
  for (int i = 1; i <= 4; ++i) add_up({full({}, i)});
  EXPECT_EQ(total.item(), 10);
  EXPECT_EQ(bodies, 2);
}

TEST(Recorded, RunsTheBodyWhileThatKeepsAnOutput) {
  Tensor state = ones({});
  const Recorded advance([&](const Tensors& in) -> Tensors { return {state = state + in[0]}; });
  Tensors history;
  for (int i = 0; i < 4; ++i) history.push_back(advance({ones({})})[0]);
  EXPECT_EQ(stack(history).to_vector<float>(), (std::vector<float>{2, 3, 4, 5}));
}

TEST(Recorded, FollowsGradientsThatAreReplacedOutside) {
  const Tensor weight = ones({}).set_requires_grad();
  optim::SGD optimizer({weight}, {.learning_rate = 1});
  const Recorded accumulate([&](const Tensors& in) -> Tensors {
    (weight * in[0]).backward();
    return {};
  });
  const Recorded step([&](const Tensors&) -> Tensors {
    optimizer.step();
    return {};
  });
  for (int round = 1; round <= 3; ++round) {
    for (int part = 0; part < 2; ++part) accumulate({full({}, round)});
    step({});
    optimizer.zero_grad();
  }
  EXPECT_EQ(weight.item(), 1 - 2 * (1 + 2 + 3));
}

TEST(Recorded, FollowsATensorWhoseDataIsReplaced) {
  const Tensor weight = ones({});
  const Recorded scale([&](const Tensors& in) -> Tensors { return {in[0] * weight}; });
  scale({ones({})});
  weight.set_data(full({}, 7));
  EXPECT_EQ(scale({ones({})})[0].item(), 7);
}

TEST(Recorded, TellsAnInputFromATensorThatTheBodyHolds) {
  const Tensor first = ones({});
  int bodies = 0;
  const Recorded add_first([&](const Tensors& in) -> Tensors {
    ++bodies;
    return {in[0] + first};
  });
  Tensor total = first;
  for (int i = 0; i < 4; ++i) total = add_first({total})[0];
  EXPECT_EQ(total.item(), 5);
  EXPECT_EQ(bodies, 2);
}

TEST(Recorded, KeepsALimitedNumberOfRecordings) {
  int bodies = 0;
  const Recorded total([&](const Tensors& in) -> Tensors {
    ++bodies;
    return {sum(in[0])};
  });
  constexpr int kLengths = Recorded::kMostRecordings + 3;
  for (int i = 0; i < 2 * kLengths; ++i) {
    EXPECT_EQ(total({ones({1 + i % kLengths})})[0].item(), 1 + i % kLengths);
  }
  EXPECT_EQ(bodies, kLengths + 3);
}

TEST(Recorded, RefusesHostReadsAndOutputsWithHistory) {
  const Tensor x = ones({2}).set_requires_grad();
  EXPECT_THROW(Recorded([](const Tensors& in) { return Tensors{in[0] * 2}; })({x}), Error);
  EXPECT_THROW(Recorded([](const Tensors& in) { return Tensors{nonzero(in[0])}; })({x}), Error);
}

TEST(Recorded, LosesOnlyWhatDependsOnAStepThatLacksMemory) {
  const Tensor weight = ones({1});
  const Recorded f([&](const Tensors& in) -> Tensors {
    const Tensor large = slice(cumsum(expand(in[0], {1 << 24}), 0), 0, 0, 1);
    add_(weight, large);
    return {large * 2, in[0] * 3};
  });
  f({ones({1})});
  Device().trim();
  runtime::MemoryPool& pool = Device().impl().pool();
  pool.set_limit(pool.usage().reserved + (16 << 20));
  const Tensors results = f({full({1}, 5)});
  EXPECT_THROW(Device().synchronize(), Error);
  pool.set_limit(std::nullopt);
  EXPECT_THROW(results[0].item(), Error);
  EXPECT_EQ(results[1].item(), 15);
  EXPECT_EQ(weight.item(), 2);
}

TEST(Expansions, TellCallsApartByAliasingNumbersAndAutograd) {
  const Tensor a = arange(0, 4, 1, DType::Float32), b = a + 10;
  copy_(slice(b, 0, 1, 4), slice(a, 0, 0, 3));
  copy_(slice(a, 0, 1, 4), slice(a, 0, 0, 3));
  EXPECT_EQ(a.to_vector<float>(), (std::vector<float>{0, 0, 1, 2}));
  const Tensor count = ones({1}, DType::Int32);
  EXPECT_EQ((count * 0).dtype(), DType::Int32);
  EXPECT_EQ((count * 0.0).dtype(), DType::Float32);
  add_(b, 1);
  EXPECT_THROW(add_(b.set_requires_grad(), 1), Error);
}

TEST(Expansions, AreNotTakenFromARehearsal) {
  const ops::Operation outer({
      .name = "outer",
      .signature = "tensor x -> y",
      .forward = [](ops::Forward& call) -> ops::Array {
        return *(ops::wrap(call.array(0)) * 37).impl();
      },
      .backward = [](ops::Backward& call) { call.give(0, call.gradient()); },
      .is_listed = false,
  });
  const Tensor x = ones({3});
  const ops::Value values[] = {x};
  const uint8_t needed[] = {1};
  outer.backward(values, {}, Tensors{x}, needed);
  EXPECT_EQ(sum(x * 37).item(), 111);
}

}  // namespace
}  // namespace anydnn
