#include "conformance/harness.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace anydnn {
void PrintTo(DType type, std::ostream* out) { *out << name_of(type); }
void PrintTo(const Dims& dims, std::ostream* out) { *out << to_string(dims); }
}  // namespace anydnn

namespace conformance {
namespace {

/// After a test's first check, one in this many runs.
int sampling_period(DType type) {
  if (type == DType::Float32) return 1;
  if (emulates_matrix_units(type)) return INT_MAX;
  return type == DType::Float16 ? by_coverage(3, 1, 1) : by_coverage(12, 3, 1);
}

DType coarser(DType a, DType b) { return unit_roundoff(a) < unit_roundoff(b) ? b : a; }

Expression suffixed(Expression expression, const std::string& suffix) {
  expression.name += suffix;
  return expression;
}

}  // namespace

Coverage coverage() {
  if (Device().id() == "cpu" || std::getenv("CONFORMANCE_FULL") != nullptr) return Coverage::Full;
  return Device().info().is_gpu ? Coverage::Gpu : Coverage::SoftwareDriver;
}

int by_coverage(int on_software_driver, int on_gpu, int in_full) {
  if (coverage() == Coverage::Full) return in_full;
  return coverage() == Coverage::Gpu ? on_gpu : on_software_driver;
}

double Generator::real(double low, double high) {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return low + (high - low) * 0x1p-53 * static_cast<double>((bits ^ bits >> 31) >> 11);
}

int64_t Generator::integer(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(real(0, static_cast<double>(high - low + 1)));
}

Array Generator::array(const Dims& shape, double low, double high, DType type) {
  return generate(shape, type, [&](Dims) { return round_to(type, real(low, high)); });
}

Values Generator::permutation(int64_t count) {
  Values order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 1; i < count; ++i) std::swap(order[i], order[integer(0, i)]);
  return order;
}

Operand Operand::placed(Placement placement) const {
  Operand moved = *this;
  moved.tensor = upload(values, placement);
  return moved;
}

Operand Operand::constant() const {
  Operand fixed = *this;
  fixed.differentiable = false;
  return fixed;
}

void Conformance::SetUp() {
  graph::testing::set_guarded(true);
  graph::testing::set_prefers_libraries(std::getenv("CONFORMANCE_LIBRARIES") != nullptr);
  manual_seed(1);
}

void Conformance::TearDown() {
  EXPECT_NO_THROW(verify());
  RecordProperty("kernels_compiled_so_far", Device().counters().kernels_compiled);
  graph::testing::set_guarded(false);
  graph::testing::set_unfused(false);
  graph::testing::force_candidate(-1);
}

Operand Conformance::uniform(const Dims& shape) {
  if (is_floating(type())) return uniform(shape, -1, 1);
  return whole(shape, type() <= DType::UInt8 ? 0 : -5, type() == DType::Bool ? 1 : 5, type());
}

Operand Conformance::uniform(const Dims& shape, double low, double high,
                             std::optional<DType> type) {
  return generator_.array(shape, low, high, type.value_or(this->type()));
}

Operand Conformance::whole(const Dims& shape, int64_t low, int64_t high, DType type) {
  return generate(shape, type, [&](Dims) { return round_to(type, generator_.integer(low, high)); });
}

Operand Conformance::exactly(const Values& values, const Dims& shape) {
  return array_of(values, shape, type());
}

void Conformance::expect(const Expression& expression, const Tensor& got, const Array& expected,
                         Tolerance tolerance) {
  pending_.push_back({expression, got.detach(), expected, tolerance});
}

void Conformance::verify() {
  std::vector<Expectation> expectations = std::exchange(pending_, {});
  Device().synchronize();
  for (const Expectation& each : expectations) {
    std::string problem = mismatch(each.got, each.expected, each.tolerance);
    if (!problem.empty()) report(each.expression, problem);
  }
  Device().synchronize();
}

void Conformance::for_each_candidate(const std::function<void()>& checks) {
  if (coverage() != Coverage::Full && type() != DType::Float32 && type() != DType::Float16) {
    GTEST_SKIP() << "needs CONFORMANCE_FULL";
  }
  take_every_check();
  int candidate = 0;
  do {
    SCOPED_TRACE(text("candidate {}", candidate));
    graph::testing::force_candidate(candidate);
    checks();
    verify();
  } while (++candidate < graph::testing::most_candidates());
  graph::testing::force_candidate(-1);
}

std::vector<Conformance::Trial> Conformance::trials(const Operands& operands) {
  int number = checks_++;
  // Drawn, not counted, so that the sample does not fall in step with a test's loops.
  Generator draw(number * 16 + static_cast<int>(type()));
  if (samples_ && number > 0 && draw.integer(1, sampling_period(type())) > 1) return {};
  std::vector<Trial> all = {{operands}};
  if (Device().id() != "cpu") return all;

  for (Placement placement : {Placement::Reversed, Placement::Gapped}) {
    all.push_back({operands, placement, placement == Placement::Gapped});
    for (Operand& operand : all.back().operands) {
      if (operand.tensor.defined()) operand = operand.placed(placement);
    }
  }
  if (type() != DType::Float32 ||
      std::ranges::count(operands, true, &Operand::differentiable) < 2) {
    return all;
  }
  for (size_t alone = 0; alone < operands.size(); ++alone) {
    if (!operands[alone].differentiable) continue;
    all.push_back({operands});
    for (size_t i = 0; i < operands.size(); ++i) all.back().operands[i].differentiable = i == alone;
  }
  return all;
}

