// The deterministic mode, between processes.
#include <filesystem>
#include <random>

#include "anydnn/nn.h"
#include "anydnn/optim.h"
#include "conformance/harness.h"
#include "core/settings.h"
#include "runtime/disk_cache.h"

namespace conformance {
namespace {

using Determinism = Conformance;

constexpr int64_t kWords = 50, kWidth = 32, kBins = 10;

/// Each part has sums that would come out differently in another order.
struct Model : nn::Layer {
  Tensor forward(const Tensor& tokens) override {
    Tensor x = transpose(relu(norm(convolve(transpose(embed(tokens), 1, 2)))), 1, 2);
    x = reshape(x + dropout(attend(x), 0.1), {-1, kWidth}).to(DType::Float32);
    const Tensor bins = expand(remainder(reshape(tokens, {-1, 1}), kBins), x.shape());
    return mean(square(scatter_add(zeros({kBins, kWidth}), 0, bins, x)));
  }

  nn::Layer& embed = add_module("embed", nn::Embedding(kWords, kWidth));
  nn::Layer& convolve = add_module("convolve", nn::Conv1d(kWidth, kWidth, 3, {.padding = {1}}));
  nn::Layer& norm = add_module("norm", nn::BatchNorm(kWidth));
  nn::Layer& attend = add_module(
      "attend", nn::MultiheadAttention(kWidth, 2, {.dropout = 0.1, .batch_first = true}));
};

/// The bytes of the model and its gradients, after enough steps for its plans to be tuned.
std::string train(std::optional<DType> precision) {
  const Dims batch = Device().info().is_gpu ? Dims{32, 256} : Dims{8, 32};
  Model model;
  optim::AdamW optimizer(model.parameters());
  for (int step = 0; step < 6; ++step) {
    optimizer.zero_grad();
    set_autocast_type(precision);
    const Tensor loss = model(randint(0, kWords, batch));
    set_autocast_type({});
    loss.backward();
    optimizer.step();
    if (!std::isfinite(loss.item())) throw std::runtime_error("the loss is not finite");
  }
  Tensors parts;
  for (const auto& [name, x] : model.state_dict()) parts.push_back(flatten(x).to(DType::Float32));
  for (const Tensor& parameter : model.parameters()) parts.push_back(flatten(parameter.grad()));
  const std::vector<float> values = cat(parts).to_vector<float>();
  return {reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes()};
}

enum Round : uint8_t { Cold, Tuning, Warm };

/// Leaves its result in the cache. Exits with 1 unless the cache was used as the round's name says.
[[noreturn]] void train_and_exit(Round round) {
  graph::testing::set_guarded(false);
  graph::testing::set_prefers_libraries(false);
  set_deterministic(round != Tuning);
  std::string bits = train({});
  if (Device().info().is_gpu) bits += train(DType::BFloat16);
  runtime::write_cache("results", {round}, bits);
  const Counters counters = Device().counters();
  std::cerr << counters.kernels_compiled << " compiled, " << counters.kernels_tuned << " tuned\n";
  if (round != Tuning) {
    std::exit(counters.kernels_tuned > 0 || (round == Warm && counters.kernels_compiled > 0));
  }
  // The cpu device has something to tune only where it finds oneDNN.
  const bool must_tune = Device().id() != "cpu" && settings().enabled(Feature::Tuning);
  std::exit(must_tune && counters.kernels_tuned == 0);
}

TEST_F(Determinism, ProcessesAgreeBitForBitWithAColdOrATunedCache) {
  if (coverage() == Coverage::SoftwareDriver) GTEST_SKIP() << "it compiles and tunes from cold";
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // which starts the program again
  const std::string usual = settings().cache_dir;
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / text("anydnn-{:x}", std::random_device()());
  setenv("ANYDNN_CACHE_DIR", folder.string().c_str(), 1);
  for (Round round : {Cold, Tuning, Warm}) {
    EXPECT_EXIT(train_and_exit(round), ::testing::ExitedWithCode(0), "") << "round " << int{round};
  }
  setenv("ANYDNN_CACHE_DIR", usual.c_str(), 1);

  const runtime::DiskCache cache(folder.string(), UINT32_MAX);
  const std::optional<std::string> cold = cache.read("results", {Cold});
  EXPECT_TRUE(cold) << "there are no results; did the new process find another device, and skip?";
  EXPECT_TRUE(cold == cache.read("results", {Warm}));
  std::cout << "Outside the mode, the bits "
            << (cold == cache.read("results", {Tuning}) ? "were the same.\n" : "differed.\n");
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace conformance
