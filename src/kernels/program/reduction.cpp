#include <algorithm>

#include "core/integers.h"
#include "kernels/program/evaluator.h"
#include "kernels/program/program.h"
#include "kernels/program/reduction_shape.h"
#include "kernels/program/teamwork.h"

namespace anydnn::kernels {
namespace {

using Point = Evaluator::Point;
using States = Teamwork::States;

constexpr uint64_t kOrdersBuffers = 1;  // see Op::Barrier

/// The order in which a program's reductions must finish.
struct Passes {
  explicit Passes(const Program& program) : level(program.steps.size()) {
    for (int i = 0; i < program.steps.size(); ++i) {
      for (int arg : program.steps[i].args) {
        if (arg >= 0) level[i] = std::max(level[i], level[arg]);
      }
      if (program.steps[i].kind != StepKind::Reduce) continue;
      if (++level[i] > reducers.size()) reducers.emplace_back();
      words += reducers[level[i] - 1].emplace_back(program, i).words();
    }
    revisits = reducers.size() > 1 || std::ranges::any_of(program.stores, [&](const Store& store) {
                 return !store.per_row && level[store.step] > 0;
               });
  }

  std::vector<int> level;  // per step: the passes that come before it is known
  std::vector<std::vector<Reducer>> reducers{1};
  int words = 0;
  bool revisits = false;
};

/// The states of some reducers, as they change in a loop.
class Accumulators {
 public:
  Accumulators(KernelBuilder& b, std::span<const Reducer> reducers) {
    for (const Reducer& reducer : reducers) {
      std::vector<Variable>& variables = variables_.emplace_back();
      for (Value value : reducer.identity(b)) variables.emplace_back(value);
    }
  }

  Reducer::State get(size_t reducer) const {
    Reducer::State state;
    for (const Variable& variable : variables_[reducer]) state.push_back(variable.get());
    return state;
  }

  void set(size_t reducer, const Reducer::State& state) const {
    for (size_t i = 0; i < state.size(); ++i) variables_[reducer][i].set(state[i]);
  }

  States get() const {
    States states;
    for (size_t i = 0; i < variables_.size(); ++i) states.push_back(get(i));
    return states;
  }

  void set(const States& states) const {
    for (size_t i = 0; i < states.size(); ++i) set(i, states[i]);
  }

 private:
  std::vector<std::vector<Variable>> variables_;
};

Dims part_of(const Dims& sizes, int first, int end) {
  return Dims(std::span(sizes.begin() + first, sizes.begin() + end));
}

class ReductionKernel {
 public:
  ReductionKernel(const Program& program, const Passes& passes, const ReductionShape& shape,
                  Lowering& lowering)
      : program_(program),
        passes_(passes),
        shape_(shape),
        b_(lowering, shape.threads, shape.team > 1),
        evaluator_(b_, program,
                   (shape.across_rows ? program.kept_rank() : program.sizes.size()) - 1,
                   shape.raggedness),
        teamwork_(b_, passes.words, shape.width),
        unravel_row_(b_.unraveller(part_of(program.sizes, 0, program.kept_rank()))),
        unravel_place_(
            b_.unraveller(part_of(program.sizes, program.kept_rank(), program.sizes.size()))),
        rows_(b_.size(program.rows())),
        columns_(shape.threads / shape.team),
        row_lanes_(shape.across_rows ? shape.width : 1),
        along_(shape.across_rows ? 1 : shape.width) {
    const Value id = b_.thread_id();
    Value block = b_.group_id();
    split_ = b_.u32(0);
    if (shape.splits > 1) {
      const auto [quotient, remainder] = b_.divisor(row_blocks()).divide(block);
      split_ = quotient;
      block = remainder;
    }
    member_ = shape.across_rows ? id / columns_ : id % shape.team;
    row_ = block * shape.rows_per_group() +
           (shape.across_rows ? id % columns_ * shape.width : id / shape.team);
  }

