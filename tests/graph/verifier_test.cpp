#include <gtest/gtest.h>

#include <functional>

#include "anydnn/error.h"
#include "ir/builder.h"

namespace anydnn::ir {
namespace {

/// The verifier's complaint about a kernel, or nothing.
std::string complaint(const std::function<void(Builder&)>& write) {
  try {
    Builder b(64);
    write(b);
    b.finish();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

bool refuses_barrier(const std::function<void(Builder&)>& write) {
  return complaint(write).find("barrier") != std::string::npos;
}

TEST(Verifier, AcceptsBarriersThatAllThreadsReach) {
  EXPECT_EQ(complaint([](Builder& b) {
              b.loop(0, b.group_id(), 1, [&](Value i) {
                b.when(i > 2, [&] { b.barrier(); });
                b.break_when(i == b.parameter(Type::U32, {}));
              });
            }),
            "");
}

TEST(Verifier, RefusesBarriersThatSomeThreadsSkip) {
  EXPECT_TRUE(refuses_barrier([](Builder& b) { b.when(b.thread_id() < 3, [&] { b.barrier(); }); }));
  EXPECT_TRUE(refuses_barrier(
      [](Builder& b) { b.loop(b.thread_id(), 100, 64, [&](Value) { b.barrier(); }); }));
  EXPECT_TRUE(refuses_barrier([](Builder& b) {
    b.loop(0, 4, 1, [&](Value i) {
      b.barrier();
      b.break_when(i == b.thread_id());
    });
  }));
}

TEST(Verifier, FollowsDivergenceThroughVariablesAndRoundALoop) {
  EXPECT_TRUE(refuses_barrier([](Builder& b) {
    const Variable goes_on(b.boolean(true));
    b.loop(0, 4, 1, [&](Value) {
      b.when(goes_on.get(), [&] { b.barrier(); });
      b.when(b.thread_id() == 0, [&] { goes_on.set(b.boolean(false)); });
    });
  }));
}

TEST(Verifier, RefusesAValueOutsideItsBlock) {
  const std::string message = complaint([](Builder& b) {
    Value inner;
    b.when(b.thread_id() == 0, [&] { inner = b.thread_id() + 7; });
    b.shared(Type::U32, 1).store(0, inner);
  });
  EXPECT_NE(message.find("outside its block"), std::string::npos) << message;
}

TEST(Verifier, RefusesWrongTypes) {
  EXPECT_NE(complaint([](Builder& b) { b.thread_id() + b.f32(1); }), "");
  EXPECT_NE(complaint([](Builder& b) { b.shared(Type::U32, 1).store(0, b.f32(1)); }), "");
}

TEST(Digest, DependsOnCodeAndNotOnArguments) {
  auto digest = [](uint64_t argument, int constant) {
    Builder b(64);
    b.shared(Type::U32, 1).store(0, b.parameter(Type::U32, {.value = argument}) + constant);
    return b.finish().digest;
  };
  EXPECT_EQ(digest(1, 5), digest(2, 5));
  EXPECT_NE(digest(1, 5), digest(1, 6));
}

}  // namespace
}  // namespace anydnn::ir
