#include "backends/cuda_hip/staging.h"

#include <algorithm>
#include <cstring>

#include "core/integers.h"
#include "runtime/short_copy.h"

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

void Staging::download(runtime::Address source, std::span<std::byte> target) {
  if (!download_page_.host) {
    download_page_.host = pin_page();
    download_page_.address = reinterpret_cast<Pointer>(download_page_.host);
  }
  const auto copy = runtime::ShortCopy::fetch(source, target.size(), download_page_);
  if (copy && short_copy_) {
    size_t progress = 0;
    short_copy_->bind(copy->bindings());
    short_copy_->launch_each(progress);
    context_.await_stream();
    std::memcpy(target.data(), copy->fetched(), target.size());
    return;
  }
  const Driver& driver = context_.driver;
  for (size_t done = 0; done < target.size(); done += kPageBytes) {
    const size_t bytes = std::min<size_t>(target.size() - done, kPageBytes);
    driver.check(
        driver.copy_to_host(download_page_.host, pointer_to(source + done), bytes, context_.stream),
        "download");
    context_.await_stream();
    std::memcpy(target.data() + done, download_page_.host, bytes);
  }
}

std::byte* Staging::pin_page() const {
  void* page = nullptr;
  context_.driver.check(context_.driver.allocate_pinned(&page, kPageBytes, 0), "pin host memory");
  return static_cast<std::byte*>(page);
}

}  // namespace anydnn::cuda_hip
