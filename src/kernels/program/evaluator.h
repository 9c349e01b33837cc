#pragma once

#include <span>

#include "kernels/program/ragged.h"

namespace anydnn::kernels {

/// Emits a program's elementwise steps and stores, for any kernel that walks its iteration space.
class Evaluator {
 public:
  /// `width` consecutive places along the vector axis, and the steps computed there so far.
  struct Point {
    Values coordinates;
    int width = 1;
    Value active;               // false where a thread only repeats another's reads
    std::vector<Values> known;  // per step: `width` values, one for all of them, or none yet
    std::vector<std::pair<int, Value>> unchecked;  // gathers, each with its first bad index if any
  };

  Evaluator(KernelBuilder& b, const Program& program, int vector_axis,
            std::optional<Raggedness> raggedness = {});

  /// The vector axis's coordinate must be a multiple of `width`, and `width` divide its size. In
  /// ragged rows, a point is instead one element, or a vector of their middle.
  Point point(Values coordinates, int width, Value active) const;
  /// `width` values. Anchor and Reduce steps must have been put in Point::known.
  Values evaluate(Point& point, int step) const;
  /// Issues the reads of all points together (or only those that are per row), so that they
  /// overlap.
  void load(std::span<Point> points, bool per_row) const;
  /// Writes the chosen stores of the active points, after all their reads.
  void store(std::span<Point> points, bool per_row) const;
  /// Reports the bad indices that evaluate() has met; store() does so itself. It comes last so that
  /// no load waits behind its branches.
  void check_indices(std::span<Point> points) const;
  /// Whether the program stores to the elements that this step reads.
  bool is_overwritten(const Step& step) const;

 private:
  struct Binding {
    Value base;  // a pointer, a scalar's value, or the first position
    Values strides;
    Value extent, gather_stride;
  };

  Binding bind(const Operand& operand);
  Value position(const Point& point, const Binding& binding, int lane, Value start) const;
  const Values& compute(Point& point, int step) const;
  Value convert_for(int step, Value value) const;
  Values read(const Point& point, const Step& step, const Binding& binding) const;
  Values gather(Point& point, int step) const;
  void write(const Point& point, int store, const Values& values) const;
  int access_width(const Operand& operand, int width) const;
  bool moves(const Operand& operand) const;

  KernelBuilder& b_;
  const Program& program_;
  int axis_;
  std::optional<Raggedness> raggedness_;
  std::vector<Binding> steps_, stores_;
};

/// How many places along `axis` a thread should take at once, if the axis's size allows.
int widest_vector(const Program& program, int axis);
/// The most of those that divide the size.
int preferred_width(const Program& program, int axis);

double bytes_moved(const Program& program);

/// Runs an epilogue inside an anchor's kernel.
class Epilogue {
 public:
  Epilogue(KernelBuilder& b, const Program& program);

  /// Consecutive results from row-major `index` on, which is in range and a multiple of their
  /// count.
  struct Results {
    Value index;
    Values values;
    Value active;
  };

  /// The most values that Results may hold.
  int width() const;
  /// How many Results to pass at once, so that the epilogue's own reads overlap.
  int batch() const;
  void operator()(const std::vector<Results>& batch) const;
  void operator()(Value index, const Values& values) const {
    (*this)({{index, values, b_.boolean(true)}});
  }

 private:
  KernelBuilder& b_;
  const Program& program_;
  Evaluator evaluator_;
  Unraveller unravel_;
};

/// The epilogue that only stores the results in `target`, which is contiguous.
Program plain_epilogue(const Operand& target);

/// Lowers `epilogue` over the sum of `partials` [parts, results], in place of its anchor.
void lower_epilogue_of_sum(const Program& epilogue, const Operand& partials, Lowering& lowering);

}  // namespace anydnn::kernels
