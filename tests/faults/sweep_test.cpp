// Fails each call into the driver in turn, on a new device every time.
#include <filesystem>
#include <set>

#include "faults/injector.h"
#include "faults/training.h"
#include "graph/tape/record.h"
#include "runtime/itinerary.h"

namespace anydnn::faults {
namespace {

/// A first run, then a replay that makes its graph or commands, and one that reuses them.
constexpr int kSteps = 3;

bool is_full() { return std::getenv("FAULTS_FULL") != nullptr; }

struct Case {
  const char* name;
  Fault fault;
  bool lasts = true;  // until its error is raised
};

class Sweep : public ::testing::TestWithParam<Case> {
 protected:
  void TearDown() override {
    injector().heal();
    runtime::testing::set_flop_rate(0);
  }

  static Fault fault() { return GetParam().fault; }
  static bool is_fatal() { return fault() == Fault::Lost || fault() == Fault::Hang; }

  static ::testing::AssertionResult names_the_cause(const std::optional<Error>& error) {
    switch (fault()) {
      case Fault::Compile: return says(error, ErrorKind::Device, {"could not compile"});
      case Fault::Lost: return says(error, ErrorKind::Device, {"was lost", "a fault", "illegal"});
      case Fault::Hang: return says(error, ErrorKind::Device, {"hangs"});
      default:
        return says(error, ErrorKind::OutOfMemory,
                    {"out of memory", "out of device memory", "out of host memory"});
    }
  }

  /// Runs `trial` once to learn its calls, and then with the fault in each. A sample takes each
  /// call only the first time that it follows a certain other.
  void sweep(const std::function<void(size_t target)>& trial, bool is_sample = false) {
    trial(SIZE_MAX);  // fills the caches
    trial(SIZE_MAX);
    const std::vector<std::string> calls = calls_;
    ASSERT_FALSE(calls.empty());
    std::set<std::pair<std::string, std::string>> seen;
    int trials = 0;
    for (size_t n = 0; n < calls.size() && !HasFailure(); ++n) {
      if (!seen.emplace(n > 0 ? calls[n - 1] : "", calls[n]).second && is_sample) continue;
      SCOPED_TRACE("call " + std::to_string(n) + ", " + calls[n]);
      trial(n);
      ++trials;
    }
    std::printf("%d trials of %zu calls, %d errors\n", trials, calls.size(), errors_);
    EXPECT_GE(strikes_, (trials + 1) / 2);  // timings change the number of the tuner's calls
  }

  /// Returns the error, once it has checked that it names the fault.
  std::optional<Error> suffer(size_t target, const std::function<void()>& work) {
    injector().arm(fault(), target, GetParam().lasts);
    std::optional<Error> error = error_of(work);
    calls_ = injector().calls;
    strikes_ += injector().has_struck();
    errors_ += error.has_value();
    if (error) {
      EXPECT_TRUE(injector().has_struck()) << error->what();
      EXPECT_TRUE(names_the_cause(error));
    }
    return error;
  }

  /// Every later use must say the same, and none may wait for the device.
  static void expect_device_gone(const Tensor& any) {
    EXPECT_TRUE(names_the_cause(error_of([&] { (any * 2).to_vector<float>(); })));
    EXPECT_TRUE(names_the_cause(error_of([&] { any.device().trim(); })));
    EXPECT_EQ(injector().blocked_in, "");
  }

  void train_through_fault(size_t target, const Settings& chosen) {
    const Device device = open_faulty_device(chosen);
    Training training(device);
    int done = 0;
    Tensor loss;
    const std::optional<Error> error = suffer(target, [&] {
      for (; done < kSteps; ++done) {
        loss = {};
        loss = training.step();
        EXPECT_NEAR(loss.item<float>(), loss_after(done), 1e-4);
      }
    });
    if (is_fatal() && injector().has_struck()) return expect_device_gone(training.bias.detach());
    injector().heal();
    if (!error) {
      EXPECT_TRUE(agree(training.state(), state_after(std::vector(kSteps, Training::kBatch))));
      return;
    }

    float value = 0;
    if (loss.defined() && !error_of([&] { value = loss.item<float>(); })) {
      EXPECT_NEAR(value, loss_after(done), 1e-4);
    }
    const std::vector<float> state = training.state();
    // A kernel that cannot be compiled is not worth waiting for.
    if (fault() == Fault::Compile && says(error, ErrorKind::Device, {"partly made"})) return;
    std::vector<int64_t> batches(done, Training::kBatch);
    if (!agree(state, state_after(batches))) batches.push_back(Training::kBatch);
    ASSERT_TRUE(agree(state, state_after(batches))) << "in step " << done << ": " << error->what();
    training.step(Training::kSmallerBatch);
    batches.push_back(Training::kSmallerBatch);
    EXPECT_TRUE(agree(training.state(), state_after(batches))) << "with a smaller batch";
  }