Expression Conformance::begin(Trial& trial, Expression expression) {
  for (const Operand& operand : trial.operands) {
    const Tensor& x = operand.tensor;
    if (x.defined()) {
      expression.name += text("\n  x[{}]: {} {}", trial.tensors.size(), x.dtype(), x.shape());
      if (!x.is_contiguous()) expression.name += text(", strides {}", x.strides());
      if (x.offset() != 0) expression.name += text(", offset {}", x.offset());
      if (!operand.differentiable) expression.name += ", constant";
    }
    trial.tensors.push_back(operand.differentiable ? x.detach().set_requires_grad() : x);
    trial.arrays.push_back(operand.differentiable ? map(operand.values, variable) : operand.values);
  }
  return expression;
}

Operand Conformance::upstream_gradient(const Trial& trial, const Array& result, int number) const {
  // Apart from generator_, so that a check has the same data whichever others run.
  Generator random(checks_ * 1000 + number);
  Dims shape = result.shape();
  if (trial.broadcasts_gradient && shape.size() > 2) shape[0] = 1;
  Operand gradient(random.array(shape, -1, 1, result.dtype()), trial.gradient_placement);
  gradient.tensor = expand(gradient.tensor, result.shape());
  gradient.values = expand(gradient.values, result.shape());
  return gradient;
}

void Conformance::report(const Expression& expression, const std::string& problem) {
  ADD_FAILURE_AT(expression.file, expression.line) << expression.name << ": " << problem;
}

void Conformance::expect_with_gradients(const Expression& expression, const Trial& trial,
                                        const Tensors& got, const Arrays& expected,
                                        bool composite) {
  if (got.size() != expected.size()) {
    return report(expression, text("{} results, expected {}", got.size(), expected.size()));
  }
  DType coarsest = DType::Float64;
  for (const Array& result : expected) coarsest = coarser(coarsest, result.dtype());

  Tensors outputs, output_gradients;
  Numbers output_numbers, weights;
  for (size_t i = 0; i < got.size(); ++i) {
    Tolerance own = composite ? Tolerance{got[i].dtype()} : Tolerance{};
    expect(suffixed(expression, text("\n  result {}", i)), got[i], expected[i], own);
    if (!is_floating(expected[i].dtype()) || got[i].shape() != expected[i].shape()) continue;
    Operand gradient = upstream_gradient(trial, expected[i], i);
    std::ranges::copy(expected[i].values(), std::back_inserter(output_numbers));
    std::ranges::copy(gradient.values.values(), std::back_inserter(weights));
    if (!got[i].requires_grad()) continue;
    outputs.push_back(got[i]);
    output_gradients.push_back(gradient.tensor);
  }
  Numbers by_node = differentiate(output_numbers, weights);

  Tensors inputs;
  std::vector<size_t> positions;
  for (size_t i = 0; i < trial.operands.size(); ++i) {
    if (!trial.operands[i].differentiable) continue;
    inputs.push_back(trial.tensors[i]);
    positions.push_back(i);
  }
  Tensors found =
      outputs.empty() ? Tensors(inputs.size()) : gradients(outputs, inputs, output_gradients);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Array wanted = map(trial.arrays[positions[i]], [&](Number x) { return by_node[x.node]; });
    // An undefined gradient stands for zeros.
    Tensor gradient = found[i].defined() ? found[i] : upload(map(wanted, [](Number) { return 0; }));
    expect(suffixed(expression, text("\n  gradient of x[{}]", positions[i])), gradient, wanted,
           {coarser(coarsest, wanted.dtype())});
  }
}

void Typed::SetUp() {
  Conformance::SetUp();
  if (Device().supports(type())) return;
  ASSERT_EQ(type(), DType::Float64) << "only float64 is optional";
  expect_error(ErrorKind::Unsupported, {"float64"}, [] { ones({3}, DType::Float64) * 2; });
  GTEST_SKIP() << Device().id() << " has no float64";
}

void expect_error(ErrorKind kind, const std::vector<std::string>& words,
                  const std::function<void()>& action) {
  try {
    action();
    Device().synchronize();
    ADD_FAILURE() << "no error about " << ::testing::PrintToString(words);
  } catch (const Error& error) {
    std::string message = error.what();
    EXPECT_EQ(static_cast<int>(error.kind()), static_cast<int>(kind)) << message;
    for (const std::string& word : words) {
      EXPECT_NE(message.find(word), std::string::npos) << '"' << message << "\" lacks " << word;
    }
  }
}

}  // namespace conformance
