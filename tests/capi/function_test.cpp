// Recorded functions, through C.
#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <thread>

#include "capi/support.h"

namespace capi_test {
namespace {

using Handles = std::vector<Handle>;

class Function {
 public:
  Function(const Handles& inputs, const std::function<Handles(const Handles&)>& body,
           const Ints& keys = {}) {
    ok(anydnn_recording_begin(pointers_of(inputs).data(), inputs.size()));
    first = body(inputs);
    status = anydnn_recording_end(pointers_of(first).data(), first.size(), keys.data(), keys.size(),
                                  &function_);
  }
  ~Function() { anydnn_function_release(function_); }
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;

  /// Nothing, if the inputs do not fit.
  std::optional<Handles> attempt(const Handles& inputs, const Ints& keys = {}) const {
    std::vector<anydnn_tensor*> outputs(first.size());
    bool ran = false;
    ok(anydnn_function_call(function_, pointers_of(inputs).data(), inputs.size(), keys.data(),
                            keys.size(), outputs.data(), outputs.size(), &ran));
    return ran ? std::optional(own_all(outputs)) : std::nullopt;
  }
  Handles operator()(const Handles& inputs, const Ints& keys = {}) const {
    return attempt(inputs, keys).value_or(Handles(first.size()));
  }

  Handles first;
  anydnn_status status;

