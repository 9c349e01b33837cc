#include "targets/works.h"

#include <map>

#include "anydnn/anydnn.hpp"
#include "bench/row.h"

namespace anydnn::targets {
namespace {

constexpr int64_t kLarge = 4096;

Tensor input(const Dims& shape, DType type, Device device) {
  return empty(shape, type, device).set_requires_grad();
}

Tensor channels_last(const Dims& shape, DType type, Device device) {
  return permute(empty(shape, type, device), {0, 3, 1, 2}).set_requires_grad();
}

/// Runs what computes `result`, and its gradients for `leaves`.
void finish(const Tensor& result, const std::vector<Tensor>& leaves = {}) {
  std::vector<Tensor> kept;
  if (!leaves.empty()) kept = gradients({result}, leaves, {empty_like(result)});
  result.device().synchronize();
}

Work in_one_step(DType products, const std::function<void(Device)>& step) {
  return {products, [=](Device device) { return std::bind_front(step, device); }};
}

void reductions_and_indexing(Device device) {
  const Tensor x = input({512, 1000}, DType::Float32, device);
  const Tensor index = empty({512}, DType::Int64, device);
  finish(cross_entropy(layer_norm(embedding(index, x), {1000}), index), {x});
  finish(index_add(empty({64}, DType::Int64, device), 0, index, index));
  finish(sort(cumsum(x, 1)).indices);
  const Tensor image = channels_last({8, 28, 28, 64}, DType::Float16, device);
  finish(max_pool(conv(image, input({64, 1, 3, 3}, DType::Float16, device), {}, {.groups = 64})));
}

void maths(Device device) {
  for (DType type : {DType::Float32, DType::Float64}) {
    if (!device.supports(type)) continue;
    const Tensor x = randn({1001}, type, device);
    finish(pow(erf(x), sin(x)) / sqrt(round(x)) + rsqrt(maximum(floor(x), ceil(x))));
    finish(argmax(matmul(empty({1024, 512}, type, device), empty({512, 768}, type, device))));
  }
  for (DType type : {DType::Int8, DType::Int64}) {
    const Tensor x = empty({1001}, type, device);
    finish(where(lt(x, 3), remainder(x, abs(x)), shift_left(minimum(-x, x * x), x)));
  }
}

}  // namespace

std::vector<Work> workloads() {
  const std::map<std::string, DType> products = {
      {"resnet50_train", DType::BFloat16},     {"resnet50_train_fp32", DType::Float32},
      {"mobilenet_v2_train", DType::BFloat16}, {"gpt2_train", DType::BFloat16},
      {"lstm_train", DType::BFloat16},         {"custom_cell_train", DType::Float32},
      {"dense_train", DType::Float32},         {"resnet50_infer_1", DType::Float16},
      {"mobilenet_v2_infer_1", DType::Float16}};
  std::vector<Work> works;
  for (const bench::Row& row : bench::workload_rows()) {
    works.push_back({products.at(row.name),
                     [row](Device device) { return row.prepare(device, bench::Size::Full).step; }});
  }
  return works;
}

std::vector<Work> sample() {
  return {dense_layer(DType::Float16),       convolution(DType::Float32),
          convolution(DType::BFloat16),      self_attention(DType::BFloat16),
          self_attention(DType::Float16),    in_one_step(DType::Float32, reductions_and_indexing),
          in_one_step(DType::Float32, maths)};
}

std::vector<Work> float32_matmuls() {
  std::vector<Work> works;
  works.reserve(4);
  for (int i = 0; i < 4; ++i) {
    works.push_back(in_one_step(DType::Float32, [i](Device device) {
      auto matrix = [&](int64_t rows, int64_t columns, bool transposed) {
        return transposed ? transpose(empty({columns, rows}, DType::Float32, device), 0, 1)
                          : empty({rows, columns}, DType::Float32, device);
      };
      const int64_t depth = kLarge + 256 * i;  // so that their names differ
      finish(matmul(matrix(kLarge, depth, i & 1), matrix(depth, kLarge, i & 2)));
    }));
  }
  return works;
}

Work dense_layer(DType type) {
  return in_one_step(type, [=](Device device) {
    const NoGrad no_grad;
    finish(gelu(linear(input({8192, 768}, type, device), input({3072, 768}, type, device),
                       input({3072}, type, device))));
  });
}

Work convolution(DType type) {
  return in_one_step(type, [=](Device device) {
    const Tensor x = channels_last({64, 28, 28, 128}, type, device);
    const Tensor weight = channels_last({128, 3, 3, 128}, type, device);
    finish(conv(x, weight, {}, {.padding = {1}}), {x, weight});
  });
}

Work self_attention(DType type, int64_t head_size) {
  return in_one_step(type, [=](Device device) {
    const Tensor x = input({8, 12, 1024, head_size}, type, device);
    finish(attention(x, x, x, {.causal = true}), {x});
  });
}

}  // namespace anydnn::targets
