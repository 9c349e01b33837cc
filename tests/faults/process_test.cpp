// Forks, exits and Ctrl-C, with a device open and at work.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "faults/injector.h"
#include "faults/training.h"
#include "runtime/interrupt.h"
#include "runtime/waiting.h"

namespace anydnn::faults {
namespace {

/// Whether `work` is true in a forked child, which then exits as a program does.
bool holds_in_child(const std::function<bool()>& work) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    std::exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// Runs `program` in a new process, which must end with status 0.
void expect_clean_exit(const std::function<void()>& program) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    alarm(600);
    program();
    std::exit(::testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
}

/// The sweep's short limit is not for a real driver.
void allow_honest_waits() { setenv("ANYDNN_TIMEOUT", "600", 1); }

bool is_refused(const std::function<void()>& use) {
  return says(error_of(use), ErrorKind::Device, {"was forked"});
}

TEST(Fork, TheChildIsRefusedTheGpuAndKeepsTheCpu) {
  expect_clean_exit([] {
    allow_honest_waits();
    // Mesa's exit handler may wait for ever for the threads of its cache, which a child lacks.
    setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
    std::optional<Training> training(std::in_place, Device());
    const Tensor loss = training->step();
    EXPECT_TRUE(holds_in_child([&] {
      const bool refused = is_refused([&] { loss.item(); }) && is_refused([&] { loss * 2; }) &&
                           is_refused([] { Device().synchronize(); }) &&
                           is_refused([] { Device(settings().device).id(); });
      training.reset();
      return refused && !state_after({Training::kBatch}).empty();
    }));
    EXPECT_TRUE(agree(training->state(), state_after({Training::kBatch})));
  });
}

TEST(Fork, ListingDevicesHasLoadedTheDrivers) {
  expect_clean_exit([] {
    list_devices();
    EXPECT_TRUE(holds_in_child([] { return is_refused([] { Device(); }); }));
  });
}

TEST(Exit, WithWorkInFlightAndMoreOnTheTape) {
  expect_clean_exit([] {
    allow_honest_waits();
    static Training training((Device()));
    for (int i = 0; i < 50; ++i) training.step();
  });
}

TEST(Exit, WithADeviceThatIsLostOrHangsUnnoticed) {
  for (Fault fault : {Fault::Lost, Fault::Hang}) {
    expect_clean_exit([=] {
      std::atexit([] {  // the last to run
        if (!injector().has_struck() || !injector().blocked_in.empty()) std::_Exit(2);
      });
      static Training training(open_faulty_device());
      training.step();
      injector().arm(fault, 0);
    });
  }
}

// Memory is freed after such a wait, and is lost for good if the wait gives up.
TEST(CtrlC, LetsTheWaitOfADestructorEndAndIsStillDue) {
  expect_clean_exit([] {
    std::signal(SIGINT, [](int) {});
    runtime::watch_ctrl_c([] { return true; });
    std::raise(SIGINT);
    const runtime::Pausable pausable;
    runtime::Health health("a device");
    int looks = 0;
    EXPECT_TRUE(runtime::wait_quietly([&] {
      runtime::poll_until([&] { return ++looks == 2; }, runtime::Patience(health, 1'000'000), {});
    }));
    EXPECT_TRUE(runtime::is_pause_due());
  });
}

}  // namespace
}  // namespace anydnn::faults