 private:
  anydnn_function* function_ = nullptr;
};

Handle part(const Handle& x, int start, int end) { return call("slice", {x, 0, start, end, 1}); }

TEST(Function, RepeatsItsStretchOnPendingInputsAndCurrentWeights) {
  const Handle weight = tensor({2, 3}, {2});
  const Function f({tensor({1, 1}, {2}), nullptr}, [&](const Handles& in) -> Handles {
    return {call("add", {call("mul", {in[0], weight}), tensor({10, 20}, {2})}), nullptr};
  });
  EXPECT_EQ(read(f.first[0]), (Floats{12, 23}));
  const Handles early = f({call("neg", {tensor({1, 2}, {2})}), nullptr});
  call("add_", {weight, 1});
  EXPECT_EQ(read(f({tensor({1, 2}, {2}), nullptr})[0]), (Floats{13, 28}));
  EXPECT_EQ(read(early[0]), (Floats{8, 14}));
  EXPECT_EQ(early[1], nullptr);
}

TEST(Function, RepeatsWritesAndViewsWhereItsInputsLie) {
  const Handle count = tensor({0}, {1}), data = tensor({0, 1, 2, 3, 4, 5, 6}, {7});
  const Function f({part(data, 0, 3)}, [&](const Handles& in) -> Handles {
    call("copy_", {part(in[0], 1, 3), part(in[0], 0, 2)});
    call("add_", {count, 1});
    return {part(in[0], 2, 3)};
  });
  call("fill_", {f({part(data, 3, 6)})[0], 9});
  EXPECT_EQ(read(data), (Floats{0, 0, 1, 3, 3, 9, 6}));
  EXPECT_EQ(read(count), Floats{2});
}

TEST(Function, StartsFromFreshHostDataInEveryCall) {
  const Function f({tensor({1}, {1})}, [](const Handles& in) -> Handles {
    const Handle total = tensor({5}, {1});
    call("add_", {total, in[0]});
    return {total};
  });
  EXPECT_EQ(read(f({tensor({2}, {1})})[0]), Floats{7});
  EXPECT_EQ(read(f.first[0]), Floats{6});
}

TEST(Function, TellsInputsApartByLayoutAndAliasing) {
  const Handle a = tensor({1, 2, 3, 4}, {2, 2}), b = tensor({1, 1, 1, 1}, {2, 2});
  const auto add = [](const Handles& in) -> Handles { return {call("add", {in[0], in[1]})}; };
  const Function reads({a, b}, add), aliased({a, a}, add);
  const Function writes({b, a}, [](const Handles& in) -> Handles {
    call("add_", {in[0], call("transpose", {in[1], 0, 1})});
    return {};
  });
  EXPECT_FALSE(reads.attempt({a, call("transpose", {b, 0, 1})}));
  EXPECT_FALSE(reads.attempt({a, call("cast", {b, ANYDNN_INT32})}));
  EXPECT_FALSE(reads.attempt({a, tensor({1, 1}, {2})}));
  EXPECT_FALSE(reads.attempt({a, nullptr}));
  EXPECT_EQ(read(reads({a, a})[0]), (Floats{2, 4, 6, 8}));
  EXPECT_FALSE(aliased.attempt({a, b}));
  EXPECT_FALSE(writes.attempt({a, a}));
  EXPECT_TRUE(writes.attempt({a, b}));
  EXPECT_THROW(reads({a}), std::runtime_error);
}

TEST(Function, DrawsTheKeysThatTheStretchWould) {
  const Handle x = tensor(Floats(64, 3), {64});
  const auto noise = [&](int64_t given) -> Handles {
    int64_t drawn = 0;
    ok(anydnn_random_key(&drawn));
    return {call("dropout", {x, 0.5, given}), call("poisson", {x, drawn})};
  };
  constexpr int64_t kFirst = 0x1234567812345678, kSecond = 0x0fedcba987654321;
  const Function f({}, [&](const Handles&) { return noise(kFirst); }, {kFirst});
  ok(anydnn_set_random_state(7, 0));
  const Handles repeated = f({}, {kSecond});
  ok(anydnn_set_random_state(7, 0));
  const Handles expected = noise(kSecond);
  for (int i : {0, 1}) {
    EXPECT_EQ(read(repeated[i]), read(expected[i]));
    EXPECT_NE(read(repeated[i]), read(f.first[i]));
  }
  EXPECT_EQ(Function({}, [&](const Handles&) { return noise(kFirst); }).status, ANYDNN_UNSUPPORTED);
}

TEST(Function, RefusesWhatItCannotRepeat) {
  const Handle data = tensor({1, 2, 3}, {3});
  const Function reading({data}, [](const Handles& in) -> Handles {
    return {call("mul", {in[0], double{read(in[0])[1]}})};
  });
  EXPECT_EQ(reading.status, ANYDNN_UNSUPPORTED);
  EXPECT_EQ(read(reading.first[0]), (Floats{2, 4, 6}));
  const Function reaching({part(data, 0, 1)},
                          [&](const Handles&) -> Handles { return {call("neg", {data})}; });
  EXPECT_EQ(reaching.status, ANYDNN_UNSUPPORTED);

  ok(anydnn_recording_begin(nullptr, 0));
  EXPECT_EQ(anydnn_recording_begin(nullptr, 0), ANYDNN_INVALID_ARGUMENT);
  anydnn_recording_cancel();
  anydnn_function* none = nullptr;
  EXPECT_EQ(anydnn_recording_end(nullptr, 0, nullptr, 0, &none), ANYDNN_INVALID_ARGUMENT);
}

TEST(Function, ADryRecordingComputesNothingAndListsWhatIsStillHeld) {
  const Handle count = tensor({0}, {1}), unused = tensor({0}, {1});
  std::vector<anydnn_tensor*> inputs = pointers_of({count, unused}), held(2);
  ok(anydnn_recording_begin_dry(inputs.data(), 2));
  call("add_", {count, 3});
  const Handle kept = call("neg", {call("square", {count})});
  size_t held_count = 0;
  ok(anydnn_recording_held(held.data(), 2, &held_count));
  const Handles vectors = own_all(held);
  anydnn_function* function = nullptr;
  ok(anydnn_recording_end(held.data(), held_count, nullptr, 0, &function));
  EXPECT_EQ(held_count, 1);
  EXPECT_EQ(read(count), Floats{0});
  EXPECT_THROW(read(kept), std::runtime_error);

  bool used[2], ran = false;
  ok(anydnn_function_uses(function, used, 2));
  EXPECT_TRUE(used[0] && !used[1]);
  inputs[1] = nullptr;
  anydnn_tensor* output = nullptr;
  ok(anydnn_function_call(function, inputs.data(), 2, nullptr, 0, &output, 1, &ran));
  EXPECT_EQ(read(own(output)), Floats{-9});
  anydnn_function_release(function);
}

TEST(Function, ReportsABadIndexAtTheNextWait) {
  const auto index = [](float at) { return call("cast", {tensor({at}, {1}), ANYDNN_INT64}); };
  const Handle table = tensor({4, 5}, {2});
  const Function f({index(0)}, [&](const Handles& in) -> Handles {
    return {call("index_select", {table, 0, in[0]})};
  });
  const Handles bad = f({index(2)});
  EXPECT_EQ(anydnn_device_synchronize(open_device()), ANYDNN_INDEX_OUT_OF_RANGE);
  EXPECT_EQ(read(f({index(1)})[0]), Floats{5});
}

TEST(Function, ALongOneServesSeveralThreadsAndLeavesOutTheirWork) {
  constexpr int kSteps = 5000;
  const Handle other = tensor({0}, {1});
  const Function f({tensor({0}, {1})}, [&](const Handles& in) -> Handles {
    std::thread([&] { call("add_", {other, 1}); }).join();
    Handle x = in[0];
    for (int i = 0; i < kSteps; ++i) x = call("add", {x, 1});
    return {call("add", {x, in[0]})};
  });
  const auto use = [&](float x) {
    EXPECT_EQ(read(f({tensor({x}, {1})})[0]), Floats{2 * x + kSteps});
  };
  std::thread second(use, 1);
  use(2);
  second.join();
  EXPECT_EQ(read(other), Floats{1});
}

}  // namespace
}  // namespace capi_test
