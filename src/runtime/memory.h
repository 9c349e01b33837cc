#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "runtime/byte_count.h"

namespace anydnn::runtime {

class Device;
class MemoryPool;

/// One allocation from a driver. Back ends derive from it, and free it in their destructor.
struct Memory {
  virtual ~Memory() = default;

  uint64_t size = 0;
  std::byte* host = nullptr;  // where the host can reach it, if it can
};

struct Address {
  Memory* memory = nullptr;
  uint64_t offset = 0;

  Address operator+(uint64_t bytes) const { return {memory, offset + bytes}; }
  std::byte* host() const { return memory->host + offset; }
};

/// Blocks start on a multiple of this, and their sizes are rounded up to it.
inline constexpr uint64_t kBlockAlignment = 256;
/// The size of the allocations that a pool cuts its small blocks from.
inline constexpr uint64_t kSmallChunk = 8 << 20;

/// Owns a range of a pool. It may be destroyed on any thread, and while queued work still uses it.
class Block {
 public:
  Block() = default;
  Block(MemoryPool& pool, Address address, uint64_t size)
      : pool_(&pool), address_(address), size_(size) {}
  Block(Block&& other) noexcept { *this = std::move(other); }
  Block& operator=(Block&& other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(address_, other.address_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Block();

  explicit operator bool() const { return pool_ != nullptr; }
  Address address() const { return address_; }
  uint64_t size() const { return size_; }

 private:
  MemoryPool* pool_ = nullptr;
  Address address_;
  uint64_t size_ = 0;
};

/// Hands out blocks of large driver allocations, within the driver's budget and ANYDNN_LIMITS.
class MemoryPool {
 public:
  struct Usage {
    uint64_t in_use = 0, reserved = 0, peak_in_use = 0, peak_reserved = 0;
  };

  explicit MemoryPool(Device& device);
  ~MemoryPool();

  /// Throws ErrorKind::OutOfMemory, naming the size and the limit, if trimming does not help or
  /// the size is over the device's largest allocation.
  Block allocate(uint64_t bytes);
  /// Says that the device has finished all its work, and that the host may write where it has.
  /// It takes no lock, and no work may be queued during the call.
  void note_rest();
  /// A small block that no work has used since the last rest, into which the host has copied `data`
  /// beside whatever is queued. Empty if there is none at hand.
  Block fill_rested(std::span<const std::byte> data);
  /// Waits for the device, then returns unused allocations to the driver.
  void trim();
  Usage usage() const;
  void reset_peak();
  /// The most that may be reserved from now on. It starts as ANYDNN_LIMITS says.
  void set_limit(std::optional<uint64_t> bytes);

 private:
  friend class Block;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace anydnn::runtime
