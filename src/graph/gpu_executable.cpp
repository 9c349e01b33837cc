#include <algorithm>

#include "core/fail.h"
#include "graph/executable.h"
#include "graph/launches.h"
#include "graph/record.h"
#include "graph/switches.h"
#include "graph/tuner.h"

namespace anydnn::graph {
namespace {

/// Running a task early saves a barrier, but keeps its results in memory for longer.
constexpr int64_t kSmallTaskBytes = int64_t{8} << 20;
constexpr int64_t kMostEarlyBytes = int64_t{128} << 20;

class GpuExecutable : public Executable {
 public:
  GpuExecutable(runtime::Gpu& gpu, const std::vector<OrderedTask>& tasks,
                const std::vector<Slot>& slots, int forced_candidate)
      : gpu_(gpu), tasks_(tasks), slots_(slots), forced_(forced_candidate) {
    schedule(compile_tasks());
  }

  void run(const runtime::Bindings& bindings, bool replay) override {
    if (dispatches_.empty()) return;
    if (!replay || !recording_) recording_ = gpu_.record(dispatches_);
    gpu_.submit(*recording_, bindings);
  }

  bool tune() override {
    Tuner& tuner = Tuner::of(gpu_);
    std::vector<const Task*> tasks;
    tasks.reserve(first_choices_.size());
    for (const auto& [task, candidate] : first_choices_) tasks.push_back(task);
    tuner.tune(tasks);
    return std::ranges::any_of(first_choices_, [&](const auto& choice) {
      return tuner.ranked_candidates(*choice.first)[0] != choice.second;
    });
  }

 private:
  int fault_slot() const { return static_cast<int>(slots_.size()); }

  /// A task whose kernel the driver refuses moves on to its next candidate.
  std::vector<std::optional<Launches>> compile_tasks() {
    std::vector<std::optional<Launches>> lowered(tasks_.size());
    std::string refusal;
    for (size_t attempt = 0;; ++attempt) {
      std::vector<Launches*> pending;
      for (size_t i = 0; i < tasks_.size(); ++i) {
        const Task& task = tasks_[i].task;
        if (is_idle(task) || (lowered[i] && !lowered[i]->refused())) continue;
        const std::vector<kernels::Candidate> candidates = candidates_of(task);
        if (attempt == candidates.size()) {
          fail(ErrorKind::Device, "{} could not compile a kernel for {}: {}", gpu_.info().id,
               describe(task), refusal);
        }
        if (attempt == 0 && candidates.size() > 1)
          first_choices_.emplace_back(&task, candidates[0]);
        pending.push_back(
            &lowered[i].emplace(gpu_, task, candidates[attempt], fault_slot(), fault_slot() + 1));
      }
      if (pending.empty()) return lowered;
      refusal = compile(gpu_, pending);
    }
  }

  std::vector<kernels::Candidate> candidates_of(const Task& task) const {
    if (forced_ < 0) return Tuner::of(gpu_).ranked_candidates(task);
    const std::vector<kernels::Candidate> all = kernels::candidates(task, gpu_.capabilities());
    switches().most_candidates = std::max<int>(switches().most_candidates, all.size());
    return {all[forced_ % all.size()]};
  }

  /// The temporaries that a task brings into being, which it then marks as existing.
  int64_t new_bytes(const Task& task, std::vector<bool>& exists) const {
    int64_t bytes = 0;
    for (const Operand* operand : buffers_of(task)) {
      const Slot& slot = slots_[operand->slot];
      if (!exists[operand->slot] && !slot.live) bytes += static_cast<int64_t>(slot.bytes);
      exists[operand->slot] = true;
    }
    return bytes;
  }

  /// Deals launches into waves, with barriers only between those.
  void schedule(std::vector<std::optional<Launches>> lowered) {
    std::vector<std::vector<runtime::Dispatch>> by_wave(1);
    std::vector<bool> exists(slots_.size());
    int64_t early_bytes = 0;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      int first = 0;
      for (int earlier : tasks_[i].after) first = std::max(first, waves[earlier].last + 1);
      if (!lowered[i]) {
        waves.push_back({first, first - 1});
        continue;
      }
      const int latest = static_cast<int>(by_wave.size()) - 1;
      int64_t bytes = new_bytes(tasks_[i].task, exists);
      for (uint64_t scratch_bytes : lowered[i]->scratch_bytes)
        bytes += static_cast<int64_t>(scratch_bytes);
      if (first < latest && bytes <= kSmallTaskBytes && early_bytes < kMostEarlyBytes) {
        early_bytes += bytes;
      } else {
        first = std::max(first, latest);
      }

      int wave = first;
      for (runtime::Dispatch& dispatch : lowered[i]->dispatches) {
        wave += dispatch.barrier && &dispatch != lowered[i]->dispatches.data();
        for (ir::Argument& argument : dispatch.arguments) {
          if (argument.kind == ir::Argument::Kind::Buffer && argument.slot > fault_slot()) {
            argument.slot += static_cast<int>(scratch.size());
          }
        }
        if (wave >= by_wave.size()) by_wave.resize(wave + 1);
        by_wave[wave].push_back(std::move(dispatch));
      }
      waves.push_back({first, wave});
      for (uint64_t scratch_bytes : lowered[i]->scratch_bytes) {
        scratch.push_back(
            {fault_slot() + 1 + static_cast<int>(scratch.size()), scratch_bytes, first, wave});
      }
    }
    for (std::vector<runtime::Dispatch>& wave : by_wave) {
      for (runtime::Dispatch& dispatch : wave) {
        dispatch.barrier = &dispatch == wave.data();
        dispatches_.push_back(std::move(dispatch));
      }
    }
    launches = static_cast<int>(dispatches_.size());
  }

  runtime::Gpu& gpu_;
  const std::vector<OrderedTask>& tasks_;
  const std::vector<Slot>& slots_;
  const int forced_;
  std::vector<std::pair<const Task*, kernels::Candidate>> first_choices_;
  std::vector<runtime::Dispatch> dispatches_;
  std::unique_ptr<runtime::Recording> recording_;
};

}  // namespace

bool fuses_attention(runtime::Device& device, DType type, int64_t key_size, int64_t value_size) {
  return type != DType::Float64 &&
         (!device.gpu() ||
          kernels::fits_attention(device.capabilities(), type, key_size, value_size));
}

std::unique_ptr<Executable> make_gpu_executable(runtime::Gpu& gpu,
                                                const std::vector<OrderedTask>& tasks,
                                                const std::vector<Slot>& slots,
                                                int forced_candidate) {
  return std::make_unique<GpuExecutable>(gpu, tasks, slots, forced_candidate);
}

}  // namespace anydnn::graph
