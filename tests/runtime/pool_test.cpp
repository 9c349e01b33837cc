#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "runtime/device.h"
#include "support/assertions.h"

namespace anydnn::runtime {
namespace {

constexpr uint64_t kMiB = 1 << 20;

struct Ledger {
  uint64_t budget = 8192 * kMiB, held = 0, allocations = 0;
  bool busy = false, freed_while_busy = false, is_mapped = false;
};

/// A driver that only keeps accounts.
class CountingDevice : public Device {
 public:
  explicit CountingDevice(Ledger& ledger) : ledger_(ledger) {
    info_.id = "counting";
    capabilities_.largest_allocation = 1024 * kMiB;
  }

  std::unique_ptr<Memory> allocate(uint64_t bytes) override {
    if (ledger_.held + bytes > ledger_.budget) return nullptr;
    return std::make_unique<Counted>(ledger_, bytes);
  }
  void upload(Address, std::span<const std::byte>) override {}
  void download(Address, std::span<std::byte>) override {}
  void wait() override { ledger_.busy = false; }

 private:
  struct Counted : Memory {
    Counted(Ledger& ledger, uint64_t bytes) : ledger(ledger) {
      size = bytes;
      if (ledger.is_mapped) contents.resize(bytes);
      host = contents.data();
      ledger.held += bytes;
      ++ledger.allocations;
    }
    ~Counted() override {
      ledger.held -= size;
      ledger.freed_while_busy |= ledger.busy;
    }
    Ledger& ledger;
    std::vector<std::byte> contents;
  };

  Ledger& ledger_;
};

class Pool : public ::testing::Test {
 protected:
  uint64_t varied_size() { return 1 + random() % (uint64_t{1} << random() % 25); }

