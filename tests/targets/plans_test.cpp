// Gives the kernels of untuned plans to the compilers of chips that are not at hand. Nothing runs.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "targets/target.h"
#include "targets/works.h"

namespace anydnn::targets {
namespace {

constexpr int kLeastMultiplyAddPercent = 70;
constexpr int kFewestWaves = 2;

struct Chip {
  std::string name;
  std::unique_ptr<Target> (*make)(const std::string&);
  ChipFamily family;
  std::vector<DType> matrix_types;  // that it must multiply on matrix units

  bool is_amd() const { return make == make_radv || make == make_hiprtc; }
};

void PrintTo(const Chip& chip, std::ostream* out) {
  *out << chip.name;
}  // NOLINT: GoogleTest's name

std::vector<Chip> chips(const std::function<bool(const Chip&)>& wanted) {
  using enum ChipFamily;
  const std::vector half = {DType::Float16}, both = {DType::Float16, DType::BFloat16};
  std::vector<Chip> all = {{"polaris11", make_radv, Polaris},
                           {"vega10", make_radv, Vega},
                           {"navi21", make_radv, Rdna2},
                           {"navi31", make_radv, Rdna3, half},  // this RADV offers no bfloat16
                           {"gfx803", make_hiprtc, Polaris},
                           {"gfx900", make_hiprtc, Vega},
                           {"gfx1030", make_hiprtc, Rdna2},
                           {"gfx1100", make_hiprtc, Rdna3, both},
                           {"gfx1201", make_hiprtc, Rdna3, both},
                           {"gfx90a", make_hiprtc, Cdna, both},
                           {"gfx942", make_hiprtc, Cdna, both},
                           {"sm_75", make_nvrtc, Nvidia, half},
                           {"sm_90", make_nvrtc, Nvidia, both},
                           {"tgllp", make_ocloc, Intel},
                           {"dg2", make_ocloc, Intel, both},
                           {"bmg", make_ocloc, Intel, both},
                           {"apple", make_metal, Apple, half}};
  std::erase_if(all, std::not_fn(wanted));
  return all;
}

/// What is wrong with a kernel's code, or nothing.
std::string faults_of(const Chip& chip, const Collected& collected, const Figures& figures) {
  std::string faults;
  if (chip.is_amd() && collected.is_heavy() && figures.spills + figures.scalar_spills > 0)
    faults += text("it spills {} and {} scalar; ", figures.spills, figures.scalar_spills);
  if (collected.is_tiled() && std::ranges::count(chip.matrix_types, collected.products) > 0 &&
      figures.matrix_instructions == 0)
    faults += "it has no matrix instruction; ";
  return faults;
}

std::string loop_faults_of(const Figures& figures) {
  std::string faults;
  if (figures.loop_multiply_adds == 0 ||
      100 * figures.loop_multiply_adds < kLeastMultiplyAddPercent * figures.loop_instructions)
    faults += "too few multiply-adds; ";
  if (figures.waves < kFewestWaves) faults += "too few waves; ";
  return faults;
}

class Chips : public ::testing::TestWithParam<Chip> {
 protected:
  const Chip& chip() const { return GetParam(); }
  const Target& target() const {
    static std::map<std::string, Target*> made;  // a driver's device is never closed
    Target*& target = made[chip().name];
    if (!target) target = chip().make(chip().name).release();
    return *target;
  }

  /// Compiles and checks every kernel, and prints a summary.
  void check(const std::vector<Work>& works) const {
    ASSERT_EQ(target().capabilities.family, chip().family);
    const std::vector<Collected> kernels = collect(target().capabilities, works);
    const std::vector<Figures> figures = figures_of(target(), kernels);
    int heavy = 0, on_matrix_units = 0, spilling = 0, most_registers = 0, most_spills = 0;
    for (size_t i = 0; i < kernels.size(); ++i) {
      EXPECT_EQ(faults_of(chip(), kernels[i], figures[i]), "") << kernels[i].name;
      if (!kernels[i].is_heavy()) continue;
      ++heavy;
      on_matrix_units += figures[i].matrix_instructions > 0;
      spilling += figures[i].spills > 0;
      most_registers = std::max(most_registers, figures[i].registers);
      most_spills = std::max(most_spills, figures[i].spills);
    }
    EXPECT_GT(heavy, 0);
    EXPECT_EQ(on_matrix_units > 0, !chip().matrix_types.empty());
    std::cout << text("{}: {}\n{}: {} kernels. Of {} heavy ones, {} use matrix units", chip().name,
                      target().compiler, chip().name, kernels.size(), heavy, on_matrix_units);
    if (most_registers > 0) {
      std::cout << text(" and {} spill; at most {} registers, and {} spilled", spilling,
                        most_registers, most_spills);
    }
    std::cout << ".\n";
  }