 private:
  std::vector<std::string> calls_;
  int strikes_ = 0, errors_ = 0;
};

constexpr Case kCases[] = {{"DeviceMemory", Fault::DeviceMemory},
                           {"DeviceMemoryOnce", Fault::DeviceMemory, false},
                           {"HostMemory", Fault::HostMemory},
                           {"HostMemoryOnce", Fault::HostMemory, false},
                           {"Compile", Fault::Compile},
                           {"Lost", Fault::Lost},
                           {"Hang", Fault::Hang}};

INSTANTIATE_TEST_SUITE_P(, Sweep, ::testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

TEST_P(Sweep, Training) {
  // A plan then takes several submissions, and on Vulkan copies go through pinned pages.
  runtime::testing::set_flop_rate(2000);
  Settings chosen = settings();
  chosen.disabled |= 1u << static_cast<int>(Feature::UnifiedMemory);
  sweep([&](size_t target) { train_through_fault(target, chosen); });
}

TEST_P(Sweep, TrainingOnUnifiedMemoryWhileProfiled) {
  sweep(
      [&](size_t target) {
        const Profile all_devices(Device("cpu"));
        train_through_fault(target, settings());
      },
      !is_full());
}

// The host runs ahead, so that on OpenCL the faults strike the feeder's thread.
TEST_P(Sweep, TrainingThatSeldomWaits) {
  if (fault() == Fault::Compile) GTEST_SKIP() << "nothing is compiled by then";
  constexpr size_t kAhead = 4;
  const auto trial = [&](size_t target) {
    Training training(open_faulty_device());
    const auto step = [&] {
      training.step();
      graph::flush(training.device.impl());
    };
    for (int i = 0; i < kSteps; ++i) step();  // which makes the plans
    training.device.synchronize();
    const std::optional<Error> error = suffer(target, [&] {
      for (size_t i = 0; i < kAhead; ++i) step();
      training.device.synchronize();
    });
    if (is_fatal() && injector().has_struck()) return expect_device_gone(training.bias.detach());
    injector().heal();
    // An upload raises at once, and what failed before it is left for the next wait.
    if (const auto earlier = error_of([&] { training.device.synchronize(); })) {
      EXPECT_TRUE(error && names_the_cause(earlier)) << earlier->what();
    }

    const std::vector<float> state = training.state();
    std::vector<int64_t> batches(kSteps + kAhead, Training::kBatch);
    while (error && batches.size() > kSteps && !agree(state, state_after(batches)))
      batches.pop_back();
    ASSERT_TRUE(agree(state, state_after(batches)));
    step();
    batches.push_back(Training::kBatch);
    EXPECT_TRUE(agree(training.state(), state_after(batches))) << "one step later";
  };
  sweep(trial, !is_full());
}

TEST_P(Sweep, Tuning) {
  constexpr int64_t kRows = 128, kSide = 64;  // just enough work to be tuned
  const auto trial = [&](size_t target) {
    std::filesystem::remove_all(settings().cache_dir + "/tuning");
    const Device device = open_faulty_device();
    const Tensor x = from_vector(std::vector(kRows * kSide, 1.0f), {kRows, kSide}, device);
    const Tensor y = from_vector(std::vector(kSide * kSide, 2.0f), {kSide, kSide}, device);
    const auto multiply = [&] {
      EXPECT_TRUE(matmul(x, y).to_vector<float>() == std::vector(kRows * kSide, 2.0f * kSide));
    };
    multiply();
    multiply();
    const std::optional<Error> error = suffer(target, multiply);
    if (target == SIZE_MAX) {
      EXPECT_EQ(device.counters().kernels_tuned, 1);
    }
    if (is_fatal() && injector().has_struck()) return expect_device_gone(x);
    injector().heal();
    multiply();
  };
  sweep(trial, !is_full());
}

}  // namespace
}  // namespace anydnn::faults
