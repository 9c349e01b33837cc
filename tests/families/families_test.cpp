// Runs other families' starting configurations on the Vulkan device at hand, against the CPU.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>

#include "anydnn/anydnn.hpp"
#include "graph/testing.h"
#include "runtime/device.h"

namespace anydnn {
namespace {

using Tensors = std::vector<Tensor>;

/// The result and all gradients, one after another.
std::vector<float> run(Device device, const Tensors& inputs,
                       const std::function<Tensor(const Tensors&)>& function) {
  Tensors leaves;
  for (const Tensor& input : inputs)
    leaves.push_back(input.to(device).detach().set_requires_grad());
  const Tensor result = function(leaves);
  manual_seed(1);
  const Tensor pull = randint(-2, 3, result.shape(), DType::Int32, Device("cpu"));
  Tensors all = gradients({result}, leaves, {pull.to(result.dtype()).to(device)});
  all.push_back(result.detach());
  std::vector<float> values;
  for (const Tensor& tensor : all) {
    for (float value : tensor.to(DType::Float32).to_vector<float>()) values.push_back(value);
  }
  return values;
}

class Families : public ::testing::TestWithParam<ChipFamily> {
 protected:
  Families() {
    auto& capabilities = const_cast<Capabilities&>(gpu_.impl().capabilities());
    capabilities.family = GetParam();
    capabilities.compute_units = 1;  // so that small products take large blocks too
  }

  /// Plans are kept by their sizes, so each family needs its own.
  static int64_t own(int64_t size) { return size + 8 * static_cast<int64_t>(GetParam()); }

  /// Sums of their products are exact, in any order.
  static Tensor integers(const Dims& shape, DType type) {
    return randint(-2, 3, shape, DType::Int32, Device("cpu")).to(type);
  }

  void expect_agreement(const Tensors& inputs, float tolerance, bool every_candidate,
                        const std::function<Tensor(const Tensors&)>& function) {
    const std::vector<float> expected = run(Device("cpu"), inputs, function);
    every_candidate &= std::getenv("EVERY_CANDIDATE") != nullptr;  // they are slow to compile
    int candidate = 0;
    do {
      graph::testing::force_candidate(candidate);
      const std::vector<float> actual = run(gpu_, inputs, function);
      int wrong = 0;
      for (size_t i = 0; i < expected.size(); ++i)
        wrong += !(std::abs(actual[i] - expected[i]) <= tolerance);
      EXPECT_EQ(wrong, 0) << "of " << expected.size() << ", with candidate " << candidate;
    } while (every_candidate && ++candidate < graph::testing::most_candidates());
  }

  /// All families but NVIDIA share their lists, and so one can try them all.
  static bool tries_all() { return GetParam() == ChipFamily::Polaris; }

 private:
  const Device gpu_{"vulkan"};
};

INSTANTIATE_TEST_SUITE_P(Each, Families,
                         ::testing::Values(ChipFamily::Polaris, ChipFamily::Intel,
                                           ChipFamily::Nvidia));

// With its gradients, a product has three of the four layouts.
TEST_P(Families, Matmul) {
  for (DType type : {DType::Float32, DType::BFloat16, DType::Float16}) {
    expect_agreement({integers({own(200), 120}, type), integers({120, 250}, type)}, 0,
                     (tries_all() || GetParam() == ChipFamily::Nvidia) && type == DType::Float32,
                     [](const Tensors& x) { return matmul(x[0], x[1]); });
  }
}

TEST_P(Families, ConvolutionWithAnEpilogue) {
  const DType type = DType::Float32;
  expect_agreement({integers({2, 8, 9, own(9)}, type), integers({72, 8, 3, 3}, type),
                    integers({2, 72, 9, own(9)}, type)},
                   0, false,
                   [](const Tensors& x) { return conv(x[0], x[1], {}, {.padding = {1}}) * x[2]; });
}

// Values are up to about 10, and sums have under 200 terms, each rounded by 2^-24.
TEST_P(Families, Attention) {
  const auto input = [&] { return randn({1, 2, own(70), 24}, DType::Float32, Device("cpu")); };
  expect_agreement({input(), input(), input()}, 1e-4F, tries_all(),
                   [](const Tensors& x) { return attention(x[0], x[1], x[2], {.causal = true}); });
}

}  // namespace
}  // namespace anydnn
