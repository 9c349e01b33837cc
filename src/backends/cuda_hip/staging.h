#pragma once

#include <optional>
#include <span>

#include "backends/cuda_hip/context.h"
#include "runtime/upload_ring.h"

namespace anydnn::cuda_hip {

/// Copies through pinned pages. With any other memory the driver would wait for the stream, with no
/// time limit.
class Staging final : runtime::UploadRing {
 public:
  explicit Staging(const Context& context) : context_(context) {}

  /// If the card `is_awaited`, it copies one half while the host stages the other, at the price of
  /// more calls.
  void upload(Pointer target, std::span<const std::byte> source, bool is_awaited);
  void download(Pointer source, std::span<std::byte> target);
  using UploadRing::rewind;

 private:
  std::byte* pin(int /*page*/) override { return pin_page(); }
  void leave(int page, bool /*is_full*/) override { copied_[page].emplace(context_); }
  bool is_copied(int page) override { return copied_[page]->has_finished(); }
  void await_copies(int page) override { copied_[page]->wait(); }
  std::byte* pin_page() const;

  const Context& context_;
  std::array<std::optional<Event>, kPages> copied_;
  void* download_page_ = nullptr;
};

}  // namespace anydnn::cuda_hip
