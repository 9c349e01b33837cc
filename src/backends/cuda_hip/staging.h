#pragma once

#include <optional>
#include <span>

#include "backends/cuda_hip/script.h"
#include "runtime/upload_ring.h"

namespace anydnn::cuda_hip {

/// Copies through pinned pages. With any other memory the driver would wait for the stream, with no
/// time limit.
class Staging final : runtime::UploadRing {
 public:
  explicit Staging(const Context& context) : context_(context) {}

  /// Short downloads then go by this kernel of runtime::ShortCopy's.
  void use(const runtime::Dispatch& short_copy) {
    short_copy_.emplace(context_, std::vector{short_copy});
  }

  /// If the card `is_awaited`, it copies one half while the host stages the other, at the price of
  /// more calls.
  void upload(Pointer target, std::span<const std::byte> source, bool is_awaited);
  void download(runtime::Address source, std::span<std::byte> target);
  using UploadRing::rewind;

 private:
  std::byte* pin(int /*page*/) override { return pin_page(); }
  void leave(int page, bool /*is_full*/) override { copied_[page].emplace(context_); }
  bool is_copied(int page) override { return copied_[page]->has_finished(); }
  void await_copies(int page) override { copied_[page]->wait(); }
  std::byte* pin_page() const;

  const Context& context_;
  std::array<std::optional<Event>, kPages> copied_;
  DeviceMemory download_page_;
  std::optional<Script> short_copy_;
};

}  // namespace anydnn::cuda_hip