  /// Reduces the program's own values. With `partials`, leaves the rest to merge_partials().
  void reduce(const Operand* partials) {
    Point row = row_point(row_lanes_);
    if (shape_.raggedness) ragged_.emplace(b_, *shape_.raggedness, row.coordinates);
    const Value length = ragged_ ? ragged_->middle : b_.size(program_.row_length());
    const Value chunk = b_.size(shape_.chunk), before = min(split_ * chunk, length);
    first_ = ragged_ ? ragged_->first + before : before;
    end_ = first_ + min(chunk, length - before);
    std::vector<States> lanes;
    for (int pass = 0; pass < passes_.reducers.size(); ++pass) {
      const std::vector<Reducer>& reducers = passes_.reducers[pass];
      const std::vector<Accumulators> accumulators = make_accumulators(reducers);
      walk(row, pass, [&](std::span<Point> points) {
        evaluator_.load(points, false);
        for (Point& point : points) accumulate(point, reducers, accumulators);
        if (!passes_.revisits) evaluator_.store(points, false);
        evaluator_.check_indices(points);
      });
      lanes = merge_team(reducers, accumulators, row);
      learn(row, reducers, lanes);
    }
    if (passes_.revisits) {
      walk(row, static_cast<int>(passes_.reducers.size()),
           [&](std::span<Point> points) { evaluator_.store(points, false); });
    }
    row.active = row.active & (member_ == 0);
    partials ? store_partials(*partials, lanes, row.active) : store_row(row);
    b_.launch(row_blocks() * shape_.splits, bytes_moved(program_),
              static_cast<double>(program_.sizes.product()) * program_.steps.size());
  }

  void merge_partials(const Operand& partials) {
    const std::vector<Reducer>& reducers = passes_.reducers[0];
    const std::vector<Accumulators> accumulators = make_accumulators(reducers);
    const Value pointer = b_.pointer(partials), splits = b_.size(shape_.chunk);
    Point row = row_point(1);
    evaluator_.load({&row, 1}, true);
    b_.loop(member_, splits, shape_.team * shape_.repeats, [&](Value first) {
      std::vector<Values> words(shape_.repeats);
      for (int i = 0; i < shape_.repeats; ++i) {
        const Value split = min(first + i * shape_.team, splits - 1);
        for (int word = 0; word < passes_.words; ++word) {
          words[i].push_back(
              b_.load(pointer, partial_index(split, word, min(row_, rows_ - 1)), 4, 4));
        }
      }
      for (int i = 0; i < shape_.repeats; ++i) {
        b_.when(first + i * shape_.team < splits, [&] {
          accumulators[0].set(
              merge_all(reducers, accumulators[0].get(), from_words(reducers, words[i])));
        });
      }
    });
    learn(row, reducers, merge_team(reducers, accumulators, row));
    row.active = row.active & (member_ == 0);
    store_row(row);
    b_.launch(row_blocks(), static_cast<double>(partials.bytes()));
  }

 private:
  int64_t row_blocks() const { return ceil_div(program_.rows(), shape_.rows_per_group()); }

  Value partial_index(Value split, int word, Value row) const {
    return (split * passes_.words + word) * rows_ + row;
  }

  /// Threads past the last row repeat it, because all must reach the barriers.
  Point row_point(int width) {
    Values coordinates = unravel_row_(min(row_, rows_ - width));
    coordinates.resize(program_.sizes.size(), b_.u32(0));
    return evaluator_.point(coordinates, width, row_ < rows_);
  }

  std::vector<Accumulators> make_accumulators(std::span<const Reducer> reducers) {
    std::vector<Accumulators> accumulators;
    accumulators.reserve(row_lanes_);
    for (int lane = 0; lane < row_lanes_; ++lane) accumulators.emplace_back(b_, reducers);
    return accumulators;
  }

  /// Visits this thread's share of its row, knowing the reductions of the passes before `pass`.
  void walk(Point& row, int pass, const std::function<void(std::span<Point>)>& visit) {
    for (int i = 0; i < program_.steps.size(); ++i) {
      if (program_.steps[i].per_row && passes_.level[i] <= pass) evaluator_.evaluate(row, i);
    }
    evaluator_.check_indices({&row, 1});
    const auto visit_knowing_row = [&](std::span<Point> points) {
      for (Point& point : points) {
        for (size_t i = 0; i < point.known.size(); ++i) {
          if (!row.known[i].empty()) point.known[i] = row.known[i];
        }
      }
      visit(points);
    };
    const Value first = first_ + member_ * along_;
    if (shape_.in_registers) {
      if (resident_.empty()) {
        resident_ = round_of_points(row, first);
        if (ragged_) resident_.push_back(edge_point(row));
      }
      return visit_knowing_row(resident_);
    }
    b_.loop(first, end_, shape_.team * along_ * shape_.repeats, [&](Value place) {
      std::vector<Point> points = round_of_points(row, place);
      visit_knowing_row(points);
    });
    if (!ragged_) return;
    Point edge = edge_point(row);
    visit_knowing_row({&edge, 1});
  }

  Point point_in(const Point& row, Value place, int width, Value active) const {
    Values coordinates = row.coordinates;
    std::ranges::copy(unravel_place_(place), coordinates.begin() + program_.kept_rank());
    return evaluator_.point(coordinates, width, row.active & active);
  }

