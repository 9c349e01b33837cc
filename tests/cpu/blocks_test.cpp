// Sizes that cross the cpu device's tiles, blocks and divisions between threads. Inputs are small
// integers, so that sums are exact and one misplaced element shows.
#include <gtest/gtest.h>
#ifdef __linux__
#include <sched.h>
#endif

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "anydnn/anydnn.hpp"
#include "anydnn/sampling.h"

namespace anydnn {
namespace {

using Values = std::vector<double>;

Values values_of(const Tensor& x) { return x.to_vector<double>(); }

Tensor integers(const Dims& shape, DType type = DType::Float32) {
  static std::minstd_rand generator;
  std::vector<float> values(shape.product());
  for (float& value : values) value = static_cast<int>(generator() % 7) - 3;
  const Tensor x = from_vector(values, shape).to(type);
  x.device().synchronize();
  return x;
}

/// The same values, with the last two dimensions swapped in memory if `swapped`.
Tensor laid_out(const Tensor& x, bool swapped) {
  const Tensor result = swapped ? transpose(contiguous(transpose(x))) : x;
  x.device().synchronize();
  return result;
}

testing::AssertionResult agree(const Tensor& actual, const Values& expected, double tolerance = 0) {
  const Values values = values_of(actual);
  if (values.size() != expected.size()) return testing::AssertionFailure() << "sizes differ";
  for (size_t i = 0; i < values.size(); ++i) {
    if (!(std::abs(values[i] - expected[i]) <= tolerance * (1 + std::abs(expected[i])))) {
      return testing::AssertionFailure()
             << "element " << i << " is " << values[i] << ", not " << expected[i];
    }
  }
  return testing::AssertionSuccess();
}

const std::pair<int64_t, int64_t> kMatrixSizes[] = {{1, 70001}, {70001, 1}, {3, 40003}, {40003, 3},
                                                    {4099, 24}, {24, 4099}, {67, 1031}, {1031, 67},
                                                    {35, 4101}, {2053, 150}};

TEST(Programs, BroadcastAndTransposeAcrossTiles) {
  for (const auto& [rows, columns] : kMatrixSizes) {
    for (bool swapped : {false, true}) {
      SCOPED_TRACE(testing::Message() << rows << " x " << columns << ", swapped " << swapped);
      const Tensor x = integers({rows, columns}), y = laid_out(integers({rows, columns}), swapped);
      const Tensor per_row = integers({rows, 1}), per_column = integers({columns}, DType::Int8);
      Values expected = values_of(x);
      const Values b = values_of(y), r = values_of(per_row), c = values_of(per_column);
      for (size_t i = 0; i < b.size(); ++i) {
        expected[i] += b[i] * (r[i / columns] + 5) - c[i % columns];
      }
      add_(x, y * (per_row + 5) - per_column);
      EXPECT_TRUE(agree(x, expected));
    }
  }
}

TEST(Programs, ReduceAndReuseAcrossTiles) {
  for (const auto& [rows, columns] : kMatrixSizes) {
    for (bool swapped : {false, true}) {
      SCOPED_TRACE(testing::Message() << rows << " x " << columns << ", swapped " << swapped);
      const Tensor x =
          laid_out(integers({rows, columns}) * 100 + integers({rows, columns}), swapped);
      const Tensor weight = integers({columns});
      const Values w = values_of(weight);
      Values a = values_of(x), sums(rows), variances(rows), positions(rows);
      for (int64_t i = 0; i < rows; ++i) {
        const std::span row(&a[i * columns], columns);
        const double total = std::accumulate(row.begin(), row.end(), 0.0);
        positions[i] = std::ranges::max_element(row) - row.begin();
        const double greatest = std::ranges::max(row);
        for (int64_t j = 0; j < columns; ++j) {
          sums[i] += row[j] * w[j];
          variances[i] += std::pow(row[j] - total / columns, 2) / columns;
        }
        for (int64_t j = 0; j < columns; ++j) row[j] = (row[j] - greatest) * w[j] + sums[i];
      }
      EXPECT_TRUE(agree(var(x, {1}, false, 0), variances, 1e-6));
      EXPECT_TRUE(agree(argmax(x, 1), positions));
      const Tensor total = sum(x * weight, {1}, true);
      copy_(x, (x - amax(x, {1}, true)) * weight + total);
      EXPECT_TRUE(agree(total, sums));
      EXPECT_TRUE(agree(x, a));
    }
  }
}

TEST(Programs, MultiplyAMatrixByAVector) {
  for (const auto& [rows, columns] : kMatrixSizes) {
    for (bool swapped : {false, true}) {
      SCOPED_TRACE(testing::Message() << rows << " x " << columns << ", swapped " << swapped);
      const Tensor whole = laid_out(integers({rows + 2, columns + 1}), swapped);
      const Tensor x = slice(slice(whole, 0, 2, rows + 2), 1, 1, columns + 1);
      const Tensor weight = integers({columns});
      const Values a = values_of(x), w = values_of(weight);
      Values expected(rows, 7);
      for (size_t i = 0; i < a.size(); ++i) expected[i / columns] += a[i] * (w[i % columns] + 1);
      const Tensor product = sum((weight + 1) * x, {1}) + 7;
      EXPECT_TRUE(agree(product, expected));
      std::ranges::fill(expected, 0);
      for (size_t i = 0; i < a.size(); ++i) expected[i / columns] += a[i];
      EXPECT_TRUE(agree(sum(x, {1}), expected));
    }
  }
}

TEST(Programs, ReadAndWriteManyShortRuns) {
  for (int64_t run : {2, 3, 13}) {
    const Tensor whole = integers({3, 1501, run + 2});
    const Tensor x = slice(whole, 2, 1, run + 1);
    Values expected = values_of(whole), sums(3);
    const auto is_inside = [&](size_t i) { return (i + run + 1) % (run + 2) < run; };
    for (size_t i = 0; i < expected.size(); ++i) {
      if (is_inside(i)) sums[i * 3 / expected.size()] += expected[i];
    }
    for (size_t i = 0; i < expected.size(); ++i) {
      if (is_inside(i)) expected[i] += sums[i * 3 / expected.size()];
    }
    add_(x, sum(x, {1, 2}, true));
    EXPECT_TRUE(agree(whole, expected)) << run;
  }
}

TEST(Programs, GatherStretchesOfIndicesAndFindABadOneInAny) {
  constexpr int64_t kLength = 211;
  const Tensor x =
      laid_out(reshape(arange(0, 5 * kLength), {5, kLength}).to(DType::Float32), false);
  std::vector<int64_t> places(kLength);
  for (int64_t i = 0; i < kLength; ++i) places[i] = i < 70 ? i + 3 : i < 140 ? 200 - i : i * 7 % 50;
  std::swap(places[35], places[36]);  // the ends of this vector still look consecutive
  Values expected(5 * kLength);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] = i - i % kLength + places[i % kLength];
  for (DType type : {DType::Int32, DType::Int64}) {
    EXPECT_TRUE(agree(index_select(x, 1, from_vector(places, {kLength}).to(type)), expected));
    for (int64_t place : {0, 21, 101, 150, 210}) {
      std::vector<int64_t> bad = places;
      bad[place] = place % 2 == 0 ? kLength : -1;
      EXPECT_THROW(values_of(index_select(x, 1, from_vector(bad, {kLength}).to(type))), Error);
    }
  }
}

TEST(Programs, GatherFromWindowsOfEveryWidth) {
  constexpr int64_t kLength = 70, kCount = 37;
  const Tensor x =
      laid_out(reshape(arange(0, 3 * kLength), {3, kLength}).to(DType::Float32), false);
  const Values all = values_of(x);
  for (int64_t span = 1; span <= kLength; ++span) {
    std::vector<int64_t> places(kCount);
    for (int64_t i = 0; i < kCount; ++i) places[i] = kLength - 1 - (i % 4 * (span - 1) + 1) / 3;
    Values expected(3 * kCount);
    for (size_t i = 0; i < expected.size(); ++i)
      expected[i] = all[i / kCount * kLength + places[i % kCount]];
    for (DType type : {DType::Int32, DType::Int64}) {
      EXPECT_TRUE(agree(index_select(x, 1, from_vector(places, {kCount}).to(type)), expected))
          << span;
    }
  }
}

TEST(Programs, GatherScatteredElementsAndFindABadIndex) {
  constexpr int64_t kLength = 1009, kCount = 301;
  const Tensor x = laid_out(arange(0, kLength).to(DType::Float32), false);
  std::vector<int64_t> places(kCount);
  for (int64_t i = 0; i < kCount; ++i) places[i] = i / 50 == 3 ? i : i * 389 % kLength;
  for (DType type : {DType::Int32, DType::Int64}) {
    EXPECT_TRUE(agree(gather(x, 0, from_vector(places, {kCount}).to(type)),
                      Values(places.begin(), places.end())));
    for (int64_t place : {0, 3, 127, 128, 300}) {
      std::vector<int64_t> bad = places;
      bad[place] = place % 2 == 0 ? kLength : -1;
      EXPECT_THROW(values_of(gather(x, 0, from_vector(bad, {kCount}).to(type))), Error);
    }
  }
}

TEST(Programs, ReadAFlippedTensorInOneWait) {
  const Tensor x = laid_out(arange(0, 3).to(DType::Float32), false);
  const uint64_t before = x.device().counters().host_syncs;
  EXPECT_TRUE(agree(flip(x, {0}), {2, 1, 0}));
  EXPECT_EQ(x.device().counters().host_syncs, before + 1);
}

TEST(Programs, RoundAProductBeforeAddingToIt) {
  const Tensor x = laid_out(randn({67, 131}), false), column = laid_out(randn({67, 1}), false);
  for (const Tensor& factor : {x, column}) {
    const Tensor negated = laid_out(-(x * factor), false);
    const Values expected(x.numel(), 0);
    values_of(negated);
    const Tensor sum = x * factor + negated, swapped = negated + factor * x;
    EXPECT_TRUE(agree(sum, expected));
    EXPECT_TRUE(agree(swapped, expected));
  }
}

TEST(Programs, ComputeOnGatheredRowsAndFindABadIndex) {
  constexpr int64_t kBatch = 2, kRows = 45;
  std::vector<int64_t> places(kRows);
  for (int64_t i = 0; i < kRows; ++i) places[i] = i * 7 % kRows;
  for (int64_t width : {3, 11, 73, 4101}) {
    for (DType type : {DType::Float32, DType::Float64, DType::Float16}) {
      SCOPED_TRACE(testing::Message() << width << " columns of " << size_of(type) << " bytes");
      const Tensor x = integers({kBatch, kRows, width}, type), scales = integers({kRows, 1}, type);
      const Tensor index = laid_out(from_vector(places, {kRows}), false);
      const Values all = values_of(x), scale = values_of(scales);
      Values scaled(all.size()), products(all.size());
      for (size_t i = 0; i < all.size(); ++i) {
        const int64_t row = i / width % kRows;
        const double gathered = all[i + (places[row] - row) * width];
        scaled[i] = gathered * scale[row] + all[i];
        products[i] = gathered * all[i];
      }
      const Tensor sum = index_select(x, 1, index) * scales + x;
      EXPECT_TRUE(agree(sum, scaled));
      const Tensor bad = index_select(x, 1, index + 1) * scales;
      EXPECT_THROW(values_of(bad), Error);
      mul_(x, index_select(x, 1, index));
      EXPECT_TRUE(agree(x, products));
    }
  }
}

TEST(Programs, KeepATriangleOfAMatrixThatIsMostlyPastIt) {
  constexpr int64_t kRows = 9, kColumns = 2003;
  const Tensor x = integers({kRows, kColumns});
  for (int64_t diagonal : {-20, -9, -8, 0, 5, 1500}) {
    Values expected = values_of(x);
    for (int64_t i = 0; i < expected.size(); ++i) {
      if (i % kColumns > i / kColumns + diagonal) expected[i] = 0;
    }
    EXPECT_TRUE(agree(tril(x, diagonal), expected)) << diagonal;
    EXPECT_TRUE(agree(transpose(triu(transpose(x), -diagonal)), expected)) << diagonal;
  }
}

TEST(Programs, AverageALossOverOperandsInOppositeOrders) {
  const Tensor x = laid_out(integers({67, 1031}), true), target = integers({67, 1031});
  const Values a = values_of(x), b = values_of(target);
  double total = 0;
  for (size_t i = 0; i < a.size(); ++i) total += (a[i] - b[i]) * (a[i] - b[i]);
  EXPECT_TRUE(agree(mse_loss(x, target, Reduction::Sum), {total}));
  EXPECT_TRUE(agree(mse_loss(x, target, Reduction::Mean), {total / a.size()}, 1e-6));
}

TEST(Programs, SumAHundredMillionElementsAccurately) {
  const Tensor tenths = expand(laid_out(full({10000}, 0.1f), false), {10000, 10000});
  EXPECT_TRUE(agree(sum(tenths), {1e8 * 0.1f}, 1e-6));
  const Tensor pairs = expand(laid_out(full({2}, 0.1f), false), {50'000'000, 2});
  EXPECT_TRUE(agree(sum(pairs, {0}), Values(2, 5e7 * 0.1f), 1e-6));
}

TEST(Products, MatmulAcrossTilesInEveryLayout) {
  for (const auto& [m, k, n] :
       {std::tuple{531, 325, 203}, {5, 4100, 37}, {1, 700, 401}, {3, 1301, 2051}}) {
    for (DType type : {DType::Float32, DType::Float64, DType::Float16}) {
      const Tensor a = integers({m, k}, type), b = integers({k, n}, type),
                   bias = integers({n}, type);
      const Values left = values_of(a), right = values_of(b), added = values_of(bias);
      Values product(m * n), activated(m * n);
      for (int i = 0; i < m; ++i) {
        for (int p = 0; p < k; ++p) {
          for (int j = 0; j < n; ++j) product[i * n + j] += left[i * k + p] * right[p * n + j];
        }
      }
      for (int i = 0; i < m * n; ++i) activated[i] = std::max(0.0, product[i] + added[i % n]);
      for (int layout = 0; layout < 4; ++layout) {
        SCOPED_TRACE(testing::Message() << m << " " << name_of(type) << " layout " << layout);
        const Tensor x = laid_out(a, layout & 1), y = laid_out(b, layout & 2);
        EXPECT_TRUE(agree(matmul(x, y), product));
        const Tensor fused = relu(matmul(x, y) + bias);
        EXPECT_TRUE(agree(fused, activated));
      }
    }
  }
}

struct ConvCase {
  int64_t images, size, inputs, outputs, groups, stride, dilation;
};

TEST(Products, ConvolutionAndItsGradientsAcrossTiles) {
  for (const ConvCase& c : {ConvCase{5, 23, 41, 19, 1, 1, 1},
                            {2, 21, 6, 402, 2, 2, 1},
                            {5, 23, 211, 211, 211, 1, 2},
                            {3, 37, 20, 20, 20, 3, 2},
                            // Large enough to be padded in slices.
                            {3, 130, 170, 170, 170, 1, 1},
                            {3, 130, 170, 2, 1, 2, 1}}) {
    SCOPED_TRACE(testing::Message() << c.inputs << " channels");
    const int64_t group_inputs = c.inputs / c.groups, group_outputs = c.outputs / c.groups;
    const Tensor x = integers({c.images, c.inputs, c.size, c.size}).set_requires_grad();
    const Tensor w = integers({c.outputs, group_inputs, 3, 3}).set_requires_grad();
    const Tensor y = conv(x, w, {}, {{c.stride}, {1}, {c.dilation}, c.groups}) + 1;
    const Tensor dy = integers(y.shape());
    // A second use of x and w makes their gradients sums, which can fuse into the products.
    (sum(y * dy) + sum(x) + sum(w)).backward();

    const Values xs = values_of(x), ws = values_of(w), dys = values_of(dy);
    Values ys(dys.size(), 1), dxs(xs.size(), 1), dws(ws.size(), 1);
    const int64_t side = y.size(2);
    for (int64_t out = 0; out < ys.size(); ++out) {
      const int64_t image = out / side / side / c.outputs, filter = out / side / side % c.outputs;
      for (int64_t tap = 0; tap < 9; ++tap) {
        const int64_t row = out / side % side * c.stride + tap / 3 * c.dilation - 1;
        const int64_t column = out % side * c.stride + tap % 3 * c.dilation - 1;
        if (row < 0 || row >= c.size || column < 0 || column >= c.size) continue;
        const int64_t first_plane = image * c.inputs + filter / group_outputs * group_inputs;
        for (int64_t channel = 0; channel < group_inputs; ++channel) {
          const int64_t in = ((first_plane + channel) * c.size + row) * c.size + column;
          const int64_t weight = (filter * group_inputs + channel) * 9 + tap;
          ys[out] += xs[in] * ws[weight];
          dxs[in] += dys[out] * ws[weight];
          dws[weight] += dys[out] * xs[in];
        }
      }
    }
    EXPECT_TRUE(agree(y, ys));
    EXPECT_TRUE(agree(x.grad(), dxs));
    EXPECT_TRUE(agree(w.grad(), dws));
  }
}

/// Float64 attention is composed from other operations, so it checks the fused one.
TEST(Products, AttentionAcrossBlocks) {
  const Tensor q = integers({1, 4, 301, 24}), k = integers({1, 2, 397, 24}) / 4;
  const Tensor v = integers({1, 2, 397, 19}), dout = integers({1, 4, 301, 19});
  const Tensor late_keys = ge(arange(0, 397), unsqueeze(arange(0, 301), 1) * 2);
  for (const AttentionOptions& options :
       {AttentionOptions{.causal = true}, {.mask = late_keys, .dropout = 0.25}}) {
    const auto run = [&](DType type) {
      manual_seed(1);
      const auto leaf = [&](const Tensor& x) { return x.to(type).detach().set_requires_grad(); };
      const Tensor a = leaf(q), b = leaf(k), c = leaf(v), out = attention(a, b, c, options);
      out.backward(dout.to(type));
      return std::vector{out, a.grad(), b.grad(), c.grad()};
    };
    const std::vector<Tensor> fused = run(DType::Float32), composed = run(DType::Float64);
    for (int i = 0; i < 4; ++i) EXPECT_TRUE(agree(fused[i], values_of(composed[i]), 2e-5)) << i;
  }
}

TEST(Lines, ScanAndScatterAcrossChunks) {
  const Tensor x = integers({21, 5003}, DType::Int16);
  const Tensor index = remainder(arange(0, 21) * 5, 8);
  Values running = values_of(x), rows(8 * 5003);
  for (int64_t i = 0; i < running.size(); ++i) {
    rows[i / 5003 * 5 % 8 * 5003 + i % 5003] += running[i];
    if (i % 5003 > 0) running[i] += running[i - 1];
  }
  EXPECT_TRUE(agree(cumsum(x, 1), running));
  EXPECT_TRUE(agree(transpose(cumsum(contiguous(transpose(x)), 0)), running));
  EXPECT_TRUE(agree(index_add(zeros({8, 5003}), 0, index, x.to(DType::Float32)), rows));
  const Tensor interleaved = permute(zeros({8, 5003, 3}), {2, 0, 1});
  const Tensor sums =
      index_add(interleaved, 1, index, x.to(DType::Float32) * reshape(arange(0, 3), {3, 1, 1}));
  EXPECT_TRUE(agree(select(sums, 0, 1), rows));
  const Tensor columns = contiguous(transpose(x)).to(DType::Float32);
  EXPECT_TRUE(agree(transpose(index_add(zeros({5003, 8}), 1, index, columns)), rows));
}

TEST(Lines, SumBagsOfWideRowsAndFindABadOne) {
  constexpr int64_t kWidth = 601;
  const auto list = [](const std::vector<int64_t>& items) {
    return from_vector(items, {std::ssize(items)});
  };
  const std::vector<int64_t> rows = {4, 0, 4, 6, 1};
  const Tensor table = integers({7, kWidth}), offsets = list({0, 3, 3});
  const Values entries = values_of(table);
  Values sums(3 * kWidth);
  for (int64_t i = 0; i < rows.size() * kWidth; ++i) {
    sums[(i < 3 * kWidth ? 0 : 2 * kWidth) + i % kWidth] +=
        entries[rows[i / kWidth] * kWidth + i % kWidth];
  }
  for (bool swapped : {false, true}) {
    const auto summed = [&](const Tensor& index) {
      return embedding_bag(index, laid_out(table, swapped), offsets, {BagMode::Sum});
    };
    EXPECT_TRUE(agree(summed(list(rows)), sums));
    for (int64_t bad : {-1, 7}) EXPECT_THROW(values_of(summed(list({4, 0, bad, 6, 1}))), Error);
  }
}

#ifdef __linux__
constexpr const char* kDigestVariable = "CPU_TEST_DIGEST";

/// A copy of this program that is handed a digest confines itself to one processor.
const bool kConfined = [] {
  if (!std::getenv(kDigestVariable)) return false;
  cpu_set_t one = {};
  CPU_SET(sched_getcpu(), &one);
  return sched_setaffinity(0, sizeof one, &one) == 0;
}();

TEST(Threads, GiveTheSameBitsAsOneThread) {
  if (!kConfined && Device().info().name.starts_with("CPU, 1 ")) GTEST_SKIP() << "one processor";
  manual_seed(1);
  const Tensor x = laid_out(randn({9000, 70}), false);
  std::string bytes;
  for (const Tensor& result : {sum(x), var(x, {0}), matmul(transpose(x), x),
                               matmul(slice(x, 0, 0, 400), transpose(slice(x, 0, 0, 300)))}) {
    const std::vector<float> values = result.to_vector<float>();
    bytes.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  }
  const std::string digest = std::to_string(std::hash<std::string>()(bytes));
  setenv(kDigestVariable, digest.c_str(), /*overwrite=*/0);
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // which runs this test again in a new process
  EXPECT_EXIT(std::exit(kConfined && digest == std::getenv(kDigestVariable) ? 0 : 1),
              testing::ExitedWithCode(0), "");
  unsetenv(kDigestVariable);
}
#endif

}  // namespace
}  // namespace anydnn
