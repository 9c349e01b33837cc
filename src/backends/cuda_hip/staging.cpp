#include "backends/cuda_hip/staging.h"

#include <algorithm>
#include <cstring>

#include "core/integers.h"

namespace anydnn::cuda_hip {

void Staging::upload(Pointer target, std::span<const std::byte> source, bool is_awaited) {
  constexpr int kMostUnsplitBytes = 256 << 10;
  const Driver& driver = context_.driver;
  while (!source.empty()) {
    const int64_t left = std::ssize(source);
    const bool splits = is_awaited && left > kMostUnsplitBytes;
    const auto staged =
        stage(source.first(splits ? round_up(left / 2, runtime::kBlockAlignment) : left)).bytes;
    driver.check(driver.copy_to_device(target, staged.data(), staged.size(), context_.stream),
                 "upload");
    target += staged.size();
    source = source.subspan(staged.size());
  }
}

void Staging::download(Pointer source, std::span<std::byte> target) {
  const Driver& driver = context_.driver;
  if (!download_page_) download_page_ = pin_page();
  for (size_t done = 0; done < target.size(); done += kPageBytes) {
    const size_t bytes = std::min<size_t>(target.size() - done, kPageBytes);
    driver.check(driver.copy_to_host(download_page_, source + done, bytes, context_.stream),
                 "download");
    context_.await_stream();
    std::memcpy(target.data() + done, download_page_, bytes);
  }
}

std::byte* Staging::pin_page() const {
  void* page = nullptr;
  context_.driver.check(context_.driver.allocate_pinned(&page, kPageBytes, 0), "pin host memory");
  return static_cast<std::byte*>(page);
}

}  // namespace anydnn::cuda_hip
