#include "graph/race.h"

#include <algorithm>
#include <vector>

namespace anydnn::graph {
namespace {

constexpr int kRounds = 3;
constexpr double kSecondsPerRace = 0.5;
constexpr double kSecondsPerTiming = 300e-6;
constexpr int kMostRepeats = 16;
/// An entrant this much slower than the leader gets no further round.
constexpr double kHopeless = 1.2;

}  // namespace

int Race::repeats_for(double seconds) {
  return static_cast<int>(std::clamp<double>(kSecondsPerTiming / seconds, 1, kMostRepeats));
}

// A GPU's clock can change fivefold from one moment to the next. So each entrant is timed between
// two timings of the leader, and judged by the median of its ratios to them.
size_t Race::winner() const {
  double spent = 0;
  auto run = [&](size_t entrant) {
    const double seconds = time(entrant);
    spent += seconds;
    return seconds;
  };
  size_t leader = 0;
  for (size_t i = 1; i < entrants && spent < kSecondsPerRace; ++i) {
    std::vector<double> ratios;
    double before = run(leader), seconds = 0;
    while (ratios.size() < kRounds) {
      seconds = run(i);
      const double after = run(leader);
      ratios.push_back(2 * seconds / (before + after));
      if (seconds > kHopeless * std::max(before, after)) break;
      before = after;
    }
    std::ranges::sort(ratios);
    if (takes_lead(i, seconds, ratios[ratios.size() / 2])) leader = i;
  }
  return leader;
}

}  // namespace anydnn::graph
