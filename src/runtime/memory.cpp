#include "runtime/memory.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "core/fail.h"
#include "core/integers.h"
#include "core/poison.h"
#include "core/settings.h"
#include "runtime/device.h"
#include "runtime/fork.h"

namespace anydnn::runtime {
namespace {

constexpr uint64_t kMiB = 1 << 20;
// Small, medium and large blocks have separate chunks, so that a long-lived bias or weight never
// pins the chunk that a step's activations need whole.
constexpr uint64_t kLargestSmallBlock = kMiB;
constexpr uint64_t kLargestMediumBlock = 16 * kMiB;
// The other chunks grow with the pool, which keeps both their number and the slack low.
constexpr uint64_t kShortestSharedChunk = 32 * kMiB;
constexpr uint64_t kLongestSharedChunk = 256 * kMiB;
constexpr uint64_t kDriverPage = 2 * kMiB;
/// Between two rests. A loop that seldom waits is better served by the device's own copies.
constexpr uint64_t kMostRestedBytes = kLargestSmallBlock;

/// One driver allocation.
struct Chunk {
  std::unique_ptr<Memory> memory;
  uint64_t size = 0;
  uint64_t serial = 0;                // orders chunks alike in every run, as pointers would not
  std::map<uint64_t, uint64_t> gaps;  // offset to size; no two of them touch

  bool idle() const { return !gaps.empty() && gaps.begin()->second == size; }
};

struct Range {
  Chunk* chunk = nullptr;
  uint64_t offset = 0;
  uint64_t size = 0;
  uint64_t rests = 0;  // of the device, before it was shelved

  auto order() const { return std::tuple(size, chunk ? chunk->serial : 0, offset); }
  bool operator<(const Range& other) const { return order() < other.order(); }
  bool operator>(const Range& other) const { return other < *this; }
};

/// Best fit over a set of chunks, with splitting and coalescing.
class Arena {
 public:
  void add(std::unique_ptr<Memory> memory, uint64_t size) {
    Chunk& chunk = chunks_[memory.get()];
    chunk = {std::move(memory), size, ++chunks_added_};
    insert_gap({&chunk, 0, size});
  }

  Range range_at(Address address, uint64_t size) {
    return {&chunks_.at(address.memory), address.offset, size};
  }

  std::optional<Range> take(uint64_t size) {
    auto best = gaps_.lower_bound({nullptr, 0, size});
    if (best == gaps_.end()) return std::nullopt;
    Range gap = *best;
    erase_gap(gap);
    if (gap.size > size) insert_gap({gap.chunk, gap.offset + size, gap.size - size});
    return Range{gap.chunk, gap.offset, size};
  }

  void give_back(Range range) {
    const auto& gaps = range.chunk->gaps;
    if (auto after = gaps.find(range.offset + range.size); after != gaps.end()) {
      range.size += after->second;
      erase_gap({range.chunk, after->first, after->second});
    }
    if (auto next = gaps.lower_bound(range.offset); next != gaps.begin()) {
      auto [offset, size] = *std::prev(next);
      if (offset + size == range.offset) {
        erase_gap({range.chunk, offset, size});
        range = {range.chunk, offset, size + range.size};
      }
    }
    insert_gap(range);
  }

  uint64_t idle_bytes() const {
    uint64_t bytes = 0;
    for (const auto& [memory, chunk] : chunks_) bytes += chunk.idle() ? chunk.size : 0;
    return bytes;
  }

  void free_idle_chunks() {
    std::erase_if(gaps_, [](const Range& gap) { return gap.chunk->idle(); });
    std::erase_if(chunks_, [](const auto& entry) { return entry.second.idle(); });
  }

 private:
  void insert_gap(Range gap) {
    gaps_.insert(gap);
    gap.chunk->gaps.emplace(gap.offset, gap.size);
  }
  void erase_gap(Range gap) {
    gaps_.erase(gap);
    gap.chunk->gaps.erase(gap.offset);
  }

  std::unordered_map<const Memory*, Chunk> chunks_;
  std::set<Range> gaps_;
  uint64_t chunks_added_ = 0;
};

/// The fast path: freed small blocks wait here, by exact size, for the next step to ask again. The
/// lowest address goes first, so a step gets the same blocks whatever order the last freed them in.
class Shelves {
 public:
  void put(Range range) {
    auto& shelf = shelves_[range.size / kBlockAlignment];
    shelf.push_back(range);
    std::ranges::push_heap(shelf, std::greater<>());
  }

