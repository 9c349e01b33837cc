#pragma once

#include <atomic>

namespace anydnn::graph {

/// The state behind set_deterministic() and testing.h.
struct Switches {
  std::atomic<bool> deterministic = false;
  std::atomic<bool> guarded = false;
  std::atomic<bool> unfused = false;
  std::atomic<bool> all_formulas = false;
  std::atomic<double> patience = 10;
  std::atomic<bool> prefers_libraries = false;
  std::atomic<int> forced_candidate = -1;
  std::atomic<int> most_candidates = 0;
};

Switches& switches();

}  // namespace anydnn::graph
