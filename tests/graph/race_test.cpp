#include "graph/tuning/race.h"

#include <gtest/gtest.h>

#include <array>

namespace anydnn::graph {
namespace {

constexpr std::array kSeconds = {3.4e-3, 4.3e-3, 3.1e-3, 3.6e-3, 4.3e-3};
constexpr size_t kFastest = 2;
constexpr int kMostTimings = 7 * kSeconds.size();

/// `disturb` gets each timing's number and its true length.
size_t winner(const std::function<double(int, double)>& disturb) {
  int timing = 0;
  return Race{kSeconds.size(), [&](size_t entrant) { return disturb(timing++, kSeconds[entrant]); },
              [](size_t, double, double ratio) { return ratio < 1; }}
      .winner();
}

TEST(Race, AnotherProgramsTurnOnTheGpuChangesNothing) {
  for (int stalled = 0; stalled < kMostTimings; ++stalled) {
    const auto stall = [&](int i, double seconds) { return seconds + (i == stalled ? 4e-3 : 0); };
    EXPECT_EQ(winner(stall), kFastest) << "a stall in timing " << stalled;
  }
}

TEST(Race, AChangeOfTheClockChangesNothing) {
  for (const double factor : {0.5, 2.0}) {
    for (int first = 0; first < kMostTimings; ++first) {
      const auto scale = [&](int i, double seconds) { return seconds * (i < first ? 1 : factor); };
      EXPECT_EQ(winner(scale), kFastest) << factor << " from timing " << first;
    }
  }
}

}  // namespace
}  // namespace anydnn::graph
