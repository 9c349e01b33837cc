// The state behind the double of the HIP runtime. It is built on ROCm's own headers, so its
// signatures, structures and numbers owe nothing to anydnn's declarations.
#pragma once

#include <hip/hip_runtime_api.h>

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "common.h"
#include "machine.h"

struct ihipStream_t final : doubles::Stream {
  explicit ihipStream_t(int card) : card(card) {}

  void enqueue(std::function<void()> work) override;
  bool reaches(const void* address, size_t bytes) const override;
  bool is_on_current_card() const override;
  /// Runs the work that was queued before this count of `queued`.
  void finish(uint64_t until = UINT64_MAX);

  const int card;
  std::deque<std::function<void()>> pending;
  uint64_t queued = 0, finished = 0;
  hipGraph_t capturing = nullptr;
};

struct ihipModuleSymbol_t {
  int card;
  doubles::CodeObject code;
};

namespace doubles {

inline constexpr size_t kCardBytes = size_t{1} << 30;
inline constexpr int kSharedBytes = 64 << 10;

/// The targets that DOUBLES_CARDS lists, with commas between.
const std::vector<std::string>& cards();
inline bool is_card(int card) { return card >= 0 && card < cards().size(); }
int& current_card();

/// Guards everything. Queued work runs under it.
std::recursive_mutex& big_lock();

/// The objects of one kind that have been created and not destroyed.
template <typename Handle>
std::set<Handle>& live() {
  static auto& handles = *new std::set<Handle>;
  return handles;
}
template <typename Handle>
bool is_live(Handle handle) {
  return live<Handle>().contains(handle);
}
template <typename Handle>
hipError_t hand_out(Handle* result, Handle handle) {
  live<Handle>().insert(*result = handle);
  return hipSuccess;
}
template <typename Handle>
hipError_t destroy(Handle handle) {
  live<Handle>().erase(handle);
  delete handle;
  return hipSuccess;
}

/// Checks a launch and copies its arguments. `work` runs it.
hipError_t prepare_launch(const hipKernelNodeParams& launch, std::function<void()>& work);
/// Adds work that was queued on a capturing stream.
void add_captured(hipGraph_t graph, std::function<void()> work);

extern long graph_launches;

}  // namespace doubles

#define EXPECT(condition) EXPECT_OR_RETURN(condition, hipErrorInvalidValue)
#define LOCKED const std::lock_guard lock(doubles::big_lock())
