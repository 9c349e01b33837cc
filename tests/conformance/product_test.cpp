// Matrix products and convolutions.
#include "conformance/harness.h"

namespace conformance {
namespace {

using enum Placement;

TYPED_SUITE(Matmul, kFloatingTypes);
TYPED_SUITE(Convolution, kFloatingTypes);

TEST_P(Matmul, Sizes) {
  // M, K, N. The gradients try each with its roles rotated and its operands transposed.
  const Dims kSizes[] = {{5, 7, 3},    {1, 1, 1},      {16, 16, 16},   {64, 64, 64},
                         {33, 65, 17}, {128, 96, 256}, {136, 72, 264}, {257, 130, 131},
                         {1, 300, 70}, {70, 300, 1},   {300, 1, 70},   {8, 8192, 16},
                         {5, 6001, 7}, {2000, 3, 5},   {0, 3, 4},      {3, 0, 4}};
  for (const Dims& size : kSizes) {
    check({uniform({size[0], size[1]}), uniform({size[1], size[2]})}, BOTH(matmul(x[0], x[1])));
  }
}

TEST_P(Matmul, Placements) {
  check({uniform({24, 32}).placed(Transposed), uniform({32, 16}).placed(Offset)},
        BOTH(matmul(x[0], x[1])));
  const std::pair<Placement, Placement> kPairs[] = {
      {Transposed, Transposed}, {Offset, Contiguous}, {Transposed, Offset}, {Gapped, Gapped}};
  for (const auto& [a, b] : kPairs) {
    check({uniform({40, 48}).placed(a), uniform({48, 72}).placed(b)}, BOTH(matmul(x[0], x[1])));
  }
  check({uniform({40, 50}), uniform({37, 72})},
        BOTH(matmul(slice(x[0], 1, 8, 40), slice(x[1], 0, 5, 37))));
  check({uniform({1, 24}).constant(), uniform({24, 1}).constant()},
        BOTH(matmul(expand(x[0], {9, 24}), expand(x[1], {24, 16}))));
}

// The gradient that a sum passes back has no strides at all.
TEST_P(Matmul, UnderASum) {
  check_composite({uniform({24, 16}, 0, 1), uniform({16, 32}, 0, 1)},
                  BOTH(mean(matmul(x[0], x[1]))));
  check_composite({uniform({2, 3, 6, 6}, 0, 1), uniform({4, 3, 3, 3}, 0, 1)},
                  BOTH(mean(avg_pool(conv(x[0], x[1])))));
}

TEST_P(Matmul, BatchesAndVectors) {
  const std::pair<Dims, Dims> kShapes[] = {{{3, 17, 9}, {3, 9, 5}},
                                           {{4, 32, 64}, {4, 64, 48}},
                                           {{3, 17, 24}, {24, 8}},
                                           {{7, 9}, {3, 9, 5}},
                                           {{2, 1, 5, 7}, {3, 7, 4}},
                                           {{700, 2, 3}, {700, 3, 2}},
                                           {{37}, {37}},
                                           {{9}, {2, 9, 5}},
                                           {{2, 5, 9}, {9}},
                                           {{0, 2, 3}, {3, 4}}};
  for (const auto& [a, b] : kShapes) check({uniform(a), uniform(b)}, BOTH(matmul(x[0], x[1])));
  check({uniform({2, 3, 16, 8}).placed(ChannelsLast), uniform({2, 3, 8, 16}).placed(Reversed)},
        BOTH(matmul(x[0], x[1])));
}

// Large products with a vector, or with a tiny result, run as reductions.
TEST_P(Matmul, ThinProducts) {
  const std::pair<Dims, Dims> kShapes[] = {
      {{1, 136}, {136, 72}}, {{70, 131}, {131}}, {{5003}, {5003}}, {{3, 2, 600}, {600, 2}}};
  for (const auto& [a, b] : kShapes) {
    check({uniform(a), uniform(b, -0.2, 0.2)}, BOTH(matmul(x[0], x[1])));
  }
}

// Large 16-bit factors with odd rows are first copied to padded ones.
TEST_P(Matmul, LargeAndMisaligned) {
  check({uniform({131, 133}), uniform({133, 137})}, BOTH(matmul(x[0], x[1])));
  check({uniform({2, 129, 136}).placed(Offset), uniform({1, 136, 129})}, BOTH(matmul(x[0], x[1])));
}

TEST_P(Matmul, LinearAndEpilogues) {
  Operands layer = {uniform({2, 24, 40}), uniform({56, 40}, -0.3, 0.3), uniform({56})};
  check_composite(layer, BOTH(linear(x[0], x[1], x[2])));
  check_composite(layer, BOTH(tanh(linear(x[0], x[1], x[2]))));
  check_composite({uniform({13}), uniform({7, 13})}, BOTH(linear(x[0], x[1])));
  check_composite({uniform({33, 19}), uniform({19, 19}, -0.3, 0.3)},
                  BOTH(x[0] + matmul(sigmoid(x[0]), x[1]) * 0.5));
  check_composite({uniform({8, 4096}), uniform({16, 4096}, -0.03, 0.03), uniform({16})},
                  BOTH(sigmoid(linear(x[0], x[1], x[2]))));  // after a split sum
}

// Padding a tile with anything but zeros on both sides would spread these.
TEST_P(Matmul, NanAndInfinityStayInTheirRowAndColumn) {
  Array a = uniform({19, 21}, 0.5, 1).values;
  Array b = uniform({21, 23}, 0.5, 1).values;
  a.at({3, 0}) = NAN;
  b.at({20, 22}) = INFINITY;
  check({Operand(a).constant(), Operand(b).constant()}, BOTH(matmul(x[0], x[1])));
}

TEST_P(Matmul, EveryCandidate) {
  Operands aligned = {uniform({136, 520}).constant(), uniform({520, 264}).constant()};
  Operands odd = {uniform({2, 67, 301}), uniform({2, 301, 131})};
  Operands deep = {uniform({4100, 24}).constant(), uniform({4100, 16}).constant()};
  if (coverage() == Coverage::SoftwareDriver) odd = {odd[0].constant(), odd[1].constant()};
  for_each_candidate([&] {
    check(odd, BOTH(matmul(x[0], x[1])));
    if (coverage() == Coverage::SoftwareDriver) return;
    check(aligned, BOTH(matmul(x[0], x[1])));
    check(deep, BOTH(matmul(transpose(x[0]), x[1])));
  });
}

struct ConvCase {
  Dims x;
  Dims weight;
  ConvOptions options = {};
  Placement placement = ChannelsLast;
};

std::string name_of(const ConvOptions& options) {
  return text("stride {}, padding {}, dilation {}, groups {}, output padding {}", options.stride,
              options.padding, options.dilation, options.groups, options.output_padding);
}

#define CHECK_CONVOLUTIONS(function, cases)                                    \
  for (const ConvCase& c : (cases)) {                                          \
    check({uniform(c.x).placed(c.placement), uniform(c.weight)},               \
          NAMED(#function ", " + name_of(c.options)),                          \
          [&](const auto& x) { return function(x[0], x[1], {}, c.options); }); \
  }

TEST_P(Convolution, ChannelCounts) {
  const ConvCase kCases[] = {
      {{2, 32, 9, 7}, {64, 32, 3, 3}, {.padding = {1}}},
      {{3, 1, 12, 11}, {8, 1, 3, 3}, {.padding = {1}}},
      {{2, 3, 17, 15}, {32, 3, 7, 7}, {.stride = {2}, .padding = {3}}, Contiguous},
      {{2, 8, 6, 7}, {3, 8, 3, 3}},
      {{2, 5, 6, 7}, {1, 5, 2, 2}, {}, Gapped},
      {{2, 64, 8, 8}, {64, 64, 3, 3}, {.stride = {2}, .padding = {1}}},
      {{3, 64, 7, 7}, {136, 64, 1, 1}},
      {{2, 32, 7, 7}, {32, 32, 1, 1}, {.stride = {2}}},
      {{1, 67, 5, 5}, {33, 67, 3, 3}, {.padding = {1}}},
      {{8, 8, 28, 28}, {8, 8, 3, 3}, {.padding = {1}}},  // a long sum in the weights' gradient
      {{0, 3, 5, 5}, {4, 3, 3, 3}},
  };
  CHECK_CONVOLUTIONS(conv, kCases);
}

TEST_P(Convolution, Options) {
  const ConvCase kCases[] = {
      {{2, 8, 11, 13}, {8, 8, 3, 2}, {.stride = {2, 3}, .padding = {2, 0}, .dilation = {1, 2}}},
      {{2, 8, 11, 11}, {16, 8, 3, 3}, {.padding = {2}, .dilation = {2}}},
      {{1, 3, 13, 13}, {5, 3, 3, 3}, {.stride = {2}, .padding = {1}, .dilation = {2}}},
      {{1, 3, 10, 10}, {5, 3, 2, 2}, {.stride = {4}}},  // some of x is never read
      {{1, 3, 2, 2}, {5, 3, 3, 3}, {.padding = {4}}},   // some windows hold only padding
      {{2, 3, 5, 4}, {5, 3, 5, 4}},
      {{2, 3, 16, 16}, {32, 3, 4, 4}, {.stride = {4}}, Contiguous},
  };
  CHECK_CONVOLUTIONS(conv, kCases);
}

TEST_P(Convolution, Groups) {
  const ConvCase kCases[] = {
      {{2, 32, 9, 9}, {32, 1, 3, 3}, {.padding = {1}, .groups = 32}},
      {{2, 64, 6, 6}, {32, 32, 3, 3}, {.padding = {1}, .groups = 2}},
      {{2, 27, 7, 8}, {9, 9, 3, 2}, {.stride = {2}, .groups = 3}},
      {{2, 3, 11, 9}, {3, 1, 5, 5}, {.stride = {2}, .padding = {2}, .groups = 3}},
      {{2, 8, 9, 9}, {24, 1, 3, 3}, {.padding = {2}, .dilation = {2}, .groups = 8}},
      {{6, 8, 30, 30}, {8, 1, 3, 3}, {.stride = {2}, .padding = {1}, .groups = 8}},
  };
  CHECK_CONVOLUTIONS(conv, kCases);
}

TEST_P(Convolution, OneAndThreeDimensions) {
  const ConvCase kCases[] = {
      {{2, 8, 5, 6, 7}, {8, 8, 3, 3, 3}, {.padding = {1}}},
      {{3, 3, 50}, {5, 3, 4}, {.stride = {3}, .padding = {2}, .dilation = {2}}, Contiguous},
      {{2, 32, 131}, {32, 32, 3}, {.padding = {1}}},
      {{2, 8, 40}, {16, 1, 5}, {.padding = {4}, .groups = 8}},
      {{1, 18, 7, 6, 9}, {6, 9, 2, 3, 1}, {{2, 1, 3}, {0, 2, 1}, {3, 1, 1}, 2}},
      {{1, 3, 5, 5, 5}, {3, 1, 3, 3, 3}, {.stride = {2}, .padding = {1}, .groups = 3}},
  };
  CHECK_CONVOLUTIONS(conv, kCases);
}

TEST_P(Convolution, Transposed) {
  const ConvCase kCases[] = {
      {{2, 32, 5, 6}, {32, 8, 4, 4}, {.stride = {2}, .padding = {1}}},
      {{2, 3, 5, 4}, {3, 5, 3, 2}, {{2, 3}, {1, 0}, {1, 2}, 1, {1, 2}}, Contiguous},
      {{2, 4, 5, 5}, {4, 3, 3, 3}, {.dilation = {2}, .groups = 2, .output_padding = {1}}},
      {{2, 8, 5, 5}, {8, 1, 3, 3}, {.stride = {2}, .padding = {1}, .groups = 8}},
      {{2, 3, 9}, {3, 2, 2}, {.stride = {3}, .groups = 3}},
      {{1, 8, 3, 4, 3}, {8, 1, 2, 3, 2}, {.stride = {2}, .padding = {0, 1, 0}}},
  };
  CHECK_CONVOLUTIONS(conv_transpose, kCases);
}

TEST_P(Convolution, BiasAndEpilogues) {
  Operand image = uniform({2, 16, 7, 7}).placed(ChannelsLast);
  Operand weight = uniform({16, 16, 3, 3}, -0.15, 0.15).placed(ChannelsLast);
  Operands layer = {image, weight, uniform({16})};
  ConvOptions same = {.padding = {1}};
  check_composite(layer, BOTH(tanh(conv(x[0], x[1], x[2], same) + x[0])));
  check_composite(layer, BOTH(conv_transpose(x[0], x[1], x[2], same)));
  check_composite({uniform({2, 3, 9}), uniform({5, 3, 2}), uniform({5})},
                  BOTH(conv(x[0], x[1], x[2])));
  check_composite({image, weight, uniform({16}), uniform({16})},
                  BOTH(batch_norm(conv(x[0], x[1], {}, same), {}, {}, x[2], x[3], true)));
  EXPECT_EQ(conv(image.tensor, weight.tensor, {}, same).strides(), image.tensor.strides());
}

TEST_P(Convolution, EveryCandidate) {
  std::vector<ConvCase> cases = {
      {{3, 32, 9, 9}, {40, 32, 3, 3}, {.padding = {1}}},
      {{2, 18, 11, 8}, {10, 9, 3, 2}, {.stride = {2}, .padding = {1}, .groups = 2}},
  };
  if (emulates_matrix_units(type())) GTEST_SKIP() << "needs CONFORMANCE_FULL";
  if (coverage() == Coverage::SoftwareDriver) cases = {cases[type() == DType::Float32 ? 1 : 0]};
  for_each_candidate([&] { CHECK_CONVOLUTIONS(conv, cases); });
}

}  // namespace
}  // namespace conformance
