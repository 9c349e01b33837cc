#include "backends/cpu/values.h"

#include <bit>
#include <limits>

namespace anydnn::cpu {
namespace {

constexpr int64_t kLongColumn = 1024;

template <typename T>
uint64_t identity_bits(ReduceOp op) {
  using Limits = std::numeric_limits<T>;
  const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::min();
  if (op == ReduceOp::Min || op == ReduceOp::Max) {
    return std::bit_cast<uint64_t>(op == ReduceOp::Min ? highest : lowest);
  }
  return std::bit_cast<uint64_t>(op == ReduceOp::Sum ? T{0} : T{1});
}

/// Methods return the number of a value.
class Lowering {
 public:
  Lowering(const Program& program, int64_t columns) : program_(program), columns_(columns) {}

  std::vector<Value> run() && {
    for (const Step& step : program_.steps) of_step_.push_back(lower(step));
    std::vector<Value> stores;
    stores.reserve(program_.stores.size());
    for (const Store& store : program_.stores) stores.push_back(lower(store));
    values_.insert(values_.end(), stores.begin(), stores.end());
    return std::move(values_);
  }

 private:
  int lower(const Step& step) {
    switch (step.kind) {
      case StepKind::Read: return read(step.operand);
      case StepKind::Anchor:
        return add(
            {.action = Action::Anchor, .extent = Extent::Full, .bytes = held_bytes(step.dtype)});
      case StepKind::Gather: return gather(step);
      case StepKind::Reduce: return reduce(step);
      case StepKind::Map: break;
    }
    if (step.map == MapOp::Copy) return cast(argument(step, 0), argument_type(step, 0), step.dtype);
    return map(step.map, argument_type(step, arity(step.map) - 1),
               {argument(step, 0), argument(step, 1), argument(step, 2)});
  }

  Value lower(const Store& store) {
    Value value = access(Action::Store, store.target);
    value.extent = store.per_row && program_.reduced_rank > 0 ? Extent::PerRow : Extent::Full;
    value.args[0] = spread(narrow(of_step_[store.step], store.target.dtype), value.extent);
    // Another store could write over borrowed memory before this one has copied it.
    if (program_.stores.size() > 1) values_[value.args[0]].may_borrow = false;
    return value;
  }

  int argument(const Step& step, int i) const {
    return step.args[i] < 0 ? -1 : of_step_[step.args[i]];
  }

  DType argument_type(const Step& step, int i) const {
    return compute_type(program_.steps[step.args[i]].dtype);
  }

  /// Values without a layout are shared with an equal one, if there is any.
  int add(const Value& value) {
    if (value.action == Action::Map || value.action == Action::Spread ||
        value.action == Action::Reduce) {
      for (int i = value.args[0] + 1; i < values_.size(); ++i) {
        const Value& other = values_[i];
        if (other.args == value.args && other.action == value.action && other.map == value.map &&
            other.extent == value.extent && other.reduce == value.reduce) {
          return i;
        }
      }
    }
    values_.push_back(value);
    return static_cast<int>(values_.size()) - 1;
  }

  Value access(Action action, const Operand& operand) const {
    Value value{.action = action,
                .bytes = static_cast<int>(size_of(operand.dtype)),
                .slot = operand.slot,
                .offset = operand.layout.offset,
                .grid = Grid::split(operand.layout, columns_)};
    const auto& [rows, columns] = value.grid;
    if (!rows.is_constant()) value.extent = Extent::PerRow;
    if (!columns.is_constant()) {
      value.extent = rows.count() == 1 ? Extent::Full : value.extent | Extent::PerColumn;
    }
    value.may_borrow = spans(value.extent, Extent::PerColumn);
    return value;
  }

  int read(const Operand& operand) {
    if (operand.kind == OperandKind::Index) {
      return add(access(Action::Index, operand));
    }
    const int bytes = size_of(operand.dtype);
    return widen(add(operand.kind == OperandKind::Buffer
                         ? access(Action::Read, operand)
                         : Value{.action = Action::Scalar, .bytes = bytes, .slot = operand.slot}),
                 operand.dtype);
  }

  int gather(const Step& step) {
    Value value = access(Action::Gather, step.operand);
    value.args[0] = argument(step, 0);
    value.extent = value.extent | values_[value.args[0]].extent;
    value.label = step.label;
    value.limit = step.extent;
    value.stride = step.stride;
    return widen(add(value), step.operand.dtype);
  }

  int constant(int64_t number, DType type) {
    const Value value{.bytes = sizeof number, .bits = static_cast<uint64_t>(number)};
    return cast(add(value), DType::Int64, type);
  }

  int spread(int source, Extent extent) {
    if (values_[source].extent == extent) return source;
    return add({.action = Action::Spread,
                .extent = extent,
                .bytes = values_[source].bytes,
                .args = {source, -1, -1}});
  }

  /// Adds a value at the least extent that covers those of its arguments.
  int add_joined(Value value) {
    for (int arg : value.args) {
      if (arg >= 0) value.extent = value.extent | values_[arg].extent;
    }
    for (int& arg : value.args) {
      if (arg >= 0) arg = spread(arg, value.extent);
    }
    return add(value);
  }

  int map(MapOp op, DType type, std::array<int, 3> args) {
    if (op == MapOp::Add && type == DType::Float32) {
      if (is_product_term(args[0], args[1])) return multiply_add(args[0], args[1]);
      if (is_product_term(args[1], args[0])) return multiply_add(args[1], args[0]);
    }
    return add_joined({.action = Action::Map,
                       .bytes = held_bytes(result_type(op, type)),
                       .args = args,
                       .map = map_kernel(op, type),
                       .broadcast = simd::map_loops(op, type).broadcast});
  }