  std::optional<Range> take(uint64_t size) {
    auto& shelf = shelves_[size / kBlockAlignment];
    if (shelf.empty()) return std::nullopt;
    std::ranges::pop_heap(shelf, std::greater<>());
    Range range = shelf.back();
    shelf.pop_back();
    return range;
  }

  /// One that was shelved before that many rests, if it is among the first few.
  std::optional<Range> take_rested(uint64_t size, uint64_t rests) {
    std::array<Range, kFew> passed;
    size_t count = 0;
    std::optional<Range> range;
    while (count < kFew && (range = take(size)) && range->rests == rests) {
      passed[count++] = *std::exchange(range, std::nullopt);
    }
    while (count > 0) put(passed[--count]);
    return range;
  }

  bool has_few(uint64_t size) const { return shelves_[size / kBlockAlignment].size() < kFew; }

  void empty_into(Arena& arena) {
    for (auto& shelf : shelves_) {
      for (Range range : shelf) arena.give_back(range);
      shelf.clear();
    }
  }

 private:
  static constexpr size_t kFew = 4;
  std::vector<Range> shelves_[kLargestSmallBlock / kBlockAlignment + 1];
};

}  // namespace

struct MemoryPool::State {
  explicit State(Device& device) : device(device) {}

  /// For AddressSanitizer. A GPU's queued work may use a block that has been freed.
  void mark(void (*change)(const void*, size_t), Address first, uint64_t bytes) {
    if (kChecksAddresses && !device.gpu() && first.memory->host) change(first.host(), bytes);
  }

  Arena& arena_for(uint64_t size) {
    if (size <= kLargestSmallBlock) return small;
    return size <= kLargestMediumBlock ? medium : large;
  }

  Range take_small(uint64_t size) {
    if (auto range = shelves.take(size)) return *range;
    if (auto range = small.take(size)) return *range;
    clear_shelves();
    if (auto range = small.take(size)) return *range;
    return grow(small, size, kSmallChunk);
  }

  void clear_shelves() {
    shelves.empty_into(small);
    cleared_at = rests;
  }

  std::optional<Range> take_rested(uint64_t size) {
    const uint64_t now = rests;
    if (std::exchange(counted_at, now) != now) rested_bytes = 0;
    if (rested_bytes + size > kMostRestedBytes) return std::nullopt;
    rested_bytes += size;
    if (auto range = shelves.take_rested(size, now)) return range;
    return cleared_at < now && shelves.has_few(size) ? small.take(size) : std::nullopt;
  }

  Address hand_out(Range range, uint64_t bytes) {
    const Address address{range.chunk->memory.get(), range.offset};
    usage.in_use += range.size;
    usage.peak_in_use = std::max(usage.peak_in_use, usage.in_use);
    mark(unpoison, address, bytes);
    return address;
  }

  Range take_larger(uint64_t size) {
    Arena& arena = arena_for(size);
    if (auto range = arena.take(size)) return *range;
    // Idle chunks are all too short. Trading them in stops growing requests from piling them up.
    if (arena.idle_bytes() >= size) free_idle_chunks(arena);
    uint64_t shared = std::clamp(usage.reserved / 8, kShortestSharedChunk, kLongestSharedChunk);
    return grow(arena, size, round_up(size > shared / 2 ? size : shared, kDriverPage));
  }

  Range grow(Arena& arena, uint64_t size, uint64_t preferred) {
    if (!add_chunk(arena, size, preferred)) {
      trim();
      if (!add_chunk(arena, size, preferred)) fail_for_lack_of_memory(size);
    }
    return *arena.take(size);
  }

  bool add_chunk(Arena& arena, uint64_t size, uint64_t preferred) {
    uint64_t room = limit.value_or(UINT64_MAX);
    room -= std::min(room, usage.reserved);
    if (size > room) return false;
    // Near the limit, slack in one chunk is memory that a later, longer block cannot have.
    uint64_t length = std::min({preferred, room / 8, device.capabilities().largest_allocation});
    while (true) {
      if (length < preferred) length = std::max(size, length - length % size);
      if (auto memory = device.allocate(length)) {
        mark(poison, {memory.get()}, length);
        arena.add(std::move(memory), length);
        usage.reserved += length;
        usage.peak_reserved = std::max(usage.peak_reserved, usage.reserved);
        return true;
      }
      if (length == size) return false;
      length /= 2;
    }
  }

