#include "graph/tuning/race.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/fail.h"
#include "core/platform.h"
#include "core/settings.h"
#include "runtime/profiler.h"

namespace anydnn::graph {
namespace {

constexpr int kRounds = 3;
constexpr double kSecondsPerRace = 0.5;
constexpr double kSecondsPerTiming = 300e-6;
constexpr int kMostRepeats = 16;
/// An entrant this much slower than the leader gets no further round.
constexpr double kHopeless = 1.2;
/// Another program's turn on the device adds up to this to a timing.
constexpr double kSecondsOfStall = 5e-3;
/// An idle GPU lowers its cores' clock but not its memory's, which favours the wrong entrants.
constexpr double kSecondsToFallAsleep = 1, kSecondsToWake = 0.25;

/// Holds ANYDNN_TUNING_LOCK.
platform::File take_turn() {
  const std::string& path = settings().tuning_lock;
  if (path.empty()) return nullptr;
  platform::File turn = platform::lock_file(path);
  if (!turn) log(LogLevel::Warning, text("tuning out of turn: cannot lock '{}'", path));
  return turn;
}

void wake_gpu(double& last_race, const std::function<void()>& load) {
  const double start = runtime::profile_clock();
  if (start - last_race >= kSecondsToFallAsleep) {
    while (runtime::profile_clock() < start + kSecondsToWake) load();
  }
  last_race = runtime::profile_clock();
}

}  // namespace

double tuning_deadline(double seconds) {
  return settings().tuning_lock.empty() ? runtime::profile_clock() + seconds : INFINITY;
}

int Race::repeats_for(double seconds) {
  return static_cast<int>(std::clamp<double>(kSecondsPerTiming / seconds, 1, kMostRepeats));
}

// A GPU's clock can change fivefold from one moment to the next. So each entrant is timed between
// two timings of the leader, and judged by the median of its ratios to the shorter of them. With
// their mean, one stalled timing would spoil two rounds of the three.
size_t Race::winner() const {
  const platform::File turn = take_turn();
  if (last_race) wake_gpu(*last_race, [&] { time(0); });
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
      const double excuse = ratios.empty() ? kSecondsOfStall : 0;
      ratios.push_back(seconds / std::min(before, after));
      if (seconds - excuse > kHopeless * std::max(before, after) && std::ranges::min(ratios) > 1)
        break;
      before = after;
    }
    std::ranges::sort(ratios);
    if (takes_lead(i, seconds, ratios[ratios.size() / 2])) leader = i;
  }
  return leader;
}

}  // namespace anydnn::graph
