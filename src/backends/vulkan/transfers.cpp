#include "backends/vulkan/transfers.h"

#include <algorithm>
#include <cstring>

#include "runtime/short_copy.h"

namespace anydnn::vulkan {
namespace {

/// Keeps the search for overlaps short.
constexpr size_t kMostCopiesPerBarrier = 64;

}  // namespace

void Transfers::upload(runtime::Address target, std::span<const std::byte> source) {
  if (target.memory->host && is_unused(buffer_of(target))) {
    std::memcpy(target.host(), source.data(), source.size());
    return;
  }
  if (queue_.has_finished(last_upload_)) rewind();
  while (!source.empty()) {
    const Staged staged = stage(source);
    add_upload(*upload_pages_[staged.page], staged.offset, target, staged.bytes.size());
    last_upload_ = queue_.latest();
    target = target + staged.bytes.size();
    source = source.subspan(staged.bytes.size());
  }
}

bool Transfers::is_unused(const Buffer& buffer) {
  // A kernel's reach within a buffer is not known here, so any queued use of it counts.
  if (context_.chip.capabilities.unified_memory) return queue_.has_finished(buffer.last_use);
  return queue_.latest() == last_download_;  // only that has a barrier before the host
}

void Transfers::add_upload(Buffer& page, uint64_t offset, runtime::Address target, uint64_t bytes) {
  Buffer& buffer = buffer_of(target);
  const bool follows = needs_barrier({&buffer, target.offset, target.offset + bytes});
  queue_.add_copy({page.handle, buffer.handle, {offset, target.offset, bytes}, follows});
  page.last_use = buffer.last_use = queue_.latest();
}

std::byte* Transfers::pin(int page) {
  upload_pages_[page] = make_buffer(context_, Purpose::Upload, kPageBytes);
  return upload_pages_[page]->host;
}

void Transfers::leave(int /*page*/, bool is_full) {
  if (is_full && queue_.has_copies()) queue_.submit();
}

bool Transfers::needs_barrier(const Written& next) {
  if (!queue_.has_copies()) written_.clear();
  auto overlaps = [&](const Written& earlier) {
    return earlier.buffer == next.buffer && earlier.begin < next.end && next.begin < earlier.end;
  };
  const bool needed =
      written_.size() == kMostCopiesPerBarrier || std::ranges::any_of(written_, overlaps);
  if (needed) written_.clear();
  written_.push_back(next);
  return needed;
}

void Transfers::download(runtime::Address source, std::span<std::byte> target) {
  if (context_.chip.capabilities.unified_memory && buffer_of(source).host_cached) {
    queue_.finish();
    std::memcpy(target.data(), source.host(), target.size());
    return;
  }
  const auto copy = runtime::ShortCopy::fetch(source, target.size(), download_page(0));
  if (copy && short_copy_) {
    size_t progress = 0;
    runner_.replay(*short_copy_, short_copies_, copy->bindings(), progress);
    queue_.finish();
    std::memcpy(target.data(), copy->fetched(), target.size());
  } else {
    download_in_pages(source, target);
  }
  last_download_ = queue_.submitted();
}

Buffer& Transfers::download_page(int turn) {
  std::unique_ptr<Buffer>& page = download_pages_[turn];
  if (!page) page = make_buffer(context_, Purpose::Download, kPageBytes);
  return *page;
}

// The device fills one page while the host empties the other.
void Transfers::download_in_pages(runtime::Address source, std::span<std::byte> target) {
  const uint64_t size = target.size();
  Buffer* filling = &start_download(source, size, 0);
  for (uint64_t done = 0, turn = 1; done < size; done += kPageBytes, turn ^= 1) {
    Buffer& page = *filling;
    if (uint64_t next = done + kPageBytes; next < size) {
      filling = &start_download(source + next, size - next, static_cast<int>(turn));
    }
    queue_.wait_for(page.last_use);
    std::memcpy(target.data() + done, page.host, std::min(kPageBytes, size - done));
  }
}

Buffer& Transfers::start_download(runtime::Address source, uint64_t bytes, int turn) {
  Buffer& page = download_page(turn);
  queue_.add_copy({.source = buffer_of(source).handle,
                   .target = page.handle,
                   .region = {source.offset, 0, std::min(bytes, kPageBytes)},
                   .follows_others = true,
                   .is_for_host = true});
  page.last_use = queue_.submit();
  return page;
}

}  // namespace anydnn::vulkan
