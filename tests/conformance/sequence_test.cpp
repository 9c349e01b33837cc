// Attention and recurrent layers.
#include <algorithm>
#include <cfloat>

#include "conformance/harness.h"

namespace conformance {
namespace {

using enum Placement;

struct AttentionShape {
  int64_t queries, keys, head_size;
  int64_t value_size = head_size;
  int64_t batch = 1, heads = 2, key_heads = heads;
};

class Attention : public Typed {
 protected:
  /// Scores spread over a few units, so that the weights are far from uniform.
  Operands qkv(const AttentionShape& s) {
    return {uniform({s.batch, s.heads, s.queries, s.head_size}, -2, 2),
            uniform({s.batch, s.key_heads, s.keys, s.head_size}, -2, 2),
            uniform({s.batch, s.key_heads, s.keys, s.value_size})};
  }
  Operands qkv(const AttentionShape& shape, const Operand& mask) {
    Operands operands = qkv(shape);
    operands.push_back(mask);
    return operands;
  }
};
INSTANTIATE_TEST_SUITE_P(, Attention, ::testing::ValuesIn(kFloatingTypes),
                         ::testing::PrintToStringParamName());

TEST_P(Attention, HeadSizes) {
  for (int64_t size : {64, 8, 13, 32, 80, 128, 256}) {
    check_composite(qkv({37, 70, size}), BOTH(attention(x[0], x[1], x[2])));
  }
  check_composite(qkv({20, 33, 32, 16}), BOTH(attention(x[0], x[1], x[2], {.scale = 0.25})));
}

TEST_P(Attention, Lengths) {
  const AttentionShape kShapes[] = {
      {128, 128, 32}, {1, 300, 32}, {131, 3, 32}, {200, 137, 32}, {70, 261, 32}};
  for (const AttentionShape& shape : kShapes) {
    check_composite(qkv(shape), BOTH(attention(x[0], x[1], x[2], {.causal = shape.queries > 1})));
    check_composite(qkv(shape), BOTH(attention(x[0], x[1], x[2])));
  }
  check_composite(qkv({0, 5, 32}), BOTH(attention(x[0], x[1], x[2])));
}

TEST_P(Attention, GroupedHeadsAndPlacements) {
  check_composite(qkv({33, 40, 32, 32, 2, 6, 2}),
                  BOTH(attention(x[0], x[1], x[2], {.causal = true})));
  check_composite(qkv({33, 40, 32, 32, 2, 4, 1}), BOTH(attention(x[0], x[1], x[2])));
  Operands operands = qkv({19, 23, 32});
  check_composite(
      {operands[0].placed(Offset), operands[1].placed(Transposed), operands[2].placed(Gapped)},
      BOTH(attention(x[0], x[1], x[2])));
  check_composite({uniform({2, 40, 3, 2, 32}, -2, 2)}, NAMED("attention of one packed projection"),
                  [](const auto& x) {
                    auto parts = unbind(permute(x[0], {2, 0, 3, 1, 4}));
                    return attention(parts[0], parts[1], parts[2]);
                  });
}

TEST_P(Attention, Masks) {
  AttentionShape shape = {35, 150, 32, 32, 2};
  // One row attends to nothing, and one to nothing in its first tiles.
  Array allowed = whole({35, 150}, 0, 3, DType::Bool).values;
  fill_(select(allowed, 0, 4), 0);
  fill_(slice(select(allowed, 0, 9), 0, 0, 140), 0);
  Operand additive = where(allowed, uniform({2, 1, 35, 150}, -2, 2).values, -INFINITY);
  for (const Operand& mask : {Operand(allowed), additive.constant(),
                              whole({2, 1, 1, 150}, 0, 1, DType::Bool), uniform({2, 35, 150})}) {
    check_composite(qkv(shape, mask), BOTH(attention(x[0], x[1], x[2], {.mask = x[3]})));
  }
  check_composite(qkv(shape, allowed), BOTH(attention(x[0], x[1], x[2], {x[3], true})));
}

TEST_P(Attention, ScoresPastTheRangeOfExp) {
  Operands operands = {whole({1, 2, 20, 32}, 3, 4, type()).constant(),
                       whole({1, 2, 150, 32}, 3, 4, type()).constant(),
                       uniform({1, 2, 150, 32}).constant()};
  for (double scale : {0.5, -0.5}) {
    check_composite(operands, BOTH(attention(x[0], x[1], x[2], {.scale = scale})));
  }
}

// Models mask padding with the lowest float. It swamps the scores, so such a row attends evenly.
TEST_P(Attention, RowsSwampedByAFiniteMask) {
  for (double lowest : {-1e30, double{-FLT_MAX}}) {
    const Tensor q = randn({1, 1, 48, 32}, type()), k = randn({1, 1, 64, 32}, type());
    const Tensor v = randn({1, 1, 64, 32}, type()).set_requires_grad();
    sum(attention(q, k, v, {.mask = full({48, 64}, lowest)})).backward();
    for (float share : v.grad().to_vector<float>()) ASSERT_NEAR(share, 48.0 / 64, 1e-5);
  }
}

struct DroppedAttention {
  RandomState state;
  Array factors;
  bool causal;

