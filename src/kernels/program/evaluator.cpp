#include "kernels/program/evaluator.h"

#include <algorithm>
#include <utility>

#include "kernels/program/program.h"
#include "kernels/scalar/elements.h"
#include "kernels/scalar/maths.h"

namespace anydnn::kernels {
namespace {

/// Programs longer than this take fewer lanes, or their kernels grow slow to compile.
constexpr size_t kLongProgram = 48;

bool has_narrow_positions(const Layout& layout) {
  return layout.offset >= 0 && layout.end() <= INT32_MAX;
}

/// Whether an I32 or I64 index is in [0, extent), where `extent` is the U32 that holds `size`.
Value is_below(Value index, Value extent, int64_t size) {
  if (index.type() == Type::I32 && size <= INT32_MAX) return bitcast(index, Type::U32) < extent;
  return bitcast(convert(index, Type::I64), Type::U64) < convert(extent, Type::U64);
}

/// Zeros unless `wanted`. The branch holds nothing that waits for the words, so that reads still
/// overlap.
Values load_words_when(KernelBuilder& b, Value wanted, Value pointer, Value index, DType type,
                       int count) {
  if (wanted.constant_bits()) return load_words(b, pointer, index, type, count);
  std::vector<Variable> variables;
  while (4 * variables.size() < count * size_of(type)) variables.emplace_back(b.u32(0));
  b.when(wanted, [&] {
    const Values loaded = load_words(b, pointer, index, type, count);
    for (size_t i = 0; i < loaded.size(); ++i) variables[i].set(loaded[i]);
  });
  Values words;
  words.reserve(variables.size());
  for (const Variable& variable : variables) words.push_back(variable.get());
  return words;
}

}  // namespace

Evaluator::Evaluator(KernelBuilder& b, const Program& program, int vector_axis,
                     std::optional<Raggedness> raggedness)
    : b_(b),
      program_(program),
      axis_(vector_axis),
      raggedness_(raggedness),
      steps_(program.steps.size()) {
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = program.steps[i];
    if (step.has_operand()) steps_[i] = bind(step.operand);
    if (step.kind != StepKind::Gather) continue;
    steps_[i].extent = b.size(step.extent);
    steps_[i].gather_stride = b.stride(step.stride);
  }
  for (const Store& store : program.stores) stores_.push_back(bind(store.target));
}

Evaluator::Binding Evaluator::bind(const Operand& operand) {
  const Layout& layout = operand.layout;
  if (operand.kind == OperandKind::Scalar) return {b_.scalar(operand)};
  if (operand.kind == OperandKind::Buffer) return {b_.pointer(operand), b_.strides(layout.strides)};
  if (has_narrow_positions(layout)) return {b_.size(layout.offset), b_.strides(layout.strides)};
  auto wide = [&](int64_t n) {
    return b_.parameter(Type::I64, {.value = static_cast<uint64_t>(n)});
  };
  Binding binding{wide(layout.offset)};
  for (int64_t stride : layout.strides) binding.strides.push_back(wide(stride));
  return binding;
}

Evaluator::Point Evaluator::point(Values coordinates, int width, Value active) const {
  return {std::move(coordinates), width, active, std::vector<Values>(steps_.size())};
}

bool Evaluator::moves(const Operand& operand) const {
  return axis_ >= 0 && operand.layout.strides[axis_] != 0;
}

int Evaluator::access_width(const Operand& operand, int width) const {
  if (width == 1) return 1;
  return raggedness_ ? raggedness_->access_width(operand) : vector_width(operand, axis_, width);
}

Value Evaluator::position(const Point& point, const Binding& binding, int lane, Value start) const {
  for (size_t axis = 0; axis < point.coordinates.size(); ++axis) {
    start = start + convert(point.coordinates[axis], start.type()) * binding.strides[axis];
  }
  return lane == 0 ? start : start + binding.strides[axis_] * lane;
}

bool Evaluator::is_overwritten(const Step& step) const {
  return step.kind == StepKind::Read && step.operand.kind == OperandKind::Buffer &&
         std::ranges::any_of(program_.stores, [&](const Store& store) {
           return store.target.slot == step.operand.slot &&
                  store.target.layout == step.operand.layout;
         });
}

