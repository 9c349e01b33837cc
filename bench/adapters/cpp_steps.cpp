// The C++ API's time for the training steps that the Juice and MXNet adapters are timed on. As
// there, each step uploads its batch, and updates by SGD with momentum. An argument such as
// "juice" chooses the rows whose names begin with it.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <ctime>

#include "anydnn/anydnn.hpp"

using namespace anydnn;

namespace {

constexpr int kRounds = 10;
/// In a shorter round, the wait at its end would count.
constexpr double kShortestRoundMs = 50;

nn::Sequential normalized_conv(int64_t in, int64_t out, int64_t kernel, int64_t stride) {
  return nn::Sequential(
      nn::Conv2d(in, out, kernel, {.stride = {stride}, .padding = {kernel / 2}, .bias = false}),
      nn::BatchNorm(out));
}

struct Residual : nn::Layer {
  Residual(int64_t in, int64_t out)
      : body(add_module("body", nn::Sequential(normalized_conv(in, out, 3, out / in), relu,
                                               normalized_conv(out, out, 3, 1)))),
        shortcut(add_module("shortcut",
                            in == out ? nn::Sequential() : normalized_conv(in, out, 1, 2))) {}
  Tensor forward(const Tensor& x) override { return relu(body(x) + shortcut(x)); }

  nn::Sequential &body, &shortcut;
};

nn::Sequential resnet18() {
  nn::Sequential model(normalized_conv(3, 64, 7, 2), relu,
                       nn::MaxPool({.kernel = {3}, .stride = {2}, .padding = {1}}));
  for (int64_t width = 64; width <= 512; width *= 2) {
    model.append(Residual(std::max<int64_t>(width / 2, 64), width));
    model.append(Residual(width, width));
  }
  model.append(nn::Sequential(nn::AdaptiveAvgPool({1}), nn::Flatten(), nn::Linear(512, 10)));
  return model;
}

struct LastState : nn::Layer {
  LastState() : lstm(add_module("lstm", nn::LSTM(64, 256, {.layers = 2, .batch_first = true}))) {}
  Tensor forward(const Tensor& x) override { return select(lstm(x).output, 1, -1); }

  nn::LSTM& lstm;
};

nn::MaxPool halve() { return nn::MaxPool({.kernel = {2}, .stride = {2}}); }
Tensor logistic(const Tensor& x) { return anydnn::sigmoid(x); }
Tensor squash(const Tensor& x) { return anydnn::tanh(x); }

nn::Sequential make_model(std::string_view name) {
  if (name == "juice_linear") return nn::Sequential(nn::Flatten(), nn::Linear(784, 10));
  if (name == "juice_mlp")
    return nn::Sequential(nn::Flatten(), nn::Linear(784, 1568), logistic, nn::Linear(1568, 10));
  if (name == "juice_conv") {
    return nn::Sequential(nn::Conv2d(1, 20, 5, {.bias = false}), halve(), nn::Flatten(),
                          nn::Linear(2880, 500), logistic, nn::Linear(500, 10));
  }
  if (name == "mxnet_lenet") {
    return nn::Sequential(nn::Conv2d(1, 20, 5), squash, halve(), nn::Conv2d(20, 50, 5), squash,
                          halve(), nn::Flatten(), nn::Linear(800, 500), squash,
                          nn::Linear(500, 10));
  }
  return name == "mxnet_lstm" ? nn::Sequential(LastState(), nn::Linear(256, 10)) : resnet18();
}

void time_steps(const char* name, const Dims& shape) {
  nn::Sequential model = make_model(name);
  optim::SGD optimizer(model.parameters(), {.learning_rate = 0.01, .momentum = 0.9});
  std::vector<float> values(shape.product());
  std::vector<int64_t> labels(shape[0]);
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
  for (size_t i = 0; i < labels.size(); ++i) labels[i] = static_cast<int64_t>(i % 10);

  const Device device = model.parameters()[0].device();
  double clock_ms = INFINITY, cpu_ms = INFINITY;
  for (int round = 0, steps = 2; round < kRounds;) {
    const auto start = std::chrono::steady_clock::now();
    const std::clock_t cpu_start = std::clock();
    for (int step = 0; step < steps; ++step) {
      cross_entropy(model(from_vector(values, shape)), from_vector(labels, {shape[0]})).backward();
      optimizer.step();
      optimizer.zero_grad();
    }
    device.synchronize();
    const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
    if (took.count() < kShortestRoundMs) {
      steps *= 2;
      continue;
    }
    ++round;
    clock_ms = std::min(clock_ms, took.count() / steps);
    cpu_ms = std::min(cpu_ms, 1e3 * (std::clock() - cpu_start) / CLOCKS_PER_SEC / steps);
  }
  std::printf("%s in C++: %.4f ms a step, %.3f ms of CPU time\n", name, clock_ms, cpu_ms);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::pair<const char*, Dims> rows[] = {
      {"juice_linear", {100, 1, 28, 28}}, {"juice_mlp", {100, 1, 28, 28}},
      {"juice_conv", {100, 1, 28, 28}},   {"mxnet_lenet", {128, 1, 28, 28}},
      {"mxnet_lstm", {32, 32, 64}},       {"mxnet_resnet18", {32, 3, 64, 64}}};
  for (const auto& [name, shape] : rows) {
    if (argc == 1 || std::string_view(name).starts_with(argv[1])) time_steps(name, shape);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
