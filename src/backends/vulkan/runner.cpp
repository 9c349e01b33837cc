#include "backends/vulkan/runner.h"

#include <algorithm>

#include "runtime/interrupt.h"

namespace anydnn::vulkan {
namespace {

/// Short runs need a deeper queue to hide the host's latency, and their replays are small.
size_t most_replays(const Script& script) { return script.dispatches().size() <= 32 ? 8 : 3; }

}  // namespace

void Runner::replay(const Script& script, std::vector<Replay>& replays,
                    const runtime::Bindings& bindings, size_t& progress) {
  auto oldest = std::ranges::min_element(replays, {}, &Replay::last_use);
  if (replays.empty() ||
      (replays.size() < most_replays(script) && !queue_.has_finished(oldest->last_use))) {
    oldest = replays.insert(replays.end(), write(script, 0, Timing::None, VK_NULL_HANDLE));
  }
  queue_.wait_for(oldest->last_use);
  submit(script, *oldest, bindings, progress);
}

void Runner::run_once(const Script& script, const runtime::Bindings& bindings, size_t& progress,
                      Timing timing, VkQueryPool timestamps) {
  Replay once = write(script, progress, timing, timestamps);
  try {
    submit(script, once, bindings, progress);
  } catch (...) {
    retire(std::move(once));
    throw;
  }
  retire(std::move(once));
}

Replay Runner::write(const Script& script, size_t first, Timing timing, VkQueryPool timestamps) {
  Replay replay{tables_.take(script.table_bytes())};
  try {
    script.write(queue_, replay, first, timing, timestamps);
  } catch (...) {
    retire(std::move(replay));
    throw;
  }
  return replay;
}

void Runner::submit(const Script& script, Replay& replay, const runtime::Bindings& bindings,
                    size_t& progress) {
  script.bind(replay.table, bindings);
  for (VkCommandBuffer commands : replay.commands) {
    const bool may_wait = bindings.precedes_download && commands == replay.commands.back();
    replay.last_use = may_wait ? queue_.submit_with_next(commands) : queue_.submit(commands);
    ++progress;
    if (!context_.chip.capabilities.unified_memory) continue;
    for (runtime::Address address : bindings.buffers) {
      if (address.memory) buffer_of(address).last_use = replay.last_use;
    }
  }
  progress = 0;
}

void Runner::retire(Replay replay) {
  queue_.afterwards([this, replay = std::move(replay)] {
    tables_.give_back(replay.table);
    for (VkCommandBuffer commands : replay.commands) queue_.recycle(commands);
  });
}

void Runner::profile(const Script& script, const runtime::Bindings& bindings, size_t& progress) {
  std::vector<std::string> names;
  for (const runtime::Dispatch& dispatch : script.dispatches()) names.push_back(dispatch.name);
  auto report = [this, names = std::move(names),
                 queued = runtime::profile_clock()](const std::vector<double>& times) {
    reporter_.report(context_.chip.info.id, names, times, queued);
  };
  submit_timed(script, bindings, progress, Timing::EachDispatch, std::move(report));
}

double Runner::time(const Script& script, const runtime::Bindings& bindings) {
  runtime::pause_if_due();
  size_t progress = 0;
  if (context_.chip.timestamp_bits == 0) {
    queue_.finish();
    double start = runtime::profile_clock();
    run_once(script, bindings, progress);
    queue_.finish();
    return runtime::profile_clock() - start;
  }
  const auto seconds = std::make_shared<double>();  // the report may outlast a wait that throws
  submit_timed(script, bindings, progress, Timing::Whole,
               [seconds](const std::vector<double>& times) { *seconds = times.back(); });
  queue_.finish();
  return *seconds;
}

void Runner::submit_timed(const Script& script, const runtime::Bindings& bindings, size_t& progress,
                          Timing timing, Report report) {
  const uint32_t count = script.timestamp_count(timing);
  VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                             .queryType = VK_QUERY_TYPE_TIMESTAMP,
                             .queryCount = count};
  VkQueryPool pool = VK_NULL_HANDLE;
  check(context_.vk.CreateQueryPool(context_.device, &info, nullptr, &pool), "vkCreateQueryPool");
  const auto destroy = [this, pool] {
    context_.vk.DestroyQueryPool(context_.device, pool, nullptr);
  };
  try {
    run_once(script, bindings, progress, timing, pool);
  } catch (...) {
    queue_.afterwards(destroy);
    throw;
  }
  queue_.afterwards(
      [this, pool, count, report = std::move(report)] { report(read_timestamps(pool, count)); });
  queue_.afterwards(destroy);
}

std::vector<double> Runner::read_timestamps(VkQueryPool pool, uint32_t count) const {
  std::vector<uint64_t> ticks(count);
  check(context_.vk.GetQueryPoolResults(context_.device, pool, 0, count, count * sizeof(uint64_t),
                                        ticks.data(), sizeof(uint64_t),
                                        VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "vkGetQueryPoolResults");
  const uint64_t valid = UINT64_MAX >> (64 - context_.chip.timestamp_bits);  // the counter wraps
  std::vector<double> seconds;
  seconds.reserve(count);
  for (uint64_t tick : ticks) {
    seconds.push_back(1e-9 * context_.chip.limits.timestampPeriod *
                      static_cast<double>((tick - ticks[0]) & valid));
  }
  return seconds;
}

}  // namespace anydnn::vulkan
