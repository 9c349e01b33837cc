// The optimisers' rules that only the table of operations offers.
#include "conformance/harness.h"
#include "tensor/operation.h"

namespace conformance {
namespace {

using reference::Array;  // and not the library's own
using UpdateDirections = Conformance;
constexpr Tolerance kComposite = {.intermediate = DType::Float32};

Array squares(const Array& x) { return x * x; }
Array roots(const Array& x) {
  return map(x, [](const Number& each) { return sqrt(each); });
}

const ops::Operation& operation(std::string_view name) {
  for (const ops::Operation* candidate : ops::operations()) {
    if (candidate->definition().name == name) return *candidate;
  }
  throw std::invalid_argument(std::string(name));
}

TEST_F(UpdateDirections, RmsProp) {
  const Operand g = uniform({3, 5}), v = uniform({3, 5}, 0, 1).placed(Placement::Transposed);
  const Tensor got = operation("rmsprop_direction_")(g.tensor, v.tensor, 0.75, 0.125);
  const Array second = v.values * 0.75 + squares(g.values) * 0.25;
  expect(NAMED("direction"), got, g.values / (roots(second) + 0.125), kComposite);
  expect(NAMED("mean_square"), v.tensor, second, kComposite);
}

TEST_F(UpdateDirections, AdaDelta) {
  const Operand g = uniform({3, 5}), v = uniform({3, 5}, 0, 1), steps = uniform({3, 5}, 0, 1);
  const Tensor got =
      operation("adadelta_direction_")(g.tensor, v.tensor, steps.tensor, 0.75, 0.125);
  const Array second = v.values * 0.75 + squares(g.values) * 0.25;
  const Array direction = g.values * roots((steps.values + 0.125) / (second + 0.125));
  expect(NAMED("direction"), got, direction, kComposite);
  expect(NAMED("mean_square"), v.tensor, second, kComposite);
  expect(NAMED("mean_square_step"), steps.tensor, steps.values * 0.75 + squares(direction) * 0.25,
         kComposite);
}

/// For a beta1 of 0.5.
Tensor scale_at(int step) {
  return operation("adam_corrections")(full({}, step, DType::Float32), 0.5, 0.0, 0.0);
}

TEST_F(UpdateDirections, AdaMax) {
  const Operand g = uniform({3, 5}), m = uniform({3, 5}), u = uniform({3, 5}, 0, 1);
  const Tensor got =
      operation("adamax_direction_")(g.tensor, m.tensor, u.tensor, 0.5, 0.75, scale_at(2));
  const Array first = (m.values + g.values) * 0.5, peak = maximum(u.values * 0.75, abs(g.values));
  expect(NAMED("direction"), got, first / (peak * 0.75), kComposite);
  expect(NAMED("mean"), m.tensor, first, kComposite);
  expect(NAMED("peak"), u.tensor, peak, kComposite);
}

TEST_F(UpdateDirections, AdaMaxStandsStillWithoutGradients) {
  const Tensor got = operation("adamax_direction_")(tensor_of({0}), tensor_of({0}), tensor_of({0}),
                                                    0.5, 0.999, scale_at(1));
  EXPECT_EQ(download(got), Values{0});
}

TEST_F(UpdateDirections, Nadam) {
  const Operand g = uniform({3, 5}), m = uniform({3, 5}), v = uniform({3, 5}, 0, 1);
  const Tensor got =
      operation("nadam_direction_")(g.tensor, m.tensor, v.tensor, 0.5, 0.75, 0.125, scale_at(3));
  const Array first = (m.values + g.values) * 0.5;
  const Array second = v.values * 0.75 + squares(g.values) * 0.25;
  expect(NAMED("direction"), got, (first + g.values) * 0.5 / ((roots(second) + 0.125) * 0.875),
         kComposite);
  expect(NAMED("mean"), m.tensor, first, kComposite);
  expect(NAMED("mean_square"), v.tensor, second, kComposite);
}

TEST_F(UpdateDirections, ALeafIsRefusedEvenAfterTheSameCallOnPlainState) {
  const Tensor g = tensor_of({1, 2}), state = tensor_of({3, 4});
  const auto step = [&] { operation("rmsprop_direction_")(g, state, 0.5, 0.1); };
  step();
  state.set_requires_grad(true);
  expect_error(ErrorKind::InvalidArgument, {"rmsprop_direction_", "leaf"}, step);
}

TEST_F(UpdateDirections, BadArgumentsLeaveTheStateAlone) {
  const Tensor g = tensor_of({1, 2}), m = tensor_of({3, 4});
  expect_error(ErrorKind::InvalidArgument, {"nadam_direction_", "each state"}, [&] {
    operation("nadam_direction_")(g, m, tensor_of({0}), 0.5, 0.5, 0.1, scale_at(1));
  });
  expect_error(ErrorKind::InvalidArgument, {"adamax_direction_", "0-d"}, [&] {
    operation("adamax_direction_")(g, m, tensor_of({0, 0}), 0.5, 0.5, tensor_of({1, 1}));
  });
  EXPECT_EQ(download(m), (Values{3, 4}));
}

}  // namespace
}  // namespace conformance
