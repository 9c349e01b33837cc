#include "runtime/upload_ring.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>
#include <vector>

namespace anydnn::runtime {
namespace {

/// Its device copies only when it is told to, and then checks that the bytes are still there.
class LateRing final : public UploadRing {
 public:
  void upload(size_t size) {
    const std::vector<std::byte> data(size, static_cast<std::byte>(++uploads_));
    if (waiting_.empty()) rewind();
    for (std::span<const std::byte> left = data; !left.empty();) {
      const Staged staged = stage(left);
      waiting_.push_back({staged.bytes, data[0]});
      reach = std::max(reach, staged.offset + staged.bytes.size());
      left = left.subspan(staged.bytes.size());
    }
  }

  void copy_all_but(size_t kept) {
    for (; waiting_.size() > kept; waiting_.pop_front(), ++copied_) {
      const auto [bytes, value] = waiting_.front();
      EXPECT_EQ(std::ranges::count(bytes, value), bytes.size());
    }
  }

  std::vector<std::vector<std::byte>> pinned;
  uint64_t reach = 0;  // into any page
  int waits = 0;

 private:
  std::byte* pin(int /*page*/) override { return pinned.emplace_back(kPageBytes).data(); }
  void leave(int page, bool /*is_full*/) override { ends_[page] = copied_ + waiting_.size(); }
  bool is_copied(int page) override { return ends_[page] <= copied_; }
  void await_copies(int page) override {
    if (is_copied(page)) return;
    ++waits;
    copy_all_but(copied_ + waiting_.size() - ends_[page]);
  }

  std::deque<std::pair<std::span<const std::byte>, std::byte>> waiting_;
  std::array<size_t, kPages> ends_{};
  size_t uploads_ = 0, copied_ = 0;
};

TEST(UploadRing, NeverWritesOverWhatIsYetToBeCopied) {
  LateRing ring;
  std::mt19937 random(1);
  for (int i = 0; i < 400; ++i) {
    ring.upload(1 + random() % (size_t{2} << random() % 23));
    if (i < 200 && random() % 4 == 0) ring.copy_all_but(random() % 6);
  }
  ring.copy_all_but(0);
  EXPECT_EQ(ring.pinned.size(), UploadRing::kPages);
  EXPECT_GT(ring.waits, 0);
}

TEST(UploadRing, StaysInTheCacheWhileTheDeviceIsOneBatchBehind) {
  LateRing ring;
  for (int i = 0; i < 100; ++i) {
    ring.upload(400 << 10);
    ring.copy_all_but(1);
  }
  EXPECT_EQ(ring.pinned.size(), 2);
  EXPECT_EQ(ring.reach, 400 << 10);
  EXPECT_EQ(ring.waits, 0);
}

}  // namespace
}  // namespace anydnn::runtime
