// The networks of networks.py on the C++ API, as a contender of latency.py: it answers each line
// "NETWORK PRECISION FRAMES" with a line of JSON.
#include <chrono>
#include <cmath>
#include <iostream>
#include <map>

#include "anydnn/anydnn.hpp"
#include "bench/models.h"

namespace {

using namespace anydnn;
using Network = std::function<Tensor(const Tensor&)>;

/// Makes its weights during the first run, with the batch norms already folded in.
class Detector {
 public:
  Tensor operator()(const Tensor& image) {
    next_ = 0;
    std::vector<Tensor> levels = {layer(image, 16, 3, 2)};
    for (const auto& [width, depth] : {std::pair{32, 1}, {64, 2}, {128, 2}, {256, 1}}) {
      levels.push_back(stage(layer(levels.back(), width, 3, 2), width, depth, true));
    }
    std::vector<Tensor> pools = {layer(levels[4], 128)};
    while (pools.size() < 4) pools.push_back(max_pool(pools.back(), {{5}, {1}, {2}}));
    levels = {levels[2], levels[3], layer(cat(pools, 1), 256)};
    for (int i : {1, 0}) {
      levels[i] = stage(cat({resize(levels[i + 1], {levels[i].size(2)}), levels[i]}, 1), 64 << i);
    }
    for (int i : {1, 2}) {
      levels[i] = stage(cat({layer(levels[i - 1], 32 << i, 3, 2), levels[i]}, 1), 64 << i);
    }
    const Tensor sides = reshape(heads(levels, 64), {1, 4, 16, -1});
    const Tensor distances = reshape(plain(softmax(transpose(sides, 1, 2), 1), 1), {1, 4, -1});
    const Tensor centres = weight(distances.shape(), DType::Float32, 1);
    const Tensor steps = weight(distances.shape(), DType::Float32, 1);
    return cat({centres + distances * steps, sigmoid(heads(levels, 80))}, 1);
  }

 private:
  Tensor weight(const Dims& shape, DType type, double deviation) {
    if (next_ == weights_.size()) {
      const Tensor values = (randn(shape) * deviation).to(type);
      weights_.push_back(shape.size() == 4 ? channels_last(values) : values);
    }
    return weights_[next_++];
  }

  Tensor plain(const Tensor& x, int64_t width, int64_t kernel = 1, int64_t stride = 1) {
    const double deviation = std::sqrt(2.0 / (x.size(1) * kernel * kernel));
    const Tensor filters = weight({width, x.size(1), kernel, kernel}, x.dtype(), deviation);
    return conv(x, filters, weight({width}, x.dtype(), 0.1), {{stride}, {kernel / 2}});
  }

  Tensor layer(const Tensor& x, int64_t width, int64_t kernel = 1, int64_t stride = 1) {
    return silu(plain(x, width, kernel, stride));
  }

  Tensor stage(const Tensor& x, int64_t width, int depth = 1, bool residual = false) {
    std::vector<Tensor> parts = chunk(layer(x, width), 2, 1);
    for (int i = 0; i < depth; ++i) {
      const Tensor change = layer(layer(parts.back(), width / 2, 3), width / 2, 3);
      parts.push_back(residual ? parts.back() + change : change);
    }
    return layer(cat(parts, 1), width);
  }

  Tensor heads(std::vector<Tensor> levels, int64_t width) {
    for (Tensor& x : levels) x = flatten(plain(layer(layer(x, width, 3), width, 3), width), 2);
    return cat(levels, 2);
  }

  std::vector<Tensor> weights_;
  size_t next_ = 0;
};

Network make(const std::string& name, DType type) {
  if (name == "detector") return Detector();
  const std::shared_ptr model = name == "resnet50" ? bench::resnet50() : bench::mobilenet_v2();
  model->eval();
  model->to(type);
  return [model](const Tensor& image) { return model->forward(image); };
}

double now_in_ms() {
  using std::chrono::steady_clock;
  return std::chrono::duration<double, std::milli>(steady_clock::now().time_since_epoch()).count();
}

void answer(const Network& network, int64_t side, DType type, int frames) {
  const std::vector<float> image = randn({3 * side * side}).to_vector<float>();
  const auto frame = [&] {
    const double start = now_in_ms();
    const Tensor output = network(from_vector(image, {1, 3, side, side}).to(type));
    output.to_vector<float>();
    return now_in_ms() - start;
  };
  for (int i = 0; i < 6; ++i) frame();
  for (double warm = 0; warm < 200;) warm += frame();
  std::string times;
  for (int i = 0; i < frames; ++i) times += (i ? ", " : "") + std::to_string(frame());
  std::cout << "{\"ms\": [" << times << "]}\n" << std::flush;
}

}  // namespace

int main() try {
  const NoGrad no_grad;
  std::map<std::string, Network> networks;
  std::string name, precision;
  for (int frames; std::cin >> name >> precision >> frames;) {
    const DType type = precision == "float16" ? DType::Float16 : DType::Float32;
    Network& network = networks[name + precision];
    if (!network) network = make(name, type);
    answer(network, name == "detector" ? 640 : 224, type, frames);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
