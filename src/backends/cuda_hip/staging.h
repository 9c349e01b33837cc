#pragma once

#include <optional>
#include <span>

#include "backends/cuda_hip/context.h"

namespace anydnn::cuda_hip {

/// Copies through pinned pages. With any other memory the driver would wait for the stream, with no
/// time limit.
class Staging {
 public:
  explicit Staging(const Context& context) : context_(context) {}

  /// Goes through a ring of pages, and so need not wait. If the card `is_awaited`, it copies one
  /// half while the host stages the other, at the price of more calls.
  void upload(Pointer target, std::span<const std::byte> source, bool is_awaited);
  void download(Pointer source, std::span<std::byte> target);
  /// Once the stream is idle. A loop that waits in every round then stays within memory that is
  /// already pinned, and in the processor's cache.
  void rewind() { page_ = used_ = 0; }

 private:
  static constexpr size_t kPageBytes = size_t{4} << 20;
  static constexpr size_t kPages = 16;

  struct Page {
    void* memory = nullptr;  // from its first use on
    std::optional<Event> copied;
  };

  void* pin_page() const;
  void stay_in_cache();
  void turn_to(size_t page);

  const Context& context_;
  std::array<Page, kPages> pages_;
  size_t page_ = 0, used_ = 0;
  void* download_page_ = nullptr;
};

}  // namespace anydnn::cuda_hip