  Ledger ledger;
  CountingDevice device{ledger};
  MemoryPool& pool = device.pool();
  std::mt19937_64 random{1};
};

using Place = std::pair<Memory*, uint64_t>;

Place place_of(const Block& block) { return {block.address().memory, block.address().offset}; }

TEST_F(Pool, RestedBlocksHaveLainFreeSinceTheLastRest) {
  ledger.is_mapped = true;
  std::vector<Block> blocks(40);
  std::vector<std::pair<Place, uint64_t>> freed;
  int filled = 0;
  for (int i = 0; i < 5000; ++i) {
    if (random() % 20 == 0) {
      pool.note_rest();
      freed.clear();
    }
    if (random() % 50 == 0) pool.trim();
    Block& block = blocks[random() % blocks.size()];
    if (block) freed.emplace_back(place_of(block), block.size());
    block = {};
    const std::vector data(1000 << random() % 8, static_cast<std::byte>(i));
    const bool wants_rested = random() % 2;
    block = wants_rested ? pool.fill_rested(data) : pool.allocate(data.size());
    if (!block || !wants_rested) continue;
    ++filled;
    ASSERT_TRUE(std::equal(data.begin(), data.end(), block.address().host()));
    const auto [memory, offset] = place_of(block);
    for (const auto& [place, size] : freed) {
      ASSERT_FALSE(place.first == memory && place.second < offset + block.size() &&
                   offset < place.second + size);
    }
  }
  EXPECT_GT(filled, 1000);
}

TEST_F(Pool, ALoopTakesTurnsWithTwoRestedBlocks) {
  ledger.is_mapped = true;
  const std::vector<std::byte> batch(kMiB * 2 / 3);
  pool.allocate(1);
  EXPECT_FALSE(pool.fill_rested(batch));
  std::set<Place> places;
  Block block;
  for (int step = 0; step < 30; ++step) {
    pool.note_rest();
    block = {};
    ASSERT_TRUE(block = pool.fill_rested(batch));
    places.insert(place_of(block));
    EXPECT_FALSE(pool.fill_rested(batch));  // past the first MiB
  }
  EXPECT_EQ(places.size(), 2);
}

TEST_F(Pool, FillsNothingThatTheHostCannotReach) {
  pool.allocate(1);
  pool.note_rest();
  EXPECT_FALSE(pool.fill_rested(std::vector<std::byte>(1)));
  EXPECT_EQ(pool.usage().in_use, 0);
}

TEST_F(Pool, LiveBlocksAreAlignedInBoundsAndDisjoint) {
  std::vector<Block> blocks(200);
  for (int round = 0; round < 100; ++round) {
    for (int i = 0; i < 50; ++i) {
      uint64_t bytes = varied_size();
      Block& block = blocks[random() % blocks.size()] = pool.allocate(bytes);
      ASSERT_GE(block.size(), bytes);
      ASSERT_EQ(block.address().offset % kBlockAlignment, 0);
      ASSERT_LE(block.address().offset + block.size(), block.address().memory->size);
    }
    std::multimap<Place, uint64_t> sizes;
    for (const Block& block : blocks) {
      if (block) sizes.emplace(place_of(block), block.size());
    }
    Place end;
    uint64_t total = 0;
    for (auto [place, size] : sizes) {
      ASSERT_GE(place, end);
      end = {place.first, place.second + size};
      total += size;
    }
    ASSERT_EQ(pool.usage().in_use, total);
    ASSERT_EQ(pool.usage().reserved, ledger.held);
  }
}

TEST_F(Pool, TrimWaitsAndReturnsEverything) {
  std::vector<Block> blocks(1000);
  for (Block& block : blocks) block = pool.allocate(varied_size());
  uint64_t peak = pool.usage().in_use;
  blocks.clear();
  ledger.busy = true;
  pool.trim();
  EXPECT_EQ(ledger.held, 0);
  EXPECT_FALSE(ledger.freed_while_busy);
  EXPECT_EQ(pool.usage().reserved, 0);
  EXPECT_EQ(pool.usage().peak_in_use, peak);
  pool.reset_peak();
  EXPECT_EQ(pool.usage().peak_reserved, 0);
}

TEST_F(Pool, NeighboursCoalesce) {
  Block first = pool.allocate(4 * kMiB), middle = pool.allocate(4 * kMiB);
  Block last = pool.allocate(4 * kMiB), fence = pool.allocate(4 * kMiB);
  Place start = place_of(first);
  first = {};
  last = {};
  middle = {};
  EXPECT_EQ(place_of(pool.allocate(12 * kMiB)), start);
}

TEST_F(Pool, TakesTheGapThatFitsBest) {
  Block wide = pool.allocate(6 * kMiB), fence = pool.allocate(2 * kMiB);
  Block narrow = pool.allocate(3 * kMiB), second_fence = pool.allocate(2 * kMiB);
  Place best = place_of(narrow);
  wide = {};
  narrow = {};
  EXPECT_EQ(place_of(pool.allocate(2 * kMiB)), best);
}

TEST_F(Pool, SmallerBlocksPinNoLargeChunk) {
  Place activations = place_of(pool.allocate(500 * kMiB));
  Block bias = pool.allocate(4), weight = pool.allocate(9 * kMiB);
  EXPECT_EQ(place_of(pool.allocate(500 * kMiB)), activations);
  EXPECT_NE(bias.address().memory, weight.address().memory);
}

TEST_F(Pool, AStepRepeatsItsAddressesWithoutTheDriver) {
  std::vector<uint64_t> sizes(1000);
  for (uint64_t& size : sizes) size = uint64_t{1} << random() % 23;
  auto step = [&] {
    std::vector<Block> kept;
    std::vector<Place> places;
    for (size_t i = 0; i < sizes.size(); ++i) {
      Block block = pool.allocate(sizes[i]);
      places.push_back(place_of(block));
      if (i % 3 != 0) kept.push_back(std::move(block));
    }
    std::ranges::shuffle(kept, random);
    return places;
  };
  for (int i = 0; i < 4; ++i) step();
  uint64_t allocations = ledger.allocations;
  std::vector<Place> places = step();
  EXPECT_TRUE(step() == places);
  EXPECT_EQ(ledger.allocations, allocations);
}

TEST_F(Pool, GrowingRequestsDoNotPileUp) {
  for (uint64_t size = 40 * kMiB; size <= 400 * kMiB; size += 4 * kMiB) pool.allocate(size);
  EXPECT_LE(pool.usage().peak_reserved, 3 * 400 * kMiB);
}

TEST_F(Pool, FillsTheLimitAndNeverPassesIt) {
  pool.set_limit(100 * kMiB);
  std::vector<Block> blocks;
  EXPECT_TRUE(raises(ErrorKind::OutOfMemory, "(ANYDNN_LIMITS) is 100 MiB", [&] {
    while (true) blocks.push_back(pool.allocate(blocks.size() % 2 ? 3 * kMiB : 100'000));
  }));
  EXPECT_LE(pool.usage().peak_reserved, 100 * kMiB);
  EXPECT_GE(pool.usage().in_use, 80 * kMiB);
  blocks.clear();
  EXPECT_EQ(pool.allocate(100 * kMiB).size(), 100 * kMiB);
}

TEST_F(Pool, AsksForLessAndTrimsWhenTheDriverIsShort) {
  ledger.budget = 10 * kMiB;
  pool.allocate(1000);
  Block all = pool.allocate(10 * kMiB);
  EXPECT_TRUE(raises(ErrorKind::OutOfMemory, "cannot allocate 2 MiB with 10 MiB in use",
                     [&] { pool.allocate(2 * kMiB); }));
}

TEST_F(Pool, RefusesMoreThanOneAllocationHolds) {
  EXPECT_TRUE(raises(ErrorKind::OutOfMemory, "one allocation, 1 GiB",
                     [&] { pool.allocate(1024 * kMiB + 1); }));
  EXPECT_TRUE(raises(ErrorKind::OutOfMemory, "16 EiB", [&] { pool.allocate(UINT64_MAX); }));
  EXPECT_EQ(pool.allocate(1024 * kMiB).size(), 1024 * kMiB);
}

TEST_F(Pool, ThreadsShareIt) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([this] {
      std::vector<Block> blocks(16);
      for (uint64_t i = 0; i < 5000; ++i) blocks[i * 7 % 16] = pool.allocate(i * 1009);
    });
  }
  threads.clear();
  pool.trim();
  EXPECT_EQ(pool.usage().in_use, 0);
  EXPECT_EQ(ledger.held, 0);
}

}  // namespace
}  // namespace anydnn::runtime
