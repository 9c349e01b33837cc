// The rules of autograd, mixed precision, and training against the reference.
#include "conformance/harness.h"

namespace conformance {
namespace {

constexpr DType kHalfTypes[] = {DType::Float16, DType::BFloat16};

using Autograd = Conformance;
TYPED_SUITE(MixedPrecision, kHalfTypes);

Tensor leaf(const Values& values) { return tensor_of(values).set_requires_grad(); }

TEST_F(Autograd, BackwardAddsToLeaves) {
  Tensor x = leaf({1, 2, 3});
  EXPECT_FALSE(x.grad().defined());
  sum(x * x).backward();
  EXPECT_EQ(download(x.grad()), (Values{2, 4, 6}));
  (x * 2).backward(tensor_of({1, 0, -1}));
  EXPECT_EQ(download(x.grad()), (Values{4, 4, 4}));
  x.set_grad({});
  sum(x).backward();
  EXPECT_EQ(download(x.grad()), (Values{1, 1, 1}));
}

TEST_F(Autograd, GradientsOfLeavesShareNoMemory) {
  Tensor a = leaf({1, 2});
  Tensor b = leaf({3, 4});
  Tensor seed = tensor_of({1, 1});
  (a + b).backward(seed);
  mul_(a.grad(), 5);
  EXPECT_EQ(download(a.grad()), (Values{5, 5}));
  EXPECT_EQ(download(b.grad()), (Values{1, 1}));
  EXPECT_EQ(download(seed), (Values{1, 1}));
}

TEST_F(Autograd, GradientsLeavesGradAlone) {
  Tensor x = leaf({1, 2});
  Tensor middle = x * 3;
  Tensors found = gradients({sum(middle * middle)}, {x, middle, leaf({5})});
  EXPECT_EQ(download(found[0]), (Values{18, 36}));
  EXPECT_EQ(download(found[1]), (Values{6, 12}));
  EXPECT_FALSE(found[2].defined());
  EXPECT_FALSE(x.grad().defined());
}

TEST_F(Autograd, NoGradAndDetachCutTheGraph) {
  Tensor x = leaf({1, 2});
  {
    NoGrad no_grad;
    EXPECT_FALSE((x * 2).requires_grad());
    add_(x, 1);
  }
  sum(x * x.detach()).backward();
  EXPECT_EQ(download(x.grad()), (Values{2, 3}));
}

TEST_F(Autograd, SecondBackwardNeedsTheGraphRetained) {
  Tensor x = leaf({1, 2});
  Tensor loss = sum(x * x);
  loss.backward({}, true);
  loss.backward();
  EXPECT_EQ(download(x.grad()), (Values{4, 8}));
  expect_error(ErrorKind::InvalidArgument, {"retain_graph"}, [&] { loss.backward(); });
}

TEST_F(Autograd, OverwrittenSavedTensorIsAnError) {
  Tensor x = leaf({1, 2});
  Tensor factor = tensor_of({3, 4});
  Tensor loss = sum(x * factor);
  fill_(select(factor, 0, 1), 9);
  expect_error(ErrorKind::InvalidArgument, {"mul"}, [&] { loss.backward(); });
}

TEST_F(Autograd, MisuseIsAnError) {
  Tensor x = leaf({1, 2});
  expect_error(ErrorKind::InvalidArgument, {"leaf"}, [&] { add_(x, 1); });
  expect_error(ErrorKind::InvalidArgument, {"leaf"}, [&] { fill_(select(x, 0, 0), 1); });
  expect_error(ErrorKind::InvalidArgument, {"backward", "[2]"}, [&] { (x * 2).backward(); });
  expect_error(ErrorKind::InvalidArgument, {"int64"}, [] { arange(0, 2).set_requires_grad(); });
  EXPECT_EQ(download(x), (Values{1, 2}));
}

TEST_F(Autograd, FlowsAcrossDevicesAndTypes) {
  Tensor x = from_vector<float>({1, 2}, {2}, Device("cpu")).set_requires_grad();
  sum(square(x.to(Device()).to(DType::Float16))).backward();
  EXPECT_EQ(x.grad().device(), Device("cpu"));
  EXPECT_EQ(mismatch(x.grad(), array_of({2, 4}, {2}, DType::Float32)), "");
}

TEST_F(Autograd, SetDataReachesEveryHandle) {
  Tensor x = leaf({1, 2});
  Tensors handles = {x};
  x.set_grad(tensor_of({1, 1}));
  x.set_data(tensor_of({5, 6}, DType::Float16));
  sum(square(handles[0])).backward();
  EXPECT_EQ(mismatch(x.grad(), array_of({11, 13}, {2}, DType::Float16)), "");
}

TEST_F(Autograd, LongChainNeedsNoDeepStack) {
  Tensor x = from_vector<float>({1}, {1}, Device("cpu")).set_requires_grad();
  Tensor y = x;
  for (int i = 0; i < 50000; ++i) y = y + 1;
  y.backward();
  EXPECT_EQ(y.item(), 50001);
  EXPECT_EQ(x.grad().item(), 1);
}

/// Random views, and writes through them, of square matrices. No step saves a tensor for its
/// gradient, so every such program is valid.
template <typename T>
std::vector<T> write_through_views(const std::vector<T>& x, uint64_t seed) {
  Generator random(seed);
  std::vector<T> pool = {clone(x[0]), x[1] * 2, clone(x[2])};
  auto corner = [&](int64_t size) {
    T view = pool[random.integer(0, std::ssize(pool) - 1)];
    if (view.size(0) < size) view = pool[0];
    for (int dim = 0; dim < 2; ++dim) {
      int64_t step = view.size(dim) >= 2 * size ? random.integer(1, 2) : 1;
      int64_t start = random.integer(0, view.size(dim) - size * step);
      view = slice(view, dim, start, start + size * step, step);
    }
    return random.integer(0, 1) == 0 ? view : transpose(view);
  };
  for (int step = 0; step < 10; ++step) {
    int64_t size = random.integer(1, 6);
    T a = corner(size);
    T b = corner(size);
    switch (random.integer(0, 7)) {
      case 0: copy_(a, b); break;
      case 1: add_(a, b); break;
      case 2: sub_(diagonal(a), select(b, 0, 0)); break;
      case 3: mul_(a, -2); break;
      case 4: fill_(select(a, 1, 0), 1); break;
      case 5: add_(a, sum(b, {0})); break;
      case 6: pool.push_back(a); break;
      default: pool.push_back(a - b); break;
    }
  }
  return pool;
}

TEST_F(Autograd, RandomWritesThroughViews) {
  auto matrix = [&] { return whole({6, 6}, -3, 3, type()); };
  for (int seed = 0; seed < by_coverage(1, 4, 400); ++seed) {
    check({matrix(), matrix(), matrix().constant()}, NAMED(text("seed {}", seed)),
          [&](const auto& x) { return write_through_views(x, seed); });
    verify();
  }
}

template <typename T>
T classifier_loss(const std::vector<T>& weights, const T& images, const T& labels) {
  T features = avg_pool(tanh(conv(images, weights[0], weights[1], {.padding = {1}})));
  return cross_entropy(linear(flatten(features, 1), weights[2]), labels);
}

/// One step of gradient descent on the reference, from and to float32 weights.
Arrays descended(const Arrays& weights, const Array& images, const Array& labels, double rate) {
  Arrays variables;
  for (const Array& weight : weights) variables.push_back(map(weight, variable));
  Numbers gradients = differentiate({classifier_loss(variables, images, labels)[0]}, {1});
  for (Array& weight : variables) {
    weight = map(weight, [&](Number x) { return x.constant() - rate * gradients[x.node]; });
  }
  return variables;
}

// Every step starts the reference from the device's weights, so the usual tolerance holds.
TEST_F(Autograd, TrainingStepsFollowTheReference) {
  graph::testing::set_guarded(false);  // as users train: with reused memory and replayed plans
  Tensors weights;
  for (const Dims& shape : {Dims{8, 3, 3, 3}, Dims{8}, Dims{5, 72}}) {
    weights.push_back(uniform(shape, -0.3, 0.3).tensor.set_requires_grad());
  }
  for (int step = 0; step < 8; ++step) {
    Operand images = uniform({4, 3, 6, 6});
    Operand labels = whole({4}, 0, 4);
    double rate = 0.5 / (step + 1);
    Arrays before;
    for (const Tensor& weight : weights) {
      before.push_back(array_of(download(weight), weight.shape(), type()));
    }
    classifier_loss(weights, images.tensor, labels.tensor).backward();
    for (const Tensor& weight : weights) {
      NoGrad no_grad;
      sub_(weight, weight.grad() * rate);
      weight.set_grad({});
    }
    Arrays after = descended(before, images.values, labels.values, rate);
    for (size_t i = 0; i < weights.size(); ++i) {
      EXPECT_EQ(mismatch(weights[i], after[i]), "") << "step " << step << ", weight " << i;
      EXPECT_NE(mismatch(upload(before[i]), after[i]), "") << "a missing update would pass";
    }
  }
}

/// Runs `function` under autocast on the device, and on operands cast by hand on the host.
template <typename Function>
struct Autocasting {
  DType type;
  Function function;

