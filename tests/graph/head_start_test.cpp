#include <gtest/gtest.h>

#include "anydnn/anydnn.hpp"
#include "runtime/device.h"

namespace anydnn {
namespace {

TEST(HeadStart, ARepeatedShortStepStartsBeforeItsEnd) {
  if (!Device().impl().gpu()) GTEST_SKIP() << "the cpu device works on the recording thread";
  constexpr int kLayers = 40, kAdditions = 7;
  const Tensor identity = eye(4), start = zeros({4, 4});
  Device().synchronize();
  for (int step = 0; step < 5; ++step) {
    const Counters before = Device().counters();
    Tensor x = start;
    for (int layer = 0; layer < kLayers; ++layer) {
      x = matmul(x, identity);
      for (int i = 0; i < kAdditions; ++i) x = x + step;
    }
    const uint64_t started = Device().counters().kernels_launched - before.kernels_launched;
    EXPECT_EQ(x.to_vector<float>(), std::vector<float>(16, kLayers * kAdditions * step));
    EXPECT_EQ(started > kLayers / 2, step >= 2);
    EXPECT_EQ(Device().counters().kernels_launched - before.kernels_launched, kLayers);
    EXPECT_TRUE(step < 3 || Device().counters().plans_built == before.plans_built);
  }
}

}  // namespace
}  // namespace anydnn
