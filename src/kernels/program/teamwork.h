#pragma once

#include <optional>

#include "kernels/program/reducer.h"

namespace anydnn::kernels {

/// Merges the states of reducers between the threads of a workgroup.
class Teamwork {
 public:
  using States = std::vector<Reducer::State>;  // one per reducer

  /// `words` is the most that one thread passes at once, and `width` the lanes that it holds.
  Teamwork(KernelBuilder& b, int words, int width) : b_(b), words_(words), width_(width) {}

  /// Merges over `count` threads that lie `spacing` apart. Each of them gets the result.
  States merge(std::span<const Reducer> reducers, States states, int spacing, int count);

  /// Where each thread holds `width` rows, and threads `columns` apart hold the same ones, leaves
  /// one row to each: lane (id / columns) % width of the thread's column.
  States spread_lanes(std::span<const Reducer> reducers, const std::vector<States>& lanes,
                      int columns);

 private:
  /// Publishes `states` at `writes`, and merges those found at `reads`.
  States exchange(std::span<const Reducer> reducers, const std::vector<States>& states,
                  const Values& writes, const Values& reads, int plane);

  KernelBuilder& b_;
  int words_, width_;
  std::optional<ir::Shared> shared_;
  int capacity_ = 0;
  bool in_use_ = false;
};

/// The words of all reducers' states in a row, and back.
Values to_words(std::span<const Reducer> reducers, const Teamwork::States& states);
Teamwork::States from_words(std::span<const Reducer> reducers, std::span<const Value> words);

Teamwork::States merge_all(std::span<const Reducer> reducers, Teamwork::States a,
                           const Teamwork::States& b);

}  // namespace anydnn::kernels