  void free_idle_chunks(Arena& arena) {
    uint64_t idle = arena.idle_bytes();
    if (idle == 0) return;
    device.wait();  // queued work may still use them
    arena.free_idle_chunks();
    usage.reserved -= idle;
  }

  void trim() {
    clear_shelves();
    for (Arena* arena : {&small, &medium, &large}) free_idle_chunks(*arena);
  }

  [[noreturn]] void fail_for_lack_of_memory(uint64_t size) const {
    std::string cause = limit && usage.reserved + size > *limit
                            ? text("the memory limit (ANYDNN_LIMITS) is {}", byte_count(*limit))
                            : text("the system has no more to give of the device's {}",
                                   byte_count(device.info().memory_bytes));
    fail(ErrorKind::OutOfMemory,
         "out of memory on {}: cannot allocate {} with {} in use and {} reserved; {}",
         device.info().id, byte_count(size), byte_count(usage.in_use), byte_count(usage.reserved),
         cause);
  }

  Device& device;
  std::mutex mutex;
  std::optional<uint64_t> limit = settings().memory_limit;
  Usage usage;
  Arena small, medium, large;
  Shelves shelves;
  std::atomic<uint64_t> rests = 0;
  /// Numbers of rests: when the small arena last took used blocks back, and when `rested_bytes`
  /// began.
  uint64_t cleared_at = 0, counted_at = 0;
  uint64_t rested_bytes = 0;
};

MemoryPool::MemoryPool(Device& device) : state_(std::make_unique<State>(device)) {}

MemoryPool::~MemoryPool() = default;

Block MemoryPool::allocate(uint64_t bytes) {
  State& pool = *state_;
  uint64_t largest = pool.device.capabilities().largest_allocation;
  if (bytes > largest) {
    fail(ErrorKind::OutOfMemory,
         "out of memory on {}: {} ({} bytes) is over the limit for one allocation, {} ({} bytes)",
         pool.device.info().id, byte_count(bytes), bytes, byte_count(largest), largest);
  }
  uint64_t size = round_up(std::max<int64_t>(bytes, 1), kBlockAlignment);
  std::lock_guard lock(pool.mutex);
  const Range range = size <= kLargestSmallBlock ? pool.take_small(size) : pool.take_larger(size);
  return {*this, pool.hand_out(range, bytes), size};
}

void MemoryPool::note_rest() { ++state_->rests; }

Block MemoryPool::fill_rested(std::span<const std::byte> data) {
  State& pool = *state_;
  if (pool.rests == 0) return {};
  std::unique_lock lock(pool.mutex);
  const auto range = pool.take_rested(round_up(std::ssize(data), kBlockAlignment));
  if (!range) return {};
  Block block(*this, pool.hand_out(*range, data.size()), range->size);
  lock.unlock();
  if (!block.address().memory->host) return {};
  std::memcpy(block.address().host(), data.data(), data.size());
  return block;
}

Block::~Block() {
  if (!pool_) return;
  MemoryPool::State& pool = *pool_->state_;
  if (has_inherited_drivers() && pool.device.gpu()) return;  // its lock may be held for good
  std::lock_guard lock(pool.mutex);
  pool.usage.in_use -= size_;
  pool.mark(poison, address_, size_);
  Arena& arena = pool.arena_for(size_);
  Range range = arena.range_at(address_, size_);
  if (size_ <= kLargestSmallBlock) {
    range.rests = pool.rests;
    pool.shelves.put(range);
  } else {
    arena.give_back(range);
  }
}

void MemoryPool::trim() {
  std::lock_guard lock(state_->mutex);
  state_->trim();
}

MemoryPool::Usage MemoryPool::usage() const {
  std::lock_guard lock(state_->mutex);
  return state_->usage;
}

void MemoryPool::reset_peak() {
  std::lock_guard lock(state_->mutex);
  state_->usage.peak_in_use = state_->usage.in_use;
  state_->usage.peak_reserved = state_->usage.reserved;
}

void MemoryPool::set_limit(std::optional<uint64_t> bytes) {
  std::lock_guard lock(state_->mutex);
  state_->limit = bytes;
}

}  // namespace anydnn::runtime
