// Pooling, resizing, normalisation and losses.
#include "conformance/harness.h"

namespace conformance {
namespace {

using enum Placement;

TYPED_SUITE(Pooling, kFloatingTypes);
TYPED_SUITE(Resize, kFloatingTypes);
TYPED_SUITE(Normalisation, kFloatingTypes);
TYPED_SUITE(Loss, kFloatingTypes);

struct PoolCase {
  Dims shape;
  PoolOptions options;
  Placement placement = ChannelsLast;
};

const PoolCase kPoolCases[] = {
    {{2, 32, 12, 12}, {}},
    {{2, 3, 9, 11}, {.kernel = {3}, .stride = {2}, .padding = {1}}, Contiguous},
    {{2, 8, 10, 7}, {.kernel = {3, 2}, .stride = {2, 1}, .padding = {1, 0}, .ceil_mode = true}},
    {{1, 5, 5, 5}, {.kernel = {2}, .padding = {1}, .ceil_mode = true}},  // a last window is dropped
    {{2, 3, 31}, {.kernel = {2}, .stride = {5}}, Gapped},
    {{1, 4, 5, 6, 7}, {.kernel = {2, 3, 3}, .stride = {1, 2, 3}, .padding = {1, 0, 1}}},
    {{0, 3, 4, 4}, {}},
};

TEST_P(Pooling, Max) {
  for (const PoolCase& c : kPoolCases) {
    check({uniform(c.shape, -2, 0.5).placed(c.placement)}, BOTH(max_pool(x[0], c.options)));
  }
  PoolOptions dilated = {.kernel = {3}, .stride = {1}, .padding = {1}, .dilation = {2, 3}};
  check({whole({2, 3, 9, 11}, -3, 0, type())}, BOTH(max_pool_with_indices(x[0], dilated)));
  check({exactly({1, NAN, -INFINITY, -INFINITY, NAN, INFINITY}, {1, 1, 6})},
        BOTH(max_pool_with_indices(x[0])));
}

TEST_P(Pooling, Average) {
  for (PoolCase c : kPoolCases) {
    Operand a = uniform(c.shape).placed(c.placement);
    check({a}, BOTH(avg_pool(x[0], c.options)));
    if (c.options.padding == Dims{0}) continue;
    c.options.count_include_pad = false;
    check({a}, NAMED("avg_pool without padding in the divisor"),
          [&](const auto& x) { return avg_pool(x[0], c.options); });
  }
}

TEST_P(Pooling, Adaptive) {
  const std::pair<Dims, Dims> kCases[] = {{{2, 3, 10, 7}, {4, 3}},
                                          {{3, 32, 7, 7}, {1}},
                                          {{2, 8, 3}, {7}},
                                          {{1, 3, 5, 6, 4}, {2, 3, 4}}};
  for (const auto& each : kCases) {
    Operand a = uniform(each.first).placed(ChannelsLast);
    check({a}, BOTH(adaptive_avg_pool(x[0], each.second)));
    check({a}, BOTH(adaptive_max_pool(x[0], each.second)));
  }
}

TEST_P(Resize, Modes) {
  using enum ResizeMode;
  Operand image = uniform({2, 3, 5, 7});
  for (const Dims& size : {Dims{10, 14}, Dims{3, 11}}) {
    check({image}, BOTH(resize(x[0], size)));
    for (bool align_corners : {false, true}) {
      check_composite({image}, BOTH(resize(x[0], size, Linear, align_corners)));
      check_composite({image}, BOTH(resize(x[0], size, Cubic, align_corners)));
    }
  }
  check_composite({image}, BOTH(resize(x[0], {1}, Linear, true)));
  check_composite({uniform({2, 8, 4, 4}).placed(ChannelsLast)}, BOTH(resize(x[0], {8}, Linear)));
  check_composite({uniform({2, 3, 1})}, BOTH(resize(x[0], {5}, Linear)));
  check_composite({uniform({1, 2, 3, 4, 5})}, BOTH(resize(x[0], {5, 3, 5}, Linear)));
  check({uniform({1, 2, 3, 4, 5})}, BOTH(resize(x[0], {7, 3, 10})));
  check({uniform({2, 8, 2, 3, 2}).placed(ChannelsLast)}, BOTH(resize(x[0], {6, 3, 4})));
  check_composite({uniform({2, 3, 41})}, BOTH(resize(x[0], {3}, Linear)));
}

TEST_P(Normalisation, Batch) {
  const std::pair<Dims, Placement> kInputs[] = {{{4, 32, 7, 7}, ChannelsLast},
                                                {{3, 5, 6, 7}, Contiguous},
                                                {{33, 7}, Contiguous},
                                                {{7, 3, 41, 43}, ChannelsLast}};
  for (const auto& [shape, placement] : kInputs) {
    Dims channels = {shape[1]};
    DType kept = std::max(type(), DType::Float32);  // as under mixed precision
    Operands operands = {uniform(shape, -1, 3).placed(placement),
                         uniform(channels, -1, 1, kept).constant(),
                         uniform(channels, 0.5, 2, kept).constant(), uniform(channels, -1, 1, kept),
                         uniform(channels, -1, 1, kept)};
    check(operands, NAMED("batch_norm in training, and its statistics"), [](const auto& x) {
      auto mean = clone(x[1]);
      auto variance = clone(x[2]);
      auto y = batch_norm(x[0], mean, variance, x[3], x[4], true, 0.25, 0.01);
      return std::vector{y, mean, variance};
    });
    if (shape[0] < 5) check(operands, BOTH(batch_norm(x[0], x[1], x[2], x[3], x[4])));
  }
  check({uniform({4, 3, 9})}, BOTH(batch_norm(x[0], {}, {}, {}, {}, true)));
  check({uniform({0, 3, 9}), uniform({3})}, BOTH(batch_norm(x[0], {}, {}, x[1], {}, true)));
}

TEST_P(Normalisation, LayerAndRms) {
  for (const Dims& shape : {Dims{3, 5, 67}, Dims{33, 256}, Dims{2, 9001}}) {
    Dims row = {shape.back()};
    Operands operands = {uniform(shape, -1, 3), uniform(row), uniform(row)};
    check(operands, BOTH(layer_norm(x[0], row, x[1], x[2])));
    check_composite({operands[0], operands[1]}, BOTH(rms_norm(x[0], row, x[1])));
  }
  check({uniform({3, 5, 7}).placed(Reversed)}, BOTH(layer_norm(x[0], {5, 7}, {}, {}, 0.1)));
  check({uniform({3, 5, 7}, 200, 400)}, BOTH(rms_norm(x[0], {5, 7}, {}, 0.1)));
  check({uniform({0, 4}), uniform({4})}, BOTH(layer_norm(x[0], {4}, x[1])));
}

TEST_P(Normalisation, Group) {
  check({uniform({2, 6, 5, 7}, -1, 3), uniform({6}), uniform({6})},
        BOTH(group_norm(x[0], 3, x[1], x[2])));
  check({uniform({2, 32, 8, 8}).placed(ChannelsLast), uniform({32}), uniform({32})},
        BOTH(group_norm(x[0], 8, x[1], x[2], 0.1)));
  check({uniform({3, 4, 19})}, BOTH(group_norm(x[0], 4)));
}

// The mean of the squares minus the square of the mean would lose every digit in float32.
TEST_P(Normalisation, LargeMeanWithSmallVariance) {
  double spread = type() == DType::BFloat16 ? 8 : 1;
  Operand a = uniform({4, 8, 17, 17}, 1000 - spread, 1000 + spread).placed(ChannelsLast).constant();
  check({a}, BOTH(batch_norm(x[0], {}, {}, {}, {}, true)));
  check({a}, BOTH(layer_norm(x[0], {17, 17})));
  check({a}, BOTH(group_norm(x[0], 2)));
  check({a, exactly(Values(64, 0.125), {8, 8, 1, 1}).constant()},
        NAMED("batch_norm of a convolution's result"), [&](const auto& x) {
          auto y = conv(x[0].to(DType::Float32), x[1].to(DType::Float32));
          return batch_norm(y, {}, {}, {}, {}, true);
        });
}

constexpr Reduction kReductions[] = {Reduction::Mean, Reduction::None, Reduction::Sum};

TEST_P(Loss, Classes) {
  Operands plain = {uniform({37, 10}, -4, 4), whole({37}, 0, 9)};
  Operands weighted = {plain[0], plain[1], uniform({10}, 0.5, 2).constant()};
  for (Reduction reduction : kReductions) {
    check_composite(plain, BOTH(cross_entropy(x[0], x[1], {.reduction = reduction})));
    check_composite(weighted, BOTH(cross_entropy(x[0], x[1], {x[2], 3, 0.25, reduction})));
    check_composite(weighted, BOTH(nll_loss(x[0], x[1], {x[2], 3, 0, reduction})));
  }
  check_composite({uniform({4, 5003}, -9, 9), whole({4}, 0, 5002)},
                  BOTH(cross_entropy(x[0], x[1])));
  check_composite({uniform({2, 5, 3, 7}).placed(ChannelsLast), whole({2, 3, 7}, 0, 4)},
                  BOTH(cross_entropy(x[0], x[1])));
  check_composite({uniform({7}), whole({}, 0, 6)}, BOTH(cross_entropy(x[0], x[1])));
  check_composite({uniform({3, 4}), array_of({2, -100, 0}, {3}, DType::Int64)},
                  BOTH(cross_entropy(x[0], x[1])));
  check_composite({exactly({1e4, -1e4, 0, -INFINITY, 1, 2}, {2, 3}).constant(), whole({2}, 1, 1)},
                  BOTH(cross_entropy(x[0], x[1], {.reduction = Reduction::None})));
}

TEST_P(Loss, ClassProbabilities) {
  Operands operands = {uniform({9, 11}, -3, 3), uniform({9, 11}, 0, 0.2),
                       uniform({11}, 0.5, 2).constant()};
  check_composite(operands, BOTH(cross_entropy(x[0], x[1])));
  check_composite(operands, BOTH(cross_entropy(x[0], x[1], {x[2], -100, 0.25, Reduction::None})));
}

TEST_P(Loss, Pointwise) {
  Operands reals = {uniform({7, 19}, -3, 3), uniform({7, 19}, -3, 3)};
  Operand probabilities = uniform({7, 19}, 0.05, 0.95);
  Operand targets = uniform({7, 19}, 0.05, 1);
  for (Reduction reduction : kReductions) {
    check_composite(reals, BOTH(mse_loss(x[0], x[1], reduction)));
    check_composite(reals, BOTH(l1_loss(x[0], x[1], reduction)));
    check_composite(reals, BOTH(huber_loss(x[0], x[1], reduction, 1.5)));
    check_composite(reals, BOTH(smooth_l1_loss(x[0], x[1], reduction, 0.5)));
    check_composite({probabilities, targets}, BOTH(binary_cross_entropy(x[0], x[1], reduction)));
    check_composite({reals[0], targets},
                    BOTH(binary_cross_entropy_with_logits(x[0], x[1], reduction)));
    check_composite({reals[0], targets}, BOTH(kl_div(x[0], x[1], reduction)));
  }
}

TEST_P(Loss, PointwiseAtTheEdges) {
  constexpr Reduction kNone = Reduction::None;
  Operand targets = exactly({0, 1, 0, 1}).constant();
  check({exactly({0, 0, 1, 1}).constant(), targets}, BOTH(binary_cross_entropy(x[0], x[1], kNone)));
  check({exactly({-200, -200, 200, 200}), targets},
        BOTH(binary_cross_entropy_with_logits(x[0], x[1], kNone)));
  check({exactly({-1, -2, -3, -4}), targets}, BOTH(kl_div(x[0], x[1], kNone)));
  check({exactly({0, 1, 2, -3}), targets}, BOTH(smooth_l1_loss(x[0], x[1], kNone, 0)));
  // The sum passes float16's range, though the mean does not.
  check_composite({uniform({9000}, 3, 4), uniform({9000})}, BOTH(mse_loss(x[0], x[1])));
}

}  // namespace
}  // namespace conformance