  /// The first kernel of a work, as it would be made for other capabilities.
  std::pair<Collected, Figures> first_kernel(const Capabilities& capabilities,
                                             const Work& work) const {
    const Collected kernel = collect(capabilities, {&work, 1}).at(0);
    return {kernel, figures_of(target(), {&kernel, 1})[0]};
  }
};

TEST_P(Chips, Workloads) {
  ASSERT_EQ(workloads().size(), 9);
  check(workloads());
}

TEST_P(Chips, Sample) { check(sample()); }

TEST_P(Chips, ARefusedKernelIsNamed) {
  std::vector<Collected> kernels = collect(target().capabilities, float32_matmuls());
  kernels.resize(1);
  kernels[0].kernel.shared.clear();  // which its code still uses
  EXPECT_THROW(
      try { figures_of(target(), kernels); } catch (const Error& error) {
        EXPECT_TRUE(std::string_view(error.what()).find(kernels[0].name) != std::string::npos);
        throw;
      },
      Error);
}

class ChipsWithMatrixUnits : public Chips {};

TEST_P(ChipsWithMatrixUnits, LeavingThemIdleIsNoticed) {
  Capabilities without = target().capabilities;
  without.matrix_units.clear();
  const auto [kernel, figures] = first_kernel(without, dense_layer(DType::Float16));
  EXPECT_EQ(faults_of(chip(), kernel, figures), "it has no matrix instruction; ");
}

class ChipsOfGcn : public Chips {};

TEST_P(ChipsOfGcn, Float32MatmulIsMostlyMultiplyAdds) {
  const std::vector<Collected> kernels = collect(target().capabilities, float32_matmuls());
  ASSERT_EQ(kernels.size(), 4);
  const std::vector<Figures> figures = figures_of(target(), kernels);
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Figures& got = figures[i];
    std::cout << text("{}: {}: {} multiply-adds in {} instructions, {} registers, {} waves\n",
                      chip().name, kernels[i].name, got.loop_multiply_adds, got.loop_instructions,
                      got.registers, got.waves);
    EXPECT_EQ(faults_of(chip(), kernels[i], got) + loop_faults_of(got), "");
  }
}

// The configurations of an unknown chip do not suit these, which shows that the checks can fail.
TEST_P(ChipsOfGcn, UnsuitedTilesAreNoticed) {
  Capabilities unknown = target().capabilities;
  unknown.family = ChipFamily::Other;
  EXPECT_EQ(loop_faults_of(first_kernel(unknown, convolution(DType::Float32)).second),
            "too few multiply-adds; too few waves; ");
  const std::vector<Work> attention = {self_attention(DType::Float32, 128)};
  const std::vector<Collected> kernels = collect(unknown, attention);
  const auto gradient = std::ranges::find_if(
      kernels, [](const Collected& kernel) { return kernel.name.starts_with("attention_grad"); });
  ASSERT_NE(gradient, kernels.end());
  EXPECT_TRUE(faults_of(chip(), *gradient, figures_of(target(), {&*gradient, 1})[0])
                  .starts_with("it spills"));
}

const auto kByName = [](const auto& info) { return info.param.name; };
bool any(const Chip& /*chip*/) { return true; }
bool has_matrix_units(const Chip& chip) { return !chip.matrix_types.empty(); }
bool is_gcn(const Chip& chip) {
  return chip.family == ChipFamily::Polaris || chip.family == ChipFamily::Vega;
}
INSTANTIATE_TEST_SUITE_P(, Chips, ::testing::ValuesIn(chips(any)), kByName);
INSTANTIATE_TEST_SUITE_P(, ChipsWithMatrixUnits, ::testing::ValuesIn(chips(has_matrix_units)),
                         kByName);
INSTANTIATE_TEST_SUITE_P(, ChipsOfGcn, ::testing::ValuesIn(chips(is_gcn)), kByName);

}  // namespace
}  // namespace anydnn::targets
