#include "runtime/feeder.h"

#include <gtest/gtest.h>

#include <latch>
#include <numeric>

namespace anydnn::runtime {
namespace {

using Data = std::span<const std::byte>;

class FeederTest : public ::testing::Test {
 protected:
  /// Has the thread wait, so that later jobs stay in line.
  void block() {
    ASSERT_TRUE(feeder.try_post([this](Data) { gate.wait(); }));
  }

  Health health{"a device"};
  Feeder& feeder = *new Feeder(health, DeviceClass::SoftwareRasteriser);  // its thread keeps it
  std::latch gate{1};
  std::vector<int> done;
};

TEST_F(FeederTest, DoesJobsInOrderOnAnotherThread) {
  std::vector<int> numbers(1000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::thread::id poster = std::this_thread::get_id();
  for (int number : numbers) {
    const auto job = [&, number](Data) {
      done.push_back(std::this_thread::get_id() == poster ? -1 : number);
    };
    while (!feeder.try_post(job)) feeder.catch_up();
  }
  feeder.catch_up();
  EXPECT_EQ(done, numbers);
}

TEST_F(FeederTest, KeepsACopyOfTheDataAndRefusesTooMuch) {
  const auto note = [&](Data data) { done.push_back(static_cast<int>(data.back())); };
  block();
  std::vector<std::byte> data(Feeder::kMostBytes + 1);
  EXPECT_FALSE(feeder.try_post(note, data));
  data.pop_back();
  for (int i = 0; feeder.try_post(note, data); ++i) data.back() = static_cast<std::byte>(i + 1);
  gate.count_down();
  feeder.catch_up();
  EXPECT_EQ(done, (std::vector{0, 1, 2, 3, 4, 5, 6}));
}

TEST_F(FeederTest, AJobThatFailsKeepsItsPlaceUntilItSucceeds) {
  bool fails = true;
  block();
  ASSERT_TRUE(feeder.try_post([&](Data) { fails ? throw std::bad_alloc() : done.push_back(1); }));
  ASSERT_TRUE(feeder.try_post([&](Data) { done.push_back(2); }));
  gate.count_down();
  EXPECT_THROW(feeder.catch_up(), std::bad_alloc);
  EXPECT_FALSE(feeder.try_post([](Data) {}));
  EXPECT_THROW(feeder.catch_up(), std::bad_alloc);
  EXPECT_TRUE(done.empty());

  fails = false;
  feeder.catch_up();
  ASSERT_TRUE(feeder.try_post([&](Data) { done.push_back(3); }));
  feeder.catch_up();
  EXPECT_EQ(done, (std::vector{1, 2, 3}));
}

}  // namespace
}  // namespace anydnn::runtime
