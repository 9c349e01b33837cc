// Bad input gives an error that names its cause, and the process goes on. Threads share a device.
#include <thread>

#include "conformance/harness.h"
#include "core/settings.h"
#include "runtime/device.h"

namespace conformance {
namespace {

using enum DType;

/// Work recorded before an error, and work recorded after it, must both come out right.
class Errors : public Conformance {
 protected:
  void refused(const std::vector<std::string>& words, const std::function<void()>& action,
               ErrorKind kind = ErrorKind::InvalidArgument) {
    SCOPED_TRACE(words[0]);
    Tensor earlier = tensor_of({1, 2, 3}) * 2;
    expect_error(kind, words, action);
    EXPECT_EQ(download(earlier * 2), (Values{4, 8, 12}));
  }
};

#define REFUSED(call, ...) refused({__VA_ARGS__}, [&] { call; })

TEST_F(Errors, WrongShape) {
  Tensor x = empty({2, 3});
  Tensor image = empty({1, 4, 5, 5});
  Tensor heads = empty({1, 4, 5, 8});
  REFUSED(x + empty({4}), "add", "[2, 3]", "[4]");
  REFUSED(matmul(x, empty({4, 5})), "matmul", "[2, 3]", "[4, 5]");
  REFUSED(linear(x, empty({5, 4})), "linear", "[5, 4]");
  REFUSED(reshape(x, {4, 2}), "reshape", "[4, 2]");
  REFUSED(reshape(x, {-1, -1}), "reshape", "-1");
  REFUSED(expand(x, {2, 4}), "expand", "[2, 4]");
  REFUSED(cat({x, empty({2, 4})}), "cat", "[2, 4]");
  REFUSED(cat(Tensors{}), "cat");
  REFUSED(copy_(x, empty({3, 2})), "copy_", "[3, 2]");
  REFUSED(add_(x, empty({5, 2, 3})), "add_", "[5, 2, 3]");
  REFUSED(gather(x, 0, empty({2, 7}, Int64)), "gather", "[2, 7]");
  REFUSED(zeros({2, -3}), "-3");
  REFUSED(x.item(), "[2, 3]");
  REFUSED(from_vector<float>({1, 2}, {3}), "[3]");
  REFUSED(amax(empty({2, 0}), {1}), "amax", "[2, 0]");
  REFUSED(conv(image, empty({2, 3, 3, 3})), "conv", "[2, 3, 3, 3]");
  REFUSED(conv(image, empty({2, 4, 7, 7})), "conv", "7");
  REFUSED(layer_norm(x, {4}), "layer_norm", "[4]");
  REFUSED(batch_norm(image, empty({3}), empty({3})), "batch_norm", "[3]");
  REFUSED(cross_entropy(x, empty({7}, Int64)), "cross_entropy", "[7]");
  REFUSED(attention(heads, empty({1, 3, 5, 8}), empty({1, 3, 5, 8})), "attention", "3");
  REFUSED(rnn(RnnCell::Lstm, empty({1, 1, 3}), {{empty({7, 3}), empty({8, 2})}}), "rnn", "[7, 3]");
}

TEST_F(Errors, WrongOption) {
  Tensor x = empty({2, 3});
  Tensor image = empty({1, 4, 5, 5});
  REFUSED(sum(x, {5}), "sum", "5");
  REFUSED(softmax(x, -7), "softmax", "-7");
  REFUSED(permute(x, {1, 1}), "permute", "1");
  REFUSED(slice(x, 0, 0, 2, 0), "slice", "0");
  REFUSED(as_strided(x, {2, 3}, {9, 1}, 0), "as_strided", "[9, 1]");
  REFUSED(full({2}, 300, UInt8), "full", "300");
  REFUSED(topk(x, 9), "topk", "9");
  REFUSED(arange(0, 5, 0), "arange", "0");
  REFUSED(randint(7, 7, {2}), "randint", "7");
  REFUSED(dropout(x, 1.5), "dropout", "1.5");
  REFUSED(pad(image, {9, 0}, PadMode::Reflect), "pad", "9");
  REFUSED(conv(image, empty({4, 4, 1, 1}), {}, {.stride = {0}}), "conv", "stride");
  REFUSED(max_pool(image, {.kernel = {2}, .padding = {3}}), "max_pool", "padding");
  REFUSED(group_norm(image, 3), "group_norm", "3");
  REFUSED(add_(expand(empty({1}), {3}), empty({3})), "add_", "[3]");
  REFUSED(relu(Tensor()), "undefined");
}

TEST_F(Errors, WrongType) {
  Tensor reals = empty({2, 2});
  Tensor integers = empty({2, 2}, Int32);
  REFUSED(bitwise_and(reals, reals), "bitwise_and", "float32");
  REFUSED(matmul(reals, empty({2, 2}, Float16)), "matmul", "float32", "float16");
  REFUSED(gather(reals, 0, reals), "gather", "float32");
  REFUSED(where(reals, reals, reals), "where", "float32");
  REFUSED(mean(integers), "mean", "int32");
  REFUSED(add_(integers, reals), "add_", "int32");
  REFUSED(neg(empty({2}, Bool)), "neg", "bool");
  REFUSED(rand({2}, Int32), "rand", "int32");
}

TEST_F(Errors, WrongDevice) {
  REFUSED(Device("abacus"), "abacus", "cpu");
  REFUSED(Device("cpu:99"), "cpu:99");
  EXPECT_EQ(Device(" CPU "), Device("cpu"));
  if (Device() == Device("cpu")) return;
  REFUSED(empty({2}) + empty({2}, Float32, Device("cpu")), "add", "cpu", Device().id());
}

TEST_F(Errors, BadIndexIsRaisedAtTheNextSynchronisation) {
  Tensor table = ones({5, 1});
  for (int64_t bad : {int64_t{77}, int64_t{-9}, int64_t{5}, (int64_t{1} << 32) + 1}) {
    Tensor index = from_vector<int64_t>({1, bad, 0}, {3});
    Tensor column = unsqueeze(index, 1);
    const std::pair<std::string, std::function<Tensor()>> kCalls[] = {
        {"gather", [&] { return gather(table, 0, column); }},
        {"index_select", [&] { return index_select(table, 0, index); }},
        {"embedding", [&] { return embedding(index, table); }},
        {"scatter", [&] { return scatter(table, 0, column, ones({3, 1})); }},
        {"scatter_add", [&] { return scatter_add(table, 0, column, ones({3, 1})); }},
        {"index_add", [&] { return index_add(table, 0, index, ones({3, 1})); }},
        {"one_hot", [&] { return one_hot(index, 5); }},
        {"cross_entropy", [&] { return cross_entropy(ones({3, 5}), index); }},
    };
    for (const auto& call : kCalls) {
      Tensor result;
      refused(
          {call.first, std::to_string(bad)}, [&] { result = call.second(); },
          ErrorKind::IndexOutOfRange);
    }
  }
  refused({"select", "7"}, [&] { select(table, 0, 7); }, ErrorKind::IndexOutOfRange);
  refused(
      {"index_select"}, [] { index_select(empty({0}), 0, zeros({1}, Int64)); },
      ErrorKind::IndexOutOfRange);
  EXPECT_EQ(download(table), Values(5, 1));
}

TEST_F(Errors, SizeNoDeviceCouldHold) {
  Tensor huge;
  refused({Device().id()}, [&] { huge = ones({1 << 24, 1 << 24}); }, ErrorKind::OutOfMemory);
  EXPECT_THROW(empty({int64_t{1} << 40, int64_t{1} << 40}), Error);  // the count overflows
  EXPECT_THROW(empty({1, 1, 1, 1, 1, 1, 1, 1, 1}), Error);
}

/// Runs under ANYDNN_LIMITS=memory=..., or else under the same limit set from within.
class LackOfMemory : public Conformance {
 protected:
  void SetUp() override {
    Device().trim();
    Device().reset_peak_memory();
    if (!settings().memory_limit) Device().impl().pool().set_limit(limit_);
  }
  void TearDown() override {
    Device().impl().pool().set_limit(settings().memory_limit);
    Conformance::TearDown();
  }
  /// The number of floats that take this share of the limit.
  int64_t floats(double share) const { return share * limit_ / sizeof(float); }