Values Evaluator::read(const Point& point, const Step& step, const Binding& binding) const {
  const Operand& operand = step.operand;
  if (operand.kind == OperandKind::Scalar) return {binding.base};
  const int lanes = moves(operand) ? point.width : 1;
  // A spare thread's read would race with the store of the thread that it repeats.
  const Value wanted = is_overwritten(step) ? point.active : b_.boolean(true);
  Values values;
  while (values.size() < lanes) {
    const int lane = static_cast<int>(values.size());
    if (operand.kind == OperandKind::Index) {
      values.push_back(
          convert(position(point, binding, lane, binding.base), value_type(operand.dtype)));
      continue;
    }
    const Value index = position(point, binding, lane, b_.u32(0));
    const int width = access_width(operand, lanes);
    const Values words = load_words_when(b_, wanted, binding.base, index, operand.dtype, width);
    for (Value value : decode(words, operand.dtype, width)) values.push_back(value);
  }
  return values;
}

Values Evaluator::gather(Point& point, int index) const {
  const Step& step = program_.steps[index];
  const Binding& binding = steps_[index];
  const Values chosen = compute(point, step.args[0]);
  const int lanes = chosen.size() > 1 || moves(step.operand) ? point.width : 1;
  const int width =
      chosen.size() > 1 ? 1 : power_of_two_in(step.stride, access_width(step.operand, lanes));
  Values values;
  Value valid, start, suspect, all_valid = b_.boolean(true);
  for (int lane = 0; lane < lanes; lane += width) {
    if (lane < chosen.size()) {
      valid = is_below(chosen[lane], binding.extent, step.extent);
      suspect = lane == 0 ? chosen[0] : select(all_valid, chosen[lane], suspect);
      all_valid = all_valid & valid;
      start = select(valid, convert(chosen[lane], Type::U32), 0) * binding.gather_stride;
    }
    for (Value value : load_elements(b_, binding.base, position(point, binding, lane, start),
                                     step.dtype, width)) {
      values.push_back(select(valid, value, 0));
    }
  }
  point.unchecked.emplace_back(index, suspect);
  return values;
}

void Evaluator::check_indices(std::span<Point> points) const {
  for (Point& point : points) {
    for (const auto& [step, index] : std::exchange(point.unchecked, {})) {
      b_.check_index(index, steps_[step].extent, program_.steps[step].label, point.active);
    }
  }
}

const Values& Evaluator::compute(Point& point, int index) const {
  Values& result = point.known[index];
  if (!result.empty()) return result;
  const Step& step = program_.steps[index];
  if (step.kind == StepKind::Read) return result = read(point, step, steps_[index]);
  if (step.kind == StepKind::Gather) return result = gather(point, index);

  size_t lanes = 1;
  for (int i = 0; i < arity(step.map); ++i)
    lanes = std::max(lanes, compute(point, step.args[i]).size());
  for (size_t lane = 0; lane < lanes; ++lane) {
    Values args;
    for (int i = 0; i < arity(step.map); ++i) {
      const Values& arg = point.known[step.args[i]];
      args.push_back(arg[lane % arg.size()]);
    }
    result.push_back(step.map == MapOp::Copy ? convert_for(index, args[0])
                                             : kernels::apply(step.map, args));
  }
  return result;
}

Value Evaluator::convert_for(int step, Value value) const {
  // Storing rounds by itself, so a cast that only stores use need not round first.
  const bool only_stored = std::ranges::none_of(
      program_.steps, [&](const Step& user) { return std::ranges::count(user.args, step) > 0; });
  const DType type = program_.steps[step].dtype;
  return cast(b_, value, only_stored ? compute_type(type) : type);
}

Values Evaluator::evaluate(Point& point, int step) const {
  const Values& values = compute(point, step);
  return values.size() == point.width ? values : Values(point.width, values[0]);
}

void Evaluator::load(std::span<Point> points, bool per_row) const {
  for (Point& point : points) {
    for (int i = 0; i < steps_.size(); ++i) {
      const Step& step = program_.steps[i];
      if (step.kind == StepKind::Read && (step.per_row || !per_row)) compute(point, i);
    }
  }
}

void Evaluator::store(std::span<Point> points, bool per_row) const {
  const auto results_at = [&](Point& point) {
    std::vector<Values> results(stores_.size());
    for (size_t i = 0; i < stores_.size(); ++i) {
      const Store& store = program_.stores[i];
      if (store.per_row == per_row) results[i] = evaluate(point, store.step);
    }
    return results;
  };
  load(points, per_row);
  // A compiler would not move a gather ahead of an earlier point's store.
  if (std::ranges::count(program_.steps, StepKind::Gather, &Step::kind) > 0) {
    for (Point& point : points) results_at(point);
  }
  for (Point& point : points) {
    const std::vector<Values> results = results_at(point);
    b_.when(point.active, [&] {
      for (int i = 0; i < stores_.size(); ++i) {
        if (!results[i].empty()) write(point, i, results[i]);
      }
    });
  }
  check_indices(points);
}

