#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace anydnn::runtime {

/// The pinned pages that uploads go through, so that they need not wait for the device. A back end
/// provides the pages, and queues the copies out of them. Not safe from several threads.
class UploadRing {
 public:
  static constexpr uint64_t kPageBytes = 4 << 20;
  static constexpr int kPages = 16;

  virtual ~UploadRing() = default;

 protected:
  struct Staged {
    int page;
    uint64_t offset;
    std::span<const std::byte> bytes;
  };

  /// Copies the start of `source` into a page. It throws what the calls below do, and can then be
  /// called again.
  Staged stage(std::span<const std::byte> source);
  /// Once the device has made every copy.
  void rewind();

 private:
  /// Called once for a page, at its first use.
  virtual std::byte* pin(int page) = 0;
  /// The ring moves on from the page. If it `is_full`, the device should start on its copies.
  virtual void leave(int page, bool is_full) = 0;
  // These two ask about the copies that were queued before the page was last left.
  virtual bool is_copied(int page) = 0;
  virtual void await_copies(int page) = 0;

  void turn_to(int page);

  struct Page {
    std::byte* memory = nullptr;
    bool was_left = false;
  };

  std::array<Page, kPages> pages_;
  int page_ = 0;
  uint64_t used_ = 0;
};

}  // namespace anydnn::runtime
