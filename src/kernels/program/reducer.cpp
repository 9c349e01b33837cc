#include "kernels/program/reducer.h"

#include <cmath>

#include "core/combining.h"
#include "kernels/scalar/maths.h"

namespace anydnn::kernels {
namespace {

Value extreme(KernelBuilder& b, Type type, bool highest) {
  if (is_float(type)) return b.constant(type, highest ? INFINITY : -INFINITY);
  if (type == Type::I32) return b.constant(type, highest ? INT32_MAX : INT32_MIN);
  return b.constant(type, highest ? INT64_MAX : INT64_MIN);
}

/// Of two (value, position) pairs: NaN first, then the better value, then the lower position.
Values better_of(const Values& a, const Values& b, bool highest) {
  Value b_wins = highest ? b[0] > a[0] : b[0] < a[0], tie = a[0] == b[0];
  if (is_float(a[0].type())) {
    const Value a_nan = unary(ir::Op::IsNan, a[0]), b_nan = unary(ir::Op::IsNan, b[0]);
    b_wins = b_wins | (b_nan & !a_nan);
    tie = tie | (a_nan & b_nan);
  }
  b_wins = b_wins | (tie & (b[1] < a[1]));
  return {select(b_wins, b[0], a[0]), select(b_wins, b[1], a[1])};
}

/// Count, mean and squared deviation. Working from the first value keeps equal ones exact.
Values moments_of(std::span<const Values> places) {
  const Value first = places[0][0];
  Value total = exact_sub(places[1][0], first);
  for (const Values& place : places.subspan(2)) total = total + exact_sub(place[0], first);
  const Value mean = fma(total, 1.0 / static_cast<double>(places.size()), first);
  Value deviation = first.builder().constant(first.type(), 0);
  for (const Values& place : places) {
    const Value gap = exact_sub(place[0], mean);
    deviation = fma(gap, gap, deviation);
  }
  return {first.builder().constant(first.type(), places.size()), mean, deviation};
}

}  // namespace

Value identity_of(KernelBuilder& b, ReduceOp op, Type type) {
  if (op == ReduceOp::Min || op == ReduceOp::Max) return extreme(b, type, op == ReduceOp::Min);
  return b.constant(type, op == ReduceOp::Prod ? 1 : 0);
}

Value combine(ReduceOp op, Value a, Value b) {
  if (op == ReduceOp::Sum) return a + b;
  if (op == ReduceOp::Prod) return a * b;
  return apply(map_of(op), {a, b});
}

Reducer::Reducer(const Program& program, int step) : step_(step), op_(program.steps[step].reduce) {
  const Type type = value_type(program.steps[program.steps[step].args[0]].dtype);
  types_ = {type};
  if (op_ == ReduceOp::ArgMin || op_ == ReduceOp::ArgMax) types_.push_back(Type::I64);
  if (op_ == ReduceOp::SquaredDeviation) types_.assign(3, type);  // count, mean, deviation
}

int Reducer::words() const {
  int count = 0;
  for (Type type : types_) count += ir::size_of(type) / 4;
  return count;
}

Reducer::State Reducer::identity(KernelBuilder& b) const {
  const Type type = types_[0];
  switch (op_) {
    case ReduceOp::ArgMin:
    case ReduceOp::ArgMax:
      return {extreme(b, type, op_ == ReduceOp::ArgMin), extreme(b, Type::I64, true)};
    default: return State(types_.size(), identity_of(b, op_, type));
  }
}

void Reducer::add(std::span<State> rows, const std::vector<Values>& places) const {
  if (rows.size() < places.size()) {
    rows[0] = merge(rows[0], state_of(places));
  } else if (op_ != ReduceOp::SquaredDeviation) {
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = merge(rows[i], places[i]);
  } else {
    const Value count = rows[0][0] + 1, share = 1 / count;  // Welford's update
    for (size_t i = 0; i < rows.size(); ++i) {
      const Value step = places[i][0] - rows[i][1], mean = rows[i][1] + step * share;
      rows[i] = {count, mean, rows[i][2] + step * (places[i][0] - mean)};
    }
  }
}

Reducer::State Reducer::state_of(std::span<const Values> places) const {
  if (op_ == ReduceOp::SquaredDeviation) return moments_of(places);
  if (places.size() == 1) return places[0];
  const size_t half = places.size() / 2;
  return merge(state_of(places.first(half)), state_of(places.last(half)));
}

Reducer::State Reducer::merge(const State& a, const State& b) const {
  switch (op_) {
    case ReduceOp::Sum:
    case ReduceOp::Prod:
    case ReduceOp::Min:
    case ReduceOp::Max: return {combine(op_, a[0], b[0])};
    case ReduceOp::ArgMin:
    case ReduceOp::ArgMax: return better_of(a, b, op_ == ReduceOp::ArgMax);
    default:
      const Value count = a[0] + b[0], gap = b[1] - a[1];  // Chan's update
      const Value shift = gap * select(a[0] == 0, 1, b[0] / count);
      return {count, a[1] + shift, a[2] + b[2] + exact_mul(exact_mul(shift, a[0]), gap)};
  }
}

Values Reducer::to_words(const State& state) const {
  Values words;
  for (Value value : state) {
    const Type raw = ir::size_of(value.type()) == 4 ? Type::U32 : Type::Words2;
    for (Value word : split_words(bitcast(value, raw))) words.push_back(word);
  }
  return words;
}

Reducer::State Reducer::from_words(std::span<const Value> words) const {
  State state;
  for (Type type : types_) {
    const int count = ir::size_of(type) / 4;
    state.push_back(bitcast(ir::join_words({words.begin(), words.begin() + count}), type));
    words = words.subspan(count);
  }
  return state;
}

}  // namespace anydnn::kernels
