// What exists for the adapters of other frameworks.
#include <gtest/gtest.h>

#include "capi/support.h"

namespace capi_test {
namespace {

TEST(Adapters, CopyBitsSeesPendingWritesAndKeepsEveryBit) {
  const Handle x = tensor({0, -3}, {2});
  call("add_", {x, 1});
  anydnn_tensor* copy = nullptr;
  ok(anydnn_tensor_copy_bits(call("select", {x, 0, 1}).get(), ANYDNN_INT16, &copy));
  const Handle halves = own(copy);
  call("fill_", {x, 7});
  EXPECT_EQ(read(halves), (Floats{0, 0x3f80, 0, -0x4000}));
  EXPECT_EQ(anydnn_tensor_copy_bits(x.get(), 99, &copy), ANYDNN_INVALID_ARGUMENT);
}

TEST(Adapters, FlushStartsWorkWithoutWaiting) {
  const Handle x = tensor({1, 2}, {2});
  const anydnn_counters before = counters();
  const Handle y = call("exp", {x});
  int32_t contents[2];
  ok(anydnn_tensor_contents(y.get(), &contents[0]));
  ok(anydnn_device_flush(open_device()));
  ok(anydnn_tensor_contents(y.get(), &contents[1]));
  EXPECT_EQ(contents[0], ANYDNN_CONTENTS_PENDING);
  EXPECT_EQ(contents[1], ANYDNN_CONTENTS_STORED);
  anydnn_counters after;
  ok(anydnn_device_counters(open_device(), &after));
  EXPECT_EQ(after.kernels_launched, before.kernels_launched + 1);
  EXPECT_EQ(after.host_syncs, before.host_syncs);
}

TEST(Adapters, ScaledSumsHaveTheirValuesAndGradients) {
  const Handle x = tensor({1}, {1}), a = tensor({6}, {1}), b = tensor({2}, {1});
  const auto results = [&](const char* name, const Arguments& arguments) {
    Floats all = read(call(name, arguments));
    const std::vector<bool> needed(arguments.size() - 1, true);
    for (const Handle& gradient : backward(find(name), arguments, needed, {nullptr}, {x})) {
      if (gradient) all.push_back(read(gradient)[0]);
    }
    return all;
  };
  EXPECT_EQ(results("add_scaled", {a, b, 3}), (Floats{12, 1, 3}));
  EXPECT_EQ(results("addcmul", {x, a, b, 3}), (Floats{37, 1, 6, 18}));
  EXPECT_EQ(results("addcdiv", {x, a, b, 3}), (Floats{10, 1, 1.5, -4.5}));
}

TEST(Adapters, AxpbyScalesBothTerms) {
  const Handle x = tensor({1, 2}, {2}), y = tensor({4, -8}, {2});
  EXPECT_EQ(read(call("axpby", {x, 3.0, y, 0.5})), (Floats{5, 2}));
  EXPECT_EQ(read(call("axpby", {x, -1.0, y, 2.0})), (Floats{7, -18}));
}

TEST(Adapters, AnUpdateWithAWrongStateChangesNothing) {
  const Argument none;
  const Handle parameter = tensor({1, 2}, {2}), gradient = tensor({2, 2}, {2});
  const auto step = [&](const Handle& velocity) {
    call("sgd_step_", {parameter, gradient, none, 0.5, 0, velocity, 0.5, 0, false, false});
  };
  EXPECT_THROW(step(tensor({0}, {1})), std::runtime_error);
  EXPECT_EQ(read(parameter), (Floats{1, 2}));
  step(tensor({4, 0}, {2}));
  EXPECT_EQ(read(parameter), (Floats{-1, 1}));
}

}  // namespace
}  // namespace capi_test
