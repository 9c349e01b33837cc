#pragma once

#include <array>
#include <optional>

#include "backends/vulkan/buffer.h"
#include "backends/vulkan/runner.h"
#include "runtime/upload_ring.h"

namespace anydnn::vulkan {

/// Moves bytes between the host and tensor memory, in the queue's order: directly where the host
/// can reach it and no queued work can touch it, otherwise through pinned pages.
class Transfers final : runtime::UploadRing {
 public:
  Transfers(const Context& context, Queue& queue, Runner& runner)
      : context_(context), queue_(queue), runner_(runner) {}

  /// Short downloads then go by this kernel of runtime::ShortCopy's.
  void use(const runtime::Dispatch& short_copy) {
    short_copy_.emplace(context_, std::vector{short_copy}, true);
  }

  void upload(runtime::Address target, std::span<const std::byte> source);
  void download(runtime::Address source, std::span<std::byte> target);

 private:
  struct Written {
    const Buffer* buffer;
    uint64_t begin, end;
  };

  std::byte* pin(int page) override;
  void leave(int page, bool is_full) override;
  bool is_copied(int page) override { return queue_.has_finished(upload_pages_[page]->last_use); }
  void await_copies(int page) override { queue_.wait_for(upload_pages_[page]->last_use); }

  bool is_unused(const Buffer& buffer);
  void add_upload(Buffer& page, uint64_t offset, runtime::Address target, uint64_t bytes);
  /// Notes an upload, and says whether it must wait for those before it.
  bool needs_barrier(const Written& next);
  Buffer& download_page(int turn);
  void download_in_pages(runtime::Address source, std::span<std::byte> target);
  Buffer& start_download(runtime::Address source, uint64_t bytes, int turn);

  const Context& context_;
  Queue& queue_;
  Runner& runner_;
  std::array<std::unique_ptr<Buffer>, kPages> upload_pages_;
  uint64_t last_upload_ = 0;      // its submission
  std::vector<Written> written_;  // by the waiting copies, since their last barrier
  std::array<std::unique_ptr<Buffer>, 2> download_pages_;
  std::optional<Script> short_copy_;
  std::vector<Replay> short_copies_;
  std::optional<uint64_t> last_download_;  // its submission, which has finished
};

}  // namespace anydnn::vulkan
