// Rows that time whole steps. Inputs are random, and rotate between steps.
#include <cmath>

#include "anydnn/anydnn.hpp"
#include "bench/models.h"
#include "bench/row.h"

namespace anydnn::bench {
namespace {

constexpr int kBatches = 4;
constexpr int kCheckedStep = 10;

struct Batch {
  Tensor input;
  Tensor labels;
};
using MakeBatch = std::function<Batch(Device)>;

MakeBatch images(int64_t count, Size size) {
  const int64_t side = size == Size::Full ? 224 : 64;
  return [=](Device device) {
    return Batch{permute(randn({count, side, side, 3}, DType::Float32, device), {0, 3, 1, 2}),
                 randint(0, 1000, {count}, DType::Int64, device)};
  };
}

MakeBatch tokens(int64_t vocabulary, const Dims& shape) {
  return [=](Device device) {
    return Batch{randint(0, vocabulary, shape, DType::Int64, device),
                 randint(0, vocabulary, {shape.product()}, DType::Int64, device)};
  };
}

MakeBatch vectors(const Dims& shape) {
  return [=](Device device) {
    return Batch{randn(shape, DType::Float32, device),
                 randint(0, 10, {shape[shape.size() - 2]}, DType::Int64, device)};
  };
}

double finite_norm(const Tensor& result) {
  double squares = 0;
  for (double value : result.to_vector<float>()) squares += value * value;
  if (!std::isfinite(squares)) throw Error(ErrorKind::Device, "the result is not finite");
  return std::sqrt(squares);
}

/// Runs the first steps, whose last result is the row's check value.
Job cycling(const MakeBatch& make_batch, Device device, std::function<Tensor(const Batch&)> step) {
  struct State {
    std::vector<Batch> batches;
    int64_t steps = 0;
    Tensor result;
  };
  const auto state = std::make_shared<State>();
  for (int i = 0; i < kBatches; ++i) state->batches.push_back(make_batch(device));
  Job job = {.step = [state, step = std::move(step)] {
    state->result = step(state->batches[state->steps++ % kBatches]);
  }};
  while (state->steps < kCheckedStep) job.step();
  job.check = [state, early = finite_norm(state->result)] {
    finite_norm(state->result);
    return early;
  };
  return job;
}

Job training(const std::shared_ptr<nn::Layer>& model, const MakeBatch& make_batch, Device device,
             std::optional<DType> precision = {}) {
  const auto optimizer = std::make_shared<optim::AdamW>(model->parameters(),
                                                        optim::AdamWOptions{.learning_rate = 1e-4});
  const auto loss_of = [=](const Batch& batch) {
    const Autocast mixed(precision);
    return cross_entropy(model->forward(batch.input), batch.labels);
  };
  return cycling(make_batch, device, [=](const Batch& batch) {
    const Tensor loss = loss_of(batch);
    loss.backward();
    optimizer->step();
    optimizer->zero_grad();
    return loss.detach();
  });
}

/// One image at a time.
Job inference(Model (*make_model)(double momentum), DType type, Device device, Size size) {
  // With their initial statistics, the normalisations would shrink activations to zeros. A momentum
  // of 1 takes those of one batch.
  const std::shared_ptr<nn::Layer> model = make_model(1);
  const NoGrad calibrating;
  model->forward(images(8, size)(device).input);
  model->eval();
  model->to(type);
  return cycling(images(1, size), device, [=](const Batch& batch) {
    const NoGrad no_grad;
    Tensor logits = model->forward(batch.input.to(type));
    std::vector<std::byte> answer(logits.numel() * size_of(logits.dtype()));
    logits.read(answer);  // a frame is done when the host holds its answer
    return logits;
  });
}

Row vision_row(std::string name, Model (*make_model)(double momentum), int64_t batch,
               std::optional<DType> precision) {
  return {std::move(name), [=](Device device, Size size) {
            return training(make_model(0.1), images(size == Size::Full ? batch : 4, size), device,
                            precision);
          }};
}

Job gpt2_job(std::optional<DType> precision, Device device, Size size) {
  const GptSizes sizes =
      size == Size::Full ? GptSizes{50304, 1024, 768, 12, 12} : GptSizes{512, 64, 96, 3, 2};
  return training(gpt(sizes), tokens(sizes.vocabulary, {8, sizes.context}), device, precision);
}

Job lstm_job(std::optional<DType> precision, Device device, Size size) {
  const int64_t words = size == Size::Full ? 10000 : 500;
  return training(lstm_language_model(words, size == Size::Full ? 650 : 65),
                  tokens(words, {35, 20}), device, precision);
}

Job custom_cell_job(Device device, Size size) {
  return training(custom_cell(256, 10), vectors({size == Size::Full ? 32 : 4, 64, 256}), device);
}

Job dense_job(Device device, Size size) {
  const auto model = std::make_shared<nn::Sequential>();
  for (int i = 0; i < 2; ++i) {
    model->append(nn::Linear(500, 500));
    model->append(sigmoid);
  }
  model->append(nn::Linear(500, 10));
  return training(model, vectors({size == Size::Full ? 1000 : 100, 500}), device);
}

}  // namespace

std::vector<Row> workload_rows(bool float32) {
  const std::optional<DType> mixed = float32 ? std::nullopt : std::optional(DType::BFloat16);
  const DType narrow = float32 ? DType::Float32 : DType::Float16;
  return {
      vision_row("resnet50_train", resnet50, 64, mixed),
      vision_row("resnet50_train_fp32", resnet50, 16, std::nullopt),
      vision_row("mobilenet_v2_train", mobilenet_v2, 64, mixed),
      {"gpt2_train", std::bind_front(gpt2_job, mixed)},
      {"lstm_train", std::bind_front(lstm_job, mixed)},
      {"custom_cell_train", custom_cell_job},
      {"dense_train", dense_job},
      {"resnet50_infer_1", std::bind_front(inference, resnet50, narrow)},
      {"mobilenet_v2_infer_1", std::bind_front(inference, mobilenet_v2, narrow)},
  };
}

}  // namespace anydnn::bench
