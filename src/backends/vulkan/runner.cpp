#include "backends/vulkan/runner.h"

#include <algorithm>

namespace anydnn::vulkan {
namespace {

/// Short runs need a deeper queue to hide the host's latency, and their replays are small.
size_t most_replays(const Script& script) { return script.dispatches().size() <= 32 ? 8 : 3; }

}  // namespace

void Runner::replay(const Script& script, std::vector<Replay>& replays,
                    const runtime::Bindings& bindings) {
  auto oldest = std::ranges::min_element(replays, {}, &Replay::last_use);
  if (replays.empty() ||
      (replays.size() < most_replays(script) && !queue_.has_finished(oldest->last_use))) {
    Table table = tables_.take(script.table_bytes());
    oldest = replays.insert(replays.end(), {table, script.write(queue_, table)});
  }
  queue_.wait_for(oldest->last_use);
  submit(script, *oldest, bindings);
}

void Runner::submit(const Script& script, Replay& replay, const runtime::Bindings& bindings) {
  script.bind(replay.table, bindings);
  for (VkCommandBuffer commands : replay.commands) replay.last_use = queue_.submit(commands);
  if (!context_.chip.capabilities.unified_memory) return;
  for (runtime::Address address : bindings.buffers) {
    if (address.memory) buffer_of(address).last_use = replay.last_use;
  }
}

void Runner::retire(Replay replay) {
  queue_.afterwards([this, replay = std::move(replay)] {
    tables_.give_back(replay.table);
    for (VkCommandBuffer commands : replay.commands) queue_.recycle(commands);
  });
}

void Runner::profile(const Script& script, const runtime::Bindings& bindings) {
  std::vector<std::string> names;
  for (const runtime::Dispatch& dispatch : script.dispatches()) names.push_back(dispatch.name);
  auto report = [this, names = std::move(names),
                 queued = runtime::profile_clock()](const std::vector<double>& times) {
    reporter_.report(context_.chip.info.id, names, times, queued);
  };
  submit_timed(script, bindings, Timing::EachDispatch, std::move(report));
}

double Runner::time(const Script& script, const runtime::Bindings& bindings) {
  if (context_.chip.timestamp_bits == 0) {
    queue_.finish();
    double start = runtime::profile_clock();
    std::vector<Replay> replays;
    replay(script, replays, bindings);
    retire(replays.front());
    queue_.finish();
    return runtime::profile_clock() - start;
  }
  // If the wait throws, the queue is broken and never reports.
  double seconds = 0;
  submit_timed(script, bindings, Timing::Whole,
               [&seconds](const std::vector<double>& times) { seconds = times.back(); });
  queue_.finish();
  return seconds;
}

void Runner::submit_timed(const Script& script, const runtime::Bindings& bindings, Timing timing,
                          Report report) {
  const uint32_t count = script.timestamp_count(timing);
  VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                             .queryType = VK_QUERY_TYPE_TIMESTAMP,
                             .queryCount = count};
  VkQueryPool pool = VK_NULL_HANDLE;
  check(context_.vk.CreateQueryPool(context_.device, &info, nullptr, &pool), "vkCreateQueryPool");
  Table table = tables_.take(script.table_bytes());
  Replay once{table, script.write(queue_, table, timing, pool)};
  submit(script, once, bindings);
  retire(std::move(once));
  queue_.afterwards([this, pool, count, report = std::move(report)] {
    report(read_timestamps(pool, count));
    context_.vk.DestroyQueryPool(context_.device, pool, nullptr);
  });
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
