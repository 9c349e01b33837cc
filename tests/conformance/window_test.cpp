// Shapes that reach each way in which the GPU's window, scan and scatter kernels share out work.
#include "conformance/harness.h"

namespace conformance {
namespace {

using enum Placement;

TYPED_SUITE(Windows, kFloatingTypes);
TYPED_SUITE(LongLines, kFloatingTypes);

TEST_P(Windows, LargePoolsAreSharedBetweenThreads) {
  const PoolOptions options = {.kernel = {11, 9}, .stride = {3, 1}, .padding = {2, 4}};
  Operand ties = whole({2, 8, 23, 17}, -20, 0, type()).placed(ChannelsLast);
  check({ties}, BOTH(max_pool_with_indices(x[0], options)));
  check({ties}, BOTH(avg_pool(x[0], options)));
  check({whole({1, 2, 300, 290}, -999, 0, type())}, BOTH(adaptive_max_pool(x[0], {1})));
  check({uniform({1, 3, 2})}, BOTH(adaptive_avg_pool(x[0], {301})));
}

TEST_P(Windows, FirstNanWinsALargePool) {
  Values values(400, -INFINITY);
  values[250] = values[333] = NAN;
  values[201] = INFINITY;
  // As in argmax. PyTorch's pooling, and so the reference, points at the last.
  const auto pooled = max_pool_with_indices(exactly(values, {1, 1, 400}).tensor, {.kernel = {200}});
  EXPECT_EQ(download(pooled.indices), (Values{0, 250}));
  EXPECT_TRUE(std::isnan(download(pooled.values)[1]));
}

TEST_P(Windows, AdaptiveBoundsOutgrow32Bits) {
  check({uniform({1, 1, 90001})}, BOTH(adaptive_avg_pool(x[0], {70001})));
}

struct GroupedCase {
  Dims x, w;
  ConvOptions options;
};

TEST_P(Windows, Depthwise) {
  const GroupedCase kCases[] = {
      {{3, 144, 7, 9}, {144, 1, 3, 3}, {.padding = {1}}},
      {{2, 37, 8, 7}, {37, 1, 2, 4}, {.stride = {2, 3}, .padding = {3, 0}}},
      {{2, 8, 9, 10}, {8, 1, 7, 7}, {.padding = {3}}},
      {{2, 4, 13, 12}, {8, 1, 9, 8}, {.stride = {2, 1}, .padding = {4}}},
      {{2, 3, 70}, {3, 1, 51}, {.stride = {3}, .padding = {30}, .dilation = {2}}},
      {{2, 8, 33}, {8, 1, 3}, {.stride = {4}, .padding = {1}}},
      {{5, 3, 1, 1}, {24, 1, 1, 1}, {}},
      {{2, 8, 6, 6}, {8, 1, 1, 1}, {.stride = {2}}},
  };
  for (GroupedCase c : kCases) {
    c.options.groups = c.x[1];
    check({uniform(c.x).placed(ChannelsLast), uniform(c.w), uniform({c.w[0]})},
          BOTH(conv(x[0], x[1], x[2], c.options)));
  }
}

TEST_P(Windows, SmallGroups) {
  if (coverage() == Coverage::SoftwareDriver && type() != DType::Float32)
    GTEST_SKIP() << "needs CONFORMANCE_FULL";
  const GroupedCase kCases[] = {
      {{2, 6, 7, 8}, {9, 2, 3, 2}, {.stride = {2}, .groups = 3}},
      {{1, 24, 6, 5}, {48, 8, 3, 3}, {.stride = {2}, .padding = {1}, .groups = 3}},
      {{2, 12, 9, 8}, {2, 6, 8, 7}, {.padding = {2}, .groups = 2}},
      {{2, 160, 3}, {80, 4, 1}, {.groups = 40}},
  };
  for (const GroupedCase& c : kCases) {
    check({uniform(c.x).placed(ChannelsLast), uniform(c.w), uniform({c.w[0]})},
          BOTH(conv(x[0], x[1], x[2], c.options)));
  }
}

TEST_P(Windows, EveryCandidate) {
  if (coverage() == Coverage::SoftwareDriver && type() != DType::Float32)
    GTEST_SKIP() << "needs CONFORMANCE_FULL";
  std::vector<GroupedCase> cases = {
      {{2, 12, 7, 9}, {12, 4, 3, 3}, {.padding = {1}, .groups = 3}},
      {{2, 16, 9, 7}, {16, 1, 3, 3}, {.stride = {2}, .padding = {1}, .groups = 16}},
      {{2, 8, 6, 9}, {8, 1, 5, 5}, {.padding = {2}, .groups = 8}},
      {{2, 8, 21}, {8, 2, 4}, {.stride = {2}, .padding = {3}, .groups = 4}},
  };
  if (coverage() == Coverage::SoftwareDriver) cases.resize(1);
  for_each_candidate([&] {
    for (const GroupedCase& c : cases) {
      check({uniform(c.x).placed(ChannelsLast), uniform(c.w)},
            BOTH(conv(x[0], x[1], {}, c.options)));
    }
  });
}

// Such rows are taken in aligned vectors, with a few elements left at each edge.
TEST_P(LongLines, OfOddLength) {
  if (coverage() == Coverage::SoftwareDriver && type() != DType::Float32 &&
      type() != DType::Float16)
    GTEST_SKIP() << "needs CONFORMANCE_FULL";
  const Operand rows = uniform({9, 519}, -3, 3), long_rows = uniform({9, 7283}).constant();
  check({rows, uniform({519})}, BOTH(layer_norm(x[0], {519}, x[1])));
  check({long_rows, uniform({7283}).constant()}, BOTH(x[0] * x[1]));
  check({long_rows}, BOTH(softmax(slice(x[0], 1, 3, 7283))));
  check({long_rows, long_rows}, BOTH(cat(std::vector{x[0], x[1]}, 1)));
  check({uniform({331, 55}).placed(Transposed).constant()}, BOTH(contiguous(x[0]) + 1));
  check({long_rows, whole({9, 7283}, 0, 7282)}, BOTH(gather(x[0], 1, x[1])));
}

TEST_P(LongLines, ScanAcrossManyStridedLines) {
  check({whole({9001, 40}, -1, 1, type())}, BOTH(cumsum(x[0], 0)));
}

TEST_P(LongLines, ScatterAdd) {
  check({whole({11}, -1, 1, type()), whole({70001}, 0, 10), whole({70001}, -1, 1, type())},
        BOTH(scatter_add(x[0], 0, x[1], x[2])));
  check({whole({301}, -1, 1, type()), whole({20001}, 0, 300), whole({20001}, -1, 1, type())},
        BOTH(scatter_add(x[0], 0, x[1], x[2])));
}

}  // namespace
}  // namespace conformance