  Tensor operator()(const Tensors& x) const {
    set_random_state(state);
    return attention(x[0], x[1], x[2], {.causal = causal, .dropout = 0.25});
  }
  Array operator()(const Arrays& x) const {
    return attention(x[0], x[1], x[2], {.causal = causal, .dropout_factors = factors});
  }
};

TEST_P(Attention, DropoutKeepsWhatDropoutKeeps) {
  RandomState state = random_state();
  Dims weights = {2, 4, 37, 70};
  Tensor kept = dropout(ones(weights, DType::Float32, Device("cpu")), 0.25);
  Array factors = array_of(download(kept), weights, DType::Bool) / 0.75;
  for (bool causal : {false, true}) {
    check_composite(qkv({37, 70, 32, 32, 2, 4, 2}), NAMED("attention with dropout"),
                    DroppedAttention{state, factors, causal});
  }
}

TEST_P(Attention, EveryCandidate) {
  Operands causal = qkv({150, 150, 64});
  Operands masked = qkv({70, 133, 24, 24, 1, 4, 2}, whole({70, 133}, 0, 3, DType::Bool));
  for_each_candidate([&] {
    check_composite(causal, BOTH(attention(x[0], x[1], x[2], {.causal = true})));
    if (coverage() == Coverage::SoftwareDriver) return;
    check_composite(masked, BOTH(attention(x[0], x[1], x[2], {.mask = x[3]})));
  });
}

struct Network {
  RnnCell kind;
  int layers = 1;
  RnnOptions options = {};
  bool has_states = true;
  bool has_biases = true;
  int64_t steps = 4, batch = 3, features = 5, size = 13;

  template <typename T>
  auto operator()(const std::vector<T>& x) const {
    std::vector<std::conditional_t<std::is_same_v<T, Tensor>, RnnWeights, RnnArrays>> weights;
    for (size_t i = 3; i < x.size(); i += 4)
      weights.push_back({x[i], x[i + 1], x[i + 2], x[i + 3]});
    return rnn(kind, x[0], weights, x[1], x[2], options);
  }
};

class Recurrent : public Typed {
 protected:
  void SetUp() override {
    Typed::SetUp();
    if (emulates_matrix_units(type())) GTEST_SKIP() << "needs CONFORMANCE_FULL";
  }

  /// The input, both states, then four tensors per layer and direction.
  Operands operands_of(const Network& n) {
    int64_t directions = n.options.bidirectional ? 2 : 1;
    int64_t rows = n.size * (n.kind == RnnCell::Lstm ? 4 : n.kind == RnnCell::Gru ? 3 : 1);
    Dims state = {n.layers * directions, n.batch, n.size};
    Operands operands = {uniform(n.options.batch_first ? Dims{n.batch, n.steps, n.features}
                                                       : Dims{n.steps, n.batch, n.features}),
                         n.has_states ? uniform(state) : Operand(),
                         n.has_states && n.kind == RnnCell::Lstm ? uniform(state) : Operand()};
    double bound = 1 / std::sqrt(n.size);
    for (int i = 0; i < state[0]; ++i) {
      int64_t features = i < directions ? n.features : directions * n.size;
      operands.push_back(uniform({rows, features}, -bound, bound));
      operands.push_back(uniform({rows, n.size}, -bound, bound));
      for (int bias = 0; bias < 2; ++bias) {
        operands.push_back(n.has_biases ? uniform({rows}, -bound, bound) : Operand());
      }
    }
    return operands;
  }
  void check_network(const Network& network) {
    check_composite(operands_of(network), NAMED("rnn"), network);
  }
};
INSTANTIATE_TEST_SUITE_P(, Recurrent, ::testing::ValuesIn(kFloatingTypes),
                         ::testing::PrintToStringParamName());

TEST_P(Recurrent, StackedAndBidirectional) {
  for (RnnCell kind : {RnnCell::Lstm, RnnCell::Gru, RnnCell::Tanh}) {
    check_network({kind, 2, {.bidirectional = true}});
  }
}

// The upper layers take their inputs a few steps at a time.
TEST_P(Recurrent, StackedOverManySteps) {
  for (RnnCell kind : {RnnCell::Lstm, RnnCell::Gru}) {
    check_network({.kind = kind, .layers = 2, .steps = 10});
  }
}

TEST_P(Recurrent, Variants) {
  check_network({.kind = RnnCell::Gru, .has_states = false, .has_biases = false});
  check_network({RnnCell::Relu, 1, {.batch_first = true}});
  check_network({.kind = RnnCell::Lstm, .has_states = false, .steps = 1, .batch = 1});
  check_network({.kind = RnnCell::Lstm, .batch = 16, .features = 32, .size = 32});
}

TEST_P(Recurrent, DropoutActsOnlyBetweenLayers) {
  Network plain = {RnnCell::Tanh, 2};
  Network dropping = {RnnCell::Tanh, 2, {.dropout = 0.5}};
  Tensors x;
  for (const Operand& operand : operands_of(plain)) x.push_back(operand.tensor);
  RnnResult without = plain(x);
  RnnResult with = dropping(x);
  Array first_layer = array_of(download(select(without.hidden, 0, 0)), {3, 13}, type());
  expect(NAMED("the first layer"), select(with.hidden, 0, 0), first_layer * 1,
         {.intermediate = type()});
  EXPECT_NE(download(with.output), download(without.output));
  EXPECT_EQ(std::ranges::count(download(with.output), 0), 0);
}

}  // namespace
}  // namespace conformance
