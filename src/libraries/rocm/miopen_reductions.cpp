// Softmax and batch norm, which reach a library as fused programs and are known by their steps.
#include <algorithm>

#include "core/tidy.h"
#include "libraries/rocm/miopen_api.h"
#include "libraries/sketch.h"

namespace anydnn::libraries::rocm {
namespace {

/// The buffer that a float32 step is read from, with or without a cast.
const Operand* source_of(const Program& program, int index) {
  const Step* step = &program.steps[index];
  if (step->dtype != DType::Float32) return nullptr;
  if (step->kind == StepKind::Map && step->map == MapOp::Copy) step = &program.steps[step->args[0]];
  const bool is_read = step->kind == StepKind::Read && step->operand.kind == OperandKind::Buffer;
  return is_read && step->operand.dtype != DType::Float64 ? &step->operand : nullptr;
}

/// x, if all that the program does is ops::softmax() of contiguous rows.
/// Only float32: MIOpen would sum float16 in float16.
const Operand* softmax_input(const Program& program) {
  if (program.stores.size() != 1) return nullptr;
  auto arguments = [&](int index, MapOp op) {
    const bool fits =
        index >= 0 && program.steps[index].kind == StepKind::Map && program.steps[index].map == op;
    return fits ? std::pair(program.steps[index].args[0], program.steps[index].args[1])
                : std::pair(-1, -1);
  };
  auto reduces = [&](int index, ReduceOp op, int value) {
    return index >= 0 && program.steps[index].kind == StepKind::Reduce &&
           program.steps[index].reduce == op && program.steps[index].args[0] == value;
  };
  auto exponent = [&](int index) {
    return arguments(arguments(index, MapOp::Exp).first, MapOp::Sub);
  };
  const auto [weights, scale] = arguments(program.stores[0].step, MapOp::Mul);
  const auto [one, total] = arguments(scale, MapOp::Div);
  const auto [x, largest] = exponent(weights);
  if (!reduces(largest, ReduceOp::Max, x) || exponent(one) != std::pair(largest, largest))
    return nullptr;
  const int terms = program.steps[total].args[0];
  if (!reduces(total, ReduceOp::Sum, terms) || exponent(terms) != std::pair(x, largest))
    return nullptr;
  const Operand *input = source_of(program, x), &output = program.stores[0].target;
  const bool fits = input && input->dtype == DType::Float32 && *input != output &&
                    input->layout.is_contiguous() && output.layout.is_contiguous();
  return fits ? input : nullptr;
}

/// x, if the program reduces nothing but x to its sum and its squared deviation.
const Operand* normalised_input(const Program& program) {
  const Operand* input = nullptr;
  bool has_variance = false;
  for (const Step& step : program.steps) {
    if (step.kind != StepKind::Reduce) continue;
    has_variance |= step.reduce == ReduceOp::SquaredDeviation;
    if (step.reduce != ReduceOp::SquaredDeviation && step.reduce != ReduceOp::Sum) return nullptr;
    const Operand* source = source_of(program, step.args[0]);
    if (!source || (input && *input != *source)) return nullptr;
    input = source;
  }
  return has_variance && program.row_length() > 1 ? input : nullptr;
}

Operand float_tensor(const Dims& sizes) { return {.layout = Layout::contiguous(sizes)}; }

std::vector<Recipe> softmax(Miopen miopen, const Program& program, const Operand& x) {
  constexpr int kSubtractsMaximum = 1, kPerImage = 0;
  const MiopenApi& api = miopen.api;
  Recipe recipe{.name = "softmax", .operands = {x, program.stores[0].target}};
  const SharedDescriptor rows =
      api.tensor(float_tensor({program.rows(), program.row_length(), 1, 1}));
  auto work = [=, &api](Handle handle, Words words) {
    api.check(api.softmax(handle, &kOne, rows.get(), as_pointer(words[0]), &kZero, rows.get(),
                          as_pointer(words[1]), kSubtractsMaximum, kPerImage),
              "take a softmax");
  };
  if (!miopen.session.rehearse(recipe, work)) return {};
  return {recipe};
}

/// The first `rank` axes of an operand, at the start of the others.
Operand leading(Operand operand, int rank) {
  Layout& layout = operand.layout;
  layout.sizes = Dims(std::span(layout.sizes.begin(), rank));
  layout.strides = Dims(std::span(layout.strides.begin(), rank));
  return operand;
}

/// The program's stores of one kind as a map, which reads the results of the reductions.
std::optional<Task> rest_of(Program program, bool per_row, const Operand& sums,
                            const Operand& deviations) {
  std::erase_if(program.stores, [&](const Store& store) { return store.per_row != per_row; });
  if (program.stores.empty()) return {};
  for (Store& store : program.stores) store.per_row = false;
  for (Step& step : program.steps) {
    step.per_row = false;
    if (step.kind != StepKind::Reduce) continue;
    step = {.operand = step.reduce == ReduceOp::Sum ? sums : deviations};
    for (int i = 0; i < program.reduced_rank; ++i) step.operand.layout.strides.push_back(0);
  }
  drop_unused_steps(program);
  if (per_row) std::fill(program.sizes.begin() + program.kept_rank(), program.sizes.end(), 1);
  for (Operand* operand : program.operands()) operand->layout.sizes = program.sizes;
  program.reduced_rank = 0;
  const Dims leader = program.stores[0].target.layout.strides;
  tidy_axes(program, Dims::filled(program.sizes.size(), 0), leader, false);
  return Task{.program = std::move(program)};
}

/// MIOpen gives the statistics, with each row as a channel. It subtracts the squared mean from the
/// mean square, which cancels unless each row is first shifted by one of its own elements.
std::vector<Recipe> batch_norm(Miopen miopen, const Program& program, const Operand& x) {
  constexpr int kPerChannel = 1;
  const MiopenApi& api = miopen.api;
  const Operand firsts = leading(x, program.kept_rank());
  const Dims& rows = firsts.layout.sizes;
  Recipe recipe{.name = "batch norm"};
  auto floats = [&](const Dims& sizes) { return recipe.scratch(DType::Float32, sizes); };
  const Operand shifted = floats(program.sizes), unused = floats(program.sizes);
  const Operand mean = floats(rows), inverse_deviation = floats(rows);
  const Operand sums = floats(rows), deviations = floats(rows);
  // The last serves as the scale and the bias, which reach only the unused result.
  recipe.operands = {shifted, unused, mean, inverse_deviation, sums};

  Sketch shift(program.sizes);
  shift.store(shifted, shift.map(MapOp::Sub, shift.read(x), shift.read(firsts)));
  recipe.before.push_back(shift.finish());

  Sketch s(rows);
  const int count = s.constant(static_cast<int32_t>(program.row_length()), DType::Float32);
  const int inverse = s.read(inverse_deviation);
  s.store(sums, s.map(MapOp::Mul, s.map(MapOp::Add, s.read(mean), s.read(firsts)), count));
  s.store(deviations, s.map(MapOp::Div, s.map(MapOp::Div, count, inverse), inverse));
  recipe.after.push_back(s.finish());
  // Running statistics are updated in place, so they go last.
  for (const bool per_row : {false, true}) {
    if (auto rest = rest_of(program, per_row, sums, deviations)) recipe.after.push_back(*rest);
  }

  const SharedDescriptor data =
      api.tensor(float_tensor({1, program.rows(), 1, program.row_length()}));
  const SharedDescriptor channels = api.tensor(float_tensor({1, program.rows(), 1, 1}));
  auto work = [=, &api](Handle handle, Words words) {
    api.check(api.batch_norm(handle, kPerChannel, &kOne, &kZero, data.get(), as_pointer(words[0]),
                             data.get(), as_pointer(words[1]), channels.get(), as_pointer(words[4]),
                             as_pointer(words[4]), 0, nullptr, nullptr, 0, as_pointer(words[2]),
                             as_pointer(words[3])),
              "normalise a batch");
  };
  if (!miopen.session.rehearse(recipe, work)) return {};
  return {recipe};
}

}  // namespace

bool is_miopen_reduction(const Problem& problem) {
  const Program& program = *problem.task.program;
  return softmax_input(program) || normalised_input(program);
}

std::vector<Recipe> reduce(Miopen miopen, const Problem& problem) {
  const Program& program = *problem.task.program;
  if (const Operand* x = softmax_input(program)) return softmax(miopen, program, *x);
  return batch_norm(miopen, program, *normalised_input(program));
}

}  // namespace anydnn::libraries::rocm
