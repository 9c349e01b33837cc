#include "backends/cuda_hip/staging.h"

#include <algorithm>
#include <cstring>

#include "core/integers.h"

namespace anydnn::cuda_hip {

void Staging::upload(Pointer target, std::span<const std::byte> source, bool is_awaited) {
  constexpr int kAlignment = 256;
  constexpr int kMostUnsplitBytes = 256 << 10;
  const Driver& driver = context_.driver;
  stay_in_cache();
  while (!source.empty()) {
    if (used_ == kPageBytes) turn_to((page_ + 1) % kPages);
    Page& page = pages_[page_];
    if (!page.memory) page.memory = pin_page();
    const int64_t left = std::ssize(source);
    const size_t wanted =
        is_awaited && left > kMostUnsplitBytes ? round_up(left / 2, kAlignment) : left;
    const size_t bytes = std::min(wanted, kPageBytes - used_);
    std::byte* staged = static_cast<std::byte*>(page.memory) + used_;
    std::memcpy(staged, source.data(), bytes);
    driver.check(driver.copy_to_device(target, staged, bytes, context_.stream), "upload");
    used_ += round_up(static_cast<int64_t>(bytes), kAlignment);
    target += bytes;
    source = source.subspan(bytes);
  }
}

void Staging::download(Pointer source, std::span<std::byte> target) {
  const Driver& driver = context_.driver;
  if (!download_page_) download_page_ = pin_page();
  for (size_t done = 0; done < target.size(); done += kPageBytes) {
    const size_t bytes = std::min(target.size() - done, kPageBytes);
    driver.check(driver.copy_to_host(download_page_, source + done, bytes, context_.stream),
                 "download");
    context_.await_stream();
    std::memcpy(target.data() + done, download_page_, bytes);
  }
}

void* Staging::pin_page() const {
  void* page = nullptr;
  context_.driver.check(context_.driver.allocate_pinned(&page, kPageBytes, 0), "pin host memory");
  return page;
}

// While the card keeps up, small uploads take turns in the beginnings of two pages.
void Staging::stay_in_cache() {
  constexpr size_t kCachedBytes = 384 << 10;
  if (used_ < kCachedBytes) return;
  const size_t other = page_ == 0 ? 1 : 0;
  if (!pages_[other].copied || pages_[other].copied->has_finished()) turn_to(other);
}

void Staging::turn_to(size_t page) {
  pages_[page_].copied.emplace(context_);
  if (pages_[page].copied) pages_[page].copied->wait();
  page_ = page;
  used_ = 0;
}

}  // namespace anydnn::cuda_hip