  const uint64_t limit_ = settings().memory_limit.value_or(64 << 20);
};

TEST_F(LackOfMemory, EarlierTensorsKeepTheirContents) {
  Tensors held;
  expect_error(ErrorKind::OutOfMemory, {"memory", "ANYDNN_LIMITS"}, [&] {
    for (int i = 0; i < 20; ++i) {
      Tensor next = full({floats(0.11)}, i);
      Device().synchronize();
      held.push_back(next);
    }
  });
  ASSERT_GE(held.size(), 4);
  held.pop_back();
  for (size_t i = 0; i < held.size(); ++i) {
    EXPECT_EQ(amin(held[i]).item(), i);
    EXPECT_EQ(amax(held[i]).item(), i);
  }
  held.clear();
  EXPECT_EQ(amin(cumsum(ones({floats(0.2)}), 0)).item(), 1);
  EXPECT_LE(Device().counters().peak_bytes_reserved, limit_);
}

TEST_F(LackOfMemory, FailedStepLeavesTheWeightsAlone) {
  Tensor weight = upload(array_of(Values(256, 1), {16, 16}, Float32)).set_requires_grad();
  auto step = [&](int64_t batch) {
    weight.set_grad({});
    Tensor x = expand(tensor_of(Values(16, 1.0 / 16)), {batch, 16});
    Tensor hidden = matmul(matmul(matmul(x, weight), weight), weight);
    mean(hidden).backward();
    NoGrad no_grad;
    sub_(weight, sign(weight.grad()));
  };
  expect_error(ErrorKind::OutOfMemory, {"memory"}, [&] { step(floats(0.6) / 16); });
  EXPECT_EQ(download(weight), Values(256, 1));
  step(4);
  EXPECT_EQ(download(weight), Values(256, 0));
}

TEST_F(LackOfMemory, ResultThatWasNeverComputedCannotBeRead) {
  Tensors results;
  expect_error(ErrorKind::OutOfMemory, {"memory"}, [&] {
    for (int i = 0; i < 3; ++i) results.push_back(full({floats(0.4)}, 7));
  });
  int lost = 0;
  for (const Tensor& result : results) {
    try {
      EXPECT_EQ(select(result, 0, -1).item(), 7);
    } catch (const Error& error) {
      lost += error.kind() == ErrorKind::OutOfMemory;
    }
  }
  EXPECT_GE(lost, 1);
}

TEST_F(LackOfMemory, TemporariesShareMemory) {
  Tensor x = ones({floats(0.15) / 16, 16});
  Tensor identity = eye(16);
  for (int i = 0; i < 30; ++i) x = matmul(x, identity);
  EXPECT_EQ(amin(x).item(), 1);
}

using Threads = Conformance;

TEST_F(Threads, RecordAndReadAtOnce) {
  graph::testing::set_guarded(false);
  constexpr int kThreads = 4;
  constexpr int kSteps = 200;
  Tensor shared = tensor_of({1, 2, 3});
  Tensor rows = zeros({kThreads, 3});
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int id = 0; id < kThreads; ++id) {
    threads.emplace_back([&, id] {
      Tensor weight = tensor_of({1, 1, 1}).set_requires_grad();
      for (int step = 1; step <= kSteps; ++step) {
        (weight * shared).backward(full({3}, id + 1));
        NoGrad no_grad;  // on this thread alone
        add_(select(rows, 0, id), 1);
        double total = (id + 1.0) * step;
        if (step % 20 == 0) {
          EXPECT_EQ(download(weight.grad()), (Values{total, 2 * total, 3 * total}));
        }
      }
    });
  }
  threads.clear();
  EXPECT_EQ(download(rows), Values(3 * kThreads, kSteps));
}

TEST_F(Threads, ReleaseWhatAnotherRecorded) {
  graph::testing::set_guarded(false);
  Tensor total = tensor_of({0, 0, 0});
  std::vector<std::jthread> threads;
  for (int step = 1; step <= 50; ++step) {
    Tensor part = tensor_of({1, 1, 1}) * step;
    add_(total, part);
    threads.emplace_back([doomed = std::move(part)]() mutable { doomed = {}; });
    EXPECT_EQ(download(total), Values(3, step * (step + 1) / 2.0));
  }
}

}  // namespace
}  // namespace conformance
