// The fixture that runs an expression on the device and on the reference, and compares results
// and gradients:
//
//   check({uniform({3, 5}), uniform({5, 2})}, BOTH(matmul(x[0], x[1])));
#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "anydnn/autograd.h"
#include "conformance/compare.h"
#include "core/fail.h"
#include "graph/testing.h"

namespace anydnn {
void PrintTo(DType type, std::ostream* out);
void PrintTo(const Dims& dims, std::ostream* out);
}  // namespace anydnn

namespace conformance {

using Tensors = std::vector<Tensor>;
using Values = std::vector<double>;

inline constexpr DType kFloatingTypes[] = {DType::Float32, DType::Float16, DType::BFloat16,
                                           DType::Float64};
inline constexpr DType kIntegerTypes[] = {DType::UInt8, DType::Int8, DType::Int16, DType::Int32,
                                          DType::Int64};
inline constexpr DType kAllTypes[] = {
    DType::Bool,  DType::UInt8,   DType::Int8,     DType::Int16,   DType::Int32,
    DType::Int64, DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

/// Every distinct kernel costs a GPU driver a compilation, so drivers run fewer cases.
enum class Coverage { SoftwareDriver, Gpu, Full };
/// Full on `cpu`, and wherever CONFORMANCE_FULL is set.
Coverage coverage();
int by_coverage(int on_software_driver, int on_gpu, int in_full);
/// A software driver needs seconds to compile each kernel that uses matrix units.
inline bool emulates_matrix_units(DType type) {
  return coverage() == Coverage::SoftwareDriver && Device().has_matrix_units(type);
}

/// SplitMix64: the same sequence with every standard library.
class Generator {
 public:
  explicit Generator(uint64_t seed) : state_(seed) {}
  double real(double low, double high);
  /// From `low` to `high`, both included.
  int64_t integer(int64_t low, int64_t high);
  Array array(const Dims& shape, double low, double high, DType type);
  Values permutation(int64_t count);

 private:
  uint64_t state_;
};

/// An input, on the host and on the device. A default one stands for an undefined tensor.
struct Operand {
  Operand() = default;
  Operand(const Array& values, Placement placement = Placement::Contiguous)
      : values(values),
        tensor(upload(values, placement)),
        differentiable(is_floating(values.dtype())) {}

  Operand placed(Placement placement) const;
  /// The same, with no gradient asked for.
  Operand constant() const;

  Array values;
  Tensor tensor;
  bool differentiable = false;
};
using Operands = std::vector<Operand>;

/// Whatever an operation returns, as a list.
template <typename T>
struct Results {
  Results(const T& one) : list{one} {}
  Results(const std::vector<T>& several) : list(several) {}
  Results(const ValuesAndIndices& pair) : list{pair.values, pair.indices} {}
  Results(const RnnResult& result) : list{result.output, result.hidden} {
    if (result.cell.defined()) list.push_back(result.cell);
  }
  std::vector<T> list;
};

struct Expression {
  const char* file;
  int line;
  std::string name;
};

/// An expression over the operands x[0], x[1] ..., which are Tensors once and Arrays once.
#define BOTH(...) NAMED(#__VA_ARGS__), [&](const auto& x) { return __VA_ARGS__; }
/// A name for a generic lambda that follows it.
#define NAMED(name) (Expression{__FILE__, __LINE__, name})

/// Runs with guard bytes around NaN-filled buffers. Checks are only recorded until verify() or the
/// end of the test, so their kernels compile together.
class Conformance : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  virtual DType type() const { return DType::Float32; }

  /// Values of type(). By default in [-1, 1], or small integers.
  Operand uniform(const Dims& shape);
  Operand uniform(const Dims& shape, double low, double high, std::optional<DType> type = {});
  /// Whole numbers from `low` to `high`, both included.
  Operand whole(const Dims& shape, int64_t low, int64_t high, DType type = DType::Int64);
  Operand exactly(const Values& values, const Dims& shape);
  Operand exactly(const Values& values) { return exactly(values, {std::ssize(values)}); }

  /// For an operation that rounds to its result's type once. Gradients may round on the way.
  template <typename Function>
  void check(const Operands& operands, const Expression& expression, const Function& function) {
    run(operands, expression, function, false);
  }
  /// For an operation that may also store intermediate results in its operands' type.
  template <typename Function>
  void check_composite(const Operands& operands, const Expression& expression,
                       const Function& function) {
    run(operands, expression, function, true);
  }

  void expect(const Expression& expression, const Tensor& got, const Array& expected,
              Tolerance tolerance = {});
  void verify();

  /// On a GPU driver, types other than float32 take a sample of a test's checks, unless it calls
  /// this.
  void take_every_check() { samples_ = false; }
  /// Runs `checks` once with each candidate that the tuner could choose.
  void for_each_candidate(const std::function<void()>& checks);

  Generator generator_{1};

 private:
  struct Expectation {
    Expression expression;
    Tensor got;
    Array expected;
    Tolerance tolerance;
  };

  /// One run of a check.
  struct Trial {
    Operands operands;
    Placement gradient_placement = Placement::Contiguous;
    bool broadcasts_gradient = false;
    Tensors tensors;
    Arrays arrays;
  };

  template <typename Function>
  void run(const Operands& operands, const Expression& expression, const Function& function,
           bool composite) {
    for (Trial& trial : trials(operands)) {
      Expression described = begin(trial, expression);
      try {
        Results<Tensor> got = function(trial.tensors);
        Results<Array> expected = function(trial.arrays);
        expect_with_gradients(described, trial, got.list, expected.list, composite);
      } catch (const std::exception& error) {
        report(described, error.what());
      }
    }
  }

  /// None if the check is not in the sample. The cpu, which compiles nothing, also tries other
  /// placements, and each gradient alone.
  std::vector<Trial> trials(const Operands& operands);
  /// Fills in the trial's tensors and arrays, and adds their description to the expression.
  static Expression begin(Trial& trial, Expression expression);
  static void report(const Expression& expression, const std::string& problem);
  Operand upstream_gradient(const Trial& trial, const Array& result, int number) const;
  void expect_with_gradients(const Expression& expression, const Trial& trial, const Tensors& got,
                             const Arrays& expected, bool composite);

  std::vector<Expectation> pending_;
  bool samples_ = true;
  int checks_ = 0;
};

/// Runs once per type. A type that the device lacks must give an error, and is then skipped.
class Typed : public Conformance, public ::testing::WithParamInterface<DType> {
 protected:
  void SetUp() override;
  DType type() const override { return GetParam(); }
};

// NOLINTBEGIN(bugprone-macro-parentheses): Name is a declarator
#define TYPED_SUITE(Name, types) \
  using Name = Typed;            \
  INSTANTIATE_TEST_SUITE_P(, Name, ::testing::ValuesIn(types), ::testing::PrintToStringParamName())
// NOLINTEND(bugprone-macro-parentheses)

/// Expects `action`, or the synchronisation after it, to throw an error that holds all `words`.
void expect_error(ErrorKind kind, const std::vector<std::string>& words,
                  const std::function<void()>& action);

}  // namespace conformance
