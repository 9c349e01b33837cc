#include "bench/bench.h"

#include <cmath>

#include "bench/models.h"
#include "bench/reference.h"
#include "helpers.h"

namespace anydnn {
namespace {

class BenchRow : public testing::TestWithParam<std::string> {};

// run() throws if a kernel row's answer is wrong or a workload's is not finite.
TEST_P(BenchRow, RunsAtSmallSize) {
  const bench::Result result = bench::run(GetParam(), Device(), {.size = bench::Size::Small});
  EXPECT_EQ(result.name, GetParam());
  EXPECT_GT(result.ms, 0);
  EXPECT_GT(result.peak_bytes, 0);
  const bool is_workload =
      GetParam().find("_train") != std::string::npos || GetParam().ends_with("_infer_1");
  EXPECT_EQ(result.tflops.has_value() + result.gigabytes_per_second.has_value(), !is_workload);
  if (is_workload) {
    EXPECT_GT(result.check, 0.1);
  }
}

INSTANTIATE_TEST_SUITE_P(, BenchRow, testing::ValuesIn(bench::row_names()),
                         [](const auto& row) { return row.param; });

TEST(Bench, AnUnknownRowIsNamed) {
  EXPECT_REFUSES(bench::run("matmul", Device()), "no row 'matmul'; the rows are matmul_f16_4096");
}

TEST(Bench, WrongOutputsAreCaught) {
  const Tensor a = randn({8, 8}), b = randn({8, 8});
  const bench::Reference reference = bench::matmul_reference(a, b);
  EXPECT_LT(bench::sampled_error(matmul(a, b), reference), 1e-5);
  EXPECT_REFUSES(bench::sampled_error(matmul(a, b) * 1.001, reference), "wrong answer");
  EXPECT_REFUSES(bench::sampled_error(matmul(a, b) * NAN, reference), "wrong answer");
}

TEST(Bench, VisionModelsHaveTheSizesOfTorchvisions) {
  const auto count = [](const bench::Model& model) {
    int64_t total = 0;
    for (const Tensor& parameter : model->parameters()) total += parameter.numel();
    return total;
  };
  EXPECT_EQ(count(bench::resnet50()), 25'557'032);
  EXPECT_EQ(count(bench::mobilenet_v2()), 3'504'872);
}

// Its run sets ANYDNN_LIMITS=memory=3G.
TEST(MemoryLimit, ResNet50TrainsInFloat32AtBatch16) {
  manual_seed(0);
  const bench::Model model = bench::resnet50();
  optim::AdamW optimizer(model->parameters(), {.learning_rate = 1e-4});
  const Tensor images = randn({16, 3, 224, 224}), labels = randint(0, 1000, {16});
  std::vector<Tensor> losses;
  for (int step = 0; step < 3; ++step) {
    const Tensor loss = cross_entropy(model->forward(images), labels);
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
    losses.push_back(loss.detach());
  }
  EXPECT_NEAR(losses.front().item(), std::log(1000), 0.7);
  EXPECT_LT(losses.back().item(), losses.front().item() - 0.5);
  EXPECT_LE(Device().counters().peak_bytes_reserved, uint64_t{3} << 30);
  RecordProperty("peak_mib", std::to_string(Device().counters().peak_bytes_reserved >> 20));
}

}  // namespace
}  // namespace anydnn