  /// Whether a term of a sum is a float32 product with as many entries as the sum.
  bool is_product_term(int term, int other) const {
    return values_[term].map == map_kernel(MapOp::Mul, DType::Float32) &&
           spans(values_[term].extent, values_[other].extent);
  }

  int multiply_add(int product, int addend) {
    const simd::MapLoops loops = simd::multiply_add_loops();
    return add_joined({.action = Action::Map,
                       .bytes = sizeof(float),
                       .args = {values_[product].args[0], values_[product].args[1], addend},
                       .map = loops.dense,
                       .broadcast = loops.broadcast});
  }

  int convert(int source, MapKernel kernel, int bytes) {
    if (!kernel) return source;
    return add_joined(
        {.action = Action::Map, .bytes = bytes, .args = {source, -1, -1}, .map = kernel});
  }

  int widen(int source, DType type) {
    return convert(source, simd::widen_kernel(type), held_bytes(type));
  }

  int narrow(int source, DType type) {
    const Value& value = values_[source];
    if (value.map && value.map == simd::widen_kernel(type)) return value.args[0];
    return convert(source, simd::narrow_kernel(type), size_of(type));
  }

  int cast(int source, DType from, DType to) {
    const int converted = convert(source, cast_kernel(from, to), held_bytes(to));
    return to == compute_type(to) ? converted : widen(narrow(converted, to), to);
  }

  int fold(ReduceOp op, DType type, int source) {
    const uint64_t identity =
        is_floating(type) ? identity_bits<double>(op) : identity_bits<int64_t>(op);
    Value totals = {.action = Action::Reduce,
                    .extent = Extent::PerRow,
                    .bytes = 8,
                    .args = {spread(source, Extent::Full), -1, -1},
                    .reduce = op,
                    .type = type,
                    .bits = identity};
    if (op != ReduceOp::Sum || !make_product(totals))
      return cast(add(totals), total_type(type), type);
    values_.push_back(totals);
    return cast(static_cast<int>(values_.size()) - 1, total_type(type), type);
  }

  /// Turns the sum of a matrix in memory times a spread vector into a product, if it is one. A
  /// plain sum of long columns counts too: a tile would hold only one of them.
  bool make_product(Value& sum) {
    const auto multiply = [&](const Value& matrix, int vector) {
      sum.args[0] = vector;
      sum.slot = matrix.slot;
      sum.offset = matrix.offset;
      sum.grid = matrix.grid;
      return true;
    };
    const auto suits = [](const Value& matrix) {
      return matrix.action == Action::Read &&
             suits_thin_product(matrix.grid.columns, matrix.grid.rows);
    };
    const Value terms = values_[sum.args[0]];
    if (sum.type == DType::Float32 && suits(terms) && terms.grid.rows.step() == 1 &&
        terms.grid.columns.step() > 1 && terms.grid.rows.count() > kLongColumn) {
      return multiply(terms, spread(constant(1, DType::Float32), Extent::PerColumn));
    }
    if (terms.map != map_kernel(MapOp::Mul, DType::Float32)) return false;
    for (int side : {0, 1}) {
      const Value &matrix = values_[terms.args[side]], &factor = values_[terms.args[1 - side]];
      if (suits(matrix) && factor.action == Action::Spread &&
          values_[factor.args[0]].extent == Extent::PerColumn) {
        return multiply(matrix, factor.args[0]);
      }
    }
    return false;
  }

  int reduce(const Step& step) {
    const int x = argument(step, 0);
    const DType type = argument_type(step, 0);
    switch (step.reduce) {
      case ReduceOp::ArgMin: return position_of(fold(ReduceOp::Min, type, x), step);
      case ReduceOp::ArgMax: return position_of(fold(ReduceOp::Max, type, x), step);
      case ReduceOp::SquaredDeviation: return squared_deviation(x, type);
      default: return fold(step.reduce, type, x);
    }
  }

  int position_of(int extreme, const Step& step) {
    const int x = argument(step, 0);
    const DType type = argument_type(step, 0);
    int found = map(MapOp::Equal, type, {x, extreme, -1});
    if (is_floating(type)) {
      found = map(MapOp::Or, DType::Bool, {found, map(MapOp::NotEqual, type, {x, x, -1}), -1});
    }
    const int none = constant(std::numeric_limits<int64_t>::max(), DType::Int64);
    return fold(ReduceOp::Min, DType::Int64,
                map(MapOp::Where, DType::Int64, {found, argument(step, 1), none}));
  }

  /// Two passes. The sum of the deviations takes out the rounding error of the mean.
  int squared_deviation(int x, DType type) {
    const auto apply = [&](MapOp op, int a, int b) { return map(op, type, {a, b, -1}); };
    const auto sum = [&](int a) { return fold(ReduceOp::Sum, type, a); };
    const int count = constant(columns_, type);
    const int deviation = apply(MapOp::Sub, x, apply(MapOp::Div, sum(x), count));
    const int drift = sum(deviation);
    const int squares = sum(apply(MapOp::Mul, deviation, deviation));
    const int excess = apply(MapOp::Mul, drift, apply(MapOp::Div, drift, count));
    return apply(MapOp::Max, apply(MapOp::Sub, squares, excess), constant(0, type));
  }

  const Program& program_;
  int64_t columns_;
  std::vector<Value> values_;
  std::vector<int> of_step_;
};

}  // namespace

std::vector<Value> lower_to_values(const Program& program, int64_t columns) {
  return Lowering(program, columns).run();
}

}  // namespace anydnn::cpu