  Tensor operator()(const Tensors& x) const {
    Autocast autocast(type);
    return function(x);
  }
  Array operator()(Arrays x) const {
    for (Array& operand : x) operand = operand.to(type);
    return function(x);
  }
};

TEST_P(MixedPrecision, ProductsRunInSixteenBits) {
  auto single = [&](const Dims& shape) { return uniform(shape, -1, 1, DType::Float32); };
  auto autocasting = [&](auto function) {
    return Autocasting<decltype(function)>{type(), function};
  };
  check({single({33, 40}), uniform({40, 24})}, NAMED("matmul"),
        autocasting([](const auto& x) { return matmul(x[0], x[1]); }));
  check_composite({single({33, 40}), single({24, 40}), single({24})}, NAMED("linear"),
                  autocasting([](const auto& x) { return linear(x[0], x[1], x[2]); }));
  check_composite({single({2, 8, 6, 6}), single({8, 8, 3, 3}), single({8})}, NAMED("conv"),
                  autocasting([](const auto& x) { return conv(x[0], x[1], x[2]); }));
  check_composite({single({1, 2, 20, 32}), single({1, 2, 33, 32}), single({1, 2, 33, 32})},
                  NAMED("attention"),
                  autocasting([](const auto& x) { return attention(x[0], x[1], x[2]); }));
}

TEST_P(MixedPrecision, TypesOfResults) {
  Tensor x = ones({2, 2});
  Tensor half = ones({2, 2}, type());
  {
    Autocast autocast(type());
    EXPECT_EQ((x + x).dtype(), DType::Float32);
    EXPECT_EQ(conv_transpose(ones({1, 2, 2}), ones({2, 2, 2})).dtype(), type());
    EXPECT_EQ(rnn(RnnCell::Tanh, ones({1, 1, 2}), {{x, x}}).output.dtype(), type());
    EXPECT_EQ(cross_entropy(half, zeros({2}, DType::Int64)).dtype(), DType::Float32);
    EXPECT_EQ(mse_loss(half, half).dtype(), DType::Float32);
    Autocast off(std::nullopt);
    EXPECT_EQ(matmul(x, x).dtype(), DType::Float32);
  }
  EXPECT_EQ(autocast_type(), std::nullopt);
}

TEST_P(MixedPrecision, SeesWeightsThatChanged) {
  Tensor weight = eye(2).set_requires_grad();
  Autocast autocast(type());
  Tensor first = matmul(ones({2}), weight);
  mul_(weight.detach(), 3);
  EXPECT_EQ(download(matmul(ones({2}), weight)), (Values{3, 3}));
  EXPECT_EQ(download(first), (Values{1, 1}));
}

}  // namespace
}  // namespace conformance
