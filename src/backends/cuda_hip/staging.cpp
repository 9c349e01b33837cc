#include "backends/cuda_hip/staging.h"

#include <algorithm>
#include <cstring>

#include "core/integers.h"

namespace anydnn::cuda_hip {

void Staging::upload(Pointer target, std::span<const std::byte> source, bool is_awaited) {
  constexpr int kAlignment = 256;
  constexpr int kMostUnsplitBytes = 256 << 10;
  const Driver& driver = context_.driver;
  while (!source.empty()) {
    if (used_ == kPageBytes) turn_page();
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

void Staging::turn_page() {
  pages_[page_].copied.emplace(context_);
  const size_t next = (page_ + 1) % kPages;
  if (pages_[next].copied) pages_[next].copied->wait();
  page_ = next;
  used_ = 0;
}

}  // namespace anydnn::cuda_hip