  std::vector<Point> round_of_points(const Point& row, Value first) const {
    std::vector<Point> points;
    for (int i = 0; i < shape_.repeats; ++i) {
      const Value place = first + i * shape_.team * along_;
      points.push_back(point_in(row, min(place, end_ - along_), shape_.width, place < end_));
    }
    return points;
  }

  Point edge_point(const Point& row) const {
    const Value place = ragged_->edge(member_), length = ragged_->length;
    return point_in(row, min(place, length - 1), 1, (place < length) & (split_ == 0));
  }

  void accumulate(Point& point, std::span<const Reducer> reducers,
                  const std::vector<Accumulators>& accumulators) {
    std::vector<std::vector<Values>> args(reducers.size(), std::vector<Values>(point.width));
    for (size_t i = 0; i < reducers.size(); ++i) {
      for (int arg : program_.steps[reducers[i].step()].args) {
        if (arg < 0) continue;
        const Values values = evaluator_.evaluate(point, arg);
        for (int lane = 0; lane < point.width; ++lane) args[i][lane].push_back(values[lane]);
      }
    }
    b_.when(point.active, [&] {
      for (size_t i = 0; i < reducers.size(); ++i) {
        States rows;
        for (const Accumulators& lane : accumulators) rows.push_back(lane.get(i));
        reducers[i].add(rows, args[i]);
        for (int lane = 0; lane < row_lanes_; ++lane) accumulators[lane].set(i, rows[lane]);
      }
    });
  }

  /// Returns a state for each lane of `row`, which may by then be another, narrower point.
  std::vector<States> merge_team(std::span<const Reducer> reducers,
                                 const std::vector<Accumulators>& accumulators, Point& row) {
    std::vector<States> lanes;
    lanes.reserve(accumulators.size());
    for (const Accumulators& lane : accumulators) lanes.push_back(lane.get());
    if (shape_.team == 1) return lanes;
    if (row_lanes_ > 1) {
      lanes = {teamwork_.spread_lanes(reducers, lanes, columns_)};
      row_ = row_ + member_ % row_lanes_;
      member_ = member_ / row_lanes_;
      row = row_point(1);
    }
    const int spacing = shape_.across_rows ? columns_ * row_lanes_ : 1;
    return {teamwork_.merge(reducers, lanes[0], spacing, shape_.team / row_lanes_)};
  }

  static void learn(Point& row, std::span<const Reducer> reducers,
                    const std::vector<States>& lanes) {
    for (size_t i = 0; i < reducers.size(); ++i) {
      for (const States& lane : lanes) {
        row.known[reducers[i].step()].push_back(reducers[i].result(lane[i]));
      }
    }
  }

  /// A team's first member overwrites what the others have read only once they all have.
  void store_row(Point& row) {
    const bool updates_in_place = std::ranges::any_of(program_.steps, [&](const Step& step) {
      return step.per_row && evaluator_.is_overwritten(step);
    });
    if (updates_in_place && shape_.team > 1)
      b_.emit(ir::Op::Barrier, Type::Void, {}, kOrdersBuffers);
    evaluator_.store({&row, 1}, true);
  }

  void store_partials(const Operand& partials, const std::vector<States>& lanes, Value active) {
    const Value pointer = b_.pointer(partials);
    b_.when(active, [&] {
      for (int lane = 0; lane < lanes.size(); ++lane) {
        const Values words = to_words(passes_.reducers[0], lanes[lane]);
        for (int word = 0; word < words.size(); ++word) {
          b_.store(pointer, partial_index(split_, word, row_ + lane), 4, 4, words[word]);
        }
      }
    });
  }

  const Program& program_;
  const Passes& passes_;
  const ReductionShape shape_;
  KernelBuilder b_;
  const Evaluator evaluator_;
  Teamwork teamwork_;
  const Unraveller unravel_row_, unravel_place_;
  const Value rows_;
  const int columns_;    // teams in a workgroup
  const int row_lanes_;  // rows that a thread takes at once
  const int along_;      // places that it takes at once along a row
  Value split_, row_, member_, first_, end_;
  std::optional<RaggedRow> ragged_;
  std::vector<Point> resident_;
};

}  // namespace

void lower_reduction(const Program& program, Lowering& lowering) {
  const Passes passes(program);
  const ReductionShape shape = shape_reduction(program, passes.revisits, lowering.capabilities);
  if (shape.splits == 1) {
    return ReductionKernel(program, passes, shape, lowering).reduce(nullptr);
  }
  const Operand partials =
      lowering.scratch(DType::Int32, {shape.splits, passes.words, program.rows()});
  ReductionKernel(program, passes, shape, lowering).reduce(&partials);
  ReductionKernel(program, passes, shape_merge(program.rows(), shape.splits, lowering.capabilities),
                  lowering)
      .merge_partials(partials);
}

}  // namespace anydnn::kernels
