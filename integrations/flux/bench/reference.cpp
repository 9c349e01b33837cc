// The work that AnyDNN is compared with, on the C++ interface.
// usage: flux_reference NAME WIDTH BATCH ROUNDS
// Prints the kernels and the seconds of CPU time and of wall time that one synchronised round
// takes.
#include <chrono>
#include <ctime>
#include <functional>
#include <iostream>
#include <string>
#include <utility>

#include "anydnn/anydnn.hpp"

using namespace anydnn;

namespace {

constexpr int kWarmUp = 5, kChain = 100;

struct Cell {
  Cell(int64_t width, bool trains)
      : input_weight(randn({width, 4 * width}).set_requires_grad(trains)),
        hidden_weight(randn({width, 4 * width}).set_requires_grad(trains)),
        bias(randn({4 * width}).set_requires_grad(trains)) {}

  std::pair<Tensor, Tensor> operator()(const Tensor& x, const Tensor& h, const Tensor& c) const {
    const auto gates = chunk(matmul(x, input_weight) + matmul(h, hidden_weight) + bias, 4, 1);
    const Tensor next = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2]);
    return {sigmoid(gates[3]) * tanh(next), next};
  }

  Tensor input_weight, hidden_weight, bias;
};

using Work = std::function<std::vector<Tensor>()>;

Work work_named(const std::string& name, int64_t width, int64_t batch) {
  const Tensor x = randn({batch, width}), h = randn({batch, width}), c = randn({batch, width});
  if (name == "additions") {
    return [=] {
      std::vector<Tensor> sums = {x};  // Julia's collector holds them too
      for (int i = 0; i < kChain; ++i) sums.push_back(sums.back() + h);
      return sums;
    };
  }
  if (name == "dense") {
    return [x, weight = randn({width, width}), bias = randn({width})] {
      return std::vector{matmul(x, weight) + bias};
    };
  }
  if (name == "lstm") {
    return [=, cell = Cell(width, false)] {
      const auto [hidden, next] = cell(x, h, c);
      return std::vector{hidden, next};
    };
  }
  if (name != "lstm_gradient") throw std::invalid_argument("no work is named " + name);
  return [=, cell = Cell(width, true)] {
    const Tensor loss = sum(square(cell(x, h, c).first));
    loss.item<float>();  // as Zygote does
    return gradients({loss}, {cell.input_weight, cell.hidden_weight, cell.bias});
  };
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 5) throw std::invalid_argument("usage: flux_reference NAME WIDTH BATCH ROUNDS");
  const Work work = work_named(arguments[1], std::stoi(arguments[2]), std::stoi(arguments[3]));
  const int rounds = std::stoi(arguments[4]);
  const Device device;
  const auto run = [&](int times) {
    for (int i = 0; i < times; ++i) {
      const std::vector<Tensor> results = work();
      device.synchronize();
    }
  };
  run(kWarmUp);
  const uint64_t kernels = device.counters().kernels_launched;
  const std::clock_t cpu = std::clock();
  const auto wall = std::chrono::steady_clock::now();
  run(rounds);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - wall;
  std::cout << (device.counters().kernels_launched - kernels) / rounds << ' '
            << static_cast<double>(std::clock() - cpu) / CLOCKS_PER_SEC / rounds << ' '
            << elapsed.count() / rounds << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