void Evaluator::write(const Point& point, int store, const Values& values) const {
  const Operand& target = program_.stores[store].target;
  const int width = access_width(target, point.width);
  for (int lane = 0; lane < point.width; lane += width) {
    store_elements(b_, stores_[store].base, position(point, stores_[store], lane, b_.u32(0)),
                   target.dtype, Values(values.begin() + lane, values.begin() + lane + width));
  }
}

int widest_vector(const Program& program, int axis) {
  const Operand* largest = program.largest_operand();
  if (axis < 0 || (largest && largest->layout.strides[axis] > 1)) return 1;
  size_t narrowest = 8;
  for (const Operand* operand : program.operands()) {
    if (operand->kind == OperandKind::Buffer && operand->layout.strides[axis] == 1) {
      narrowest = std::min(narrowest, size_of(operand->dtype));
    }
  }
  const int limit = program.steps.size() > kLongProgram ? 4 : 8;
  return std::min(limit, 16 / static_cast<int>(narrowest));
}

int preferred_width(const Program& program, int axis) {
  return axis < 0 ? 1 : power_of_two_in(program.sizes[axis], widest_vector(program, axis));
}

double bytes_moved(const Program& program) {
  double bytes = 0;
  for (const Operand* operand : program.operands()) bytes += static_cast<double>(operand->bytes());
  return bytes;
}

Epilogue::Epilogue(KernelBuilder& b, const Program& program)
    : b_(b),
      program_(program),
      evaluator_(b, program, program.sizes.size() - 1),
      unravel_(b.unraveller(program.sizes)) {}

int Epilogue::width() const { return preferred_width(program_, program_.sizes.size() - 1); }

int Epilogue::batch() const {
  const auto large_reads = std::ranges::count_if(program_.steps, [&](const Step& step) {
    return step.has_operand() && step.operand.bytes() >= program_.sizes.product();
  });
  return large_reads == 0 ? 1 : large_reads <= 2 ? 4 : 2;
}

void Epilogue::operator()(const std::vector<Results>& batch) const {
  std::vector<Evaluator::Point> points;
  for (const auto& [index, values, active] : batch) {
    points.push_back(evaluator_.point(unravel_(index), static_cast<int>(values.size()), active));
    for (size_t i = 0; i < program_.steps.size(); ++i) {
      if (program_.steps[i].kind == StepKind::Anchor) points.back().known[i] = values;
    }
  }
  evaluator_.store(points, false);
}

Program plain_epilogue(const Operand& target) {
  Operand flat = target;
  flat.layout = {{target.layout.numel()}, {1}, target.layout.offset};
  return {.sizes = flat.layout.sizes,
          .steps = {{.kind = StepKind::Anchor, .dtype = compute_type(target.dtype)},
                    {.kind = StepKind::Map, .dtype = target.dtype, .args = {0, -1, -1}}},
          .stores = {{flat, 1}}};
}

void lower_epilogue_of_sum(const Program& epilogue, const Operand& partials, Lowering& lowering) {
  Program program = epilogue;
  Operand source = partials;
  source.layout = Layout::contiguous(program.sizes);
  program.steps.insert(program.steps.begin(), {.dtype = partials.dtype, .operand = source});
  for (Step& step : std::span(program.steps).subspan(1)) {
    for (int& arg : step.args) arg += arg >= 0;
    step.per_row = true;
    if (step.kind != StepKind::Anchor) continue;
    step.kind = StepKind::Reduce;
    step.args[0] = 0;
  }
  for (Store& store : program.stores) store = {store.target, store.step + 1, true};
  program.sizes.push_back(partials.layout.sizes[0]);
  program.reduced_rank = 1;
  for (Operand* operand : program.operands()) {
    operand->layout.sizes = program.sizes;
    operand->layout.strides.push_back(0);
  }
  program.steps[0].operand.layout.strides.back() = epilogue.sizes.product();
  lower_reduction(program, lowering);
}

}  // namespace anydnn::kernels
