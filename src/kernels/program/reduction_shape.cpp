#include "kernels/program/reduction_shape.h"

#include <algorithm>
#include <bit>

#include "core/integers.h"
#include "kernels/program/evaluator.h"

namespace anydnn::kernels {
namespace {

constexpr int kRepeats = 4;
/// With fewer steps per thread than this, a second launch costs more than splitting gains.
constexpr int kWorthSplitting = 32;
constexpr int kFewestSteps = 8;
/// Longer serial sums lose accuracy.
constexpr int kMostSteps = 2048;

int power_of_two_near(int64_t count, int limit) {
  return static_cast<int>(std::min<uint64_t>(std::bit_ceil<uint64_t>(count), limit));
}

bool runs_across_rows(const Program& program) {
  const Operand* largest = program.largest_operand();
  if (program.kept_rank() == 0 || !largest) return false;
  if (program.row_length() == 1) return true;
  const Dims& strides = largest->layout.strides;
  const int64_t across = strides[program.kept_rank() - 1];
  return across != 0 && (across < strides.back() || strides.back() == 0);
}

}  // namespace

ReductionShape shape_reduction(const Program& program, bool revisits,
                               const Capabilities& capabilities) {
  const int64_t rows = program.rows(), length = program.row_length();
  const int64_t saturating = saturating_threads(capabilities);
  ReductionShape shape{.across_rows = !revisits && runs_across_rows(program),
                       .threads = default_threads(capabilities)};
  int along = 1;  // places that a thread takes at once along a row
  if (shape.across_rows) {
    shape.width = preferred_width(program, program.kept_rank() - 1);
    const int64_t vectors = rows / shape.width;
    if (length > kFewestSteps && vectors < saturating / 2) {
      shape.team = shape.threads / power_of_two_near(vectors, shape.width >= 4 ? 16 : 32);
      shape.team = std::max(shape.team, shape.width);
    }
  } else {
    along = shape.width =
        program.reduced_rank > 0 ? preferred_width(program, program.sizes.size() - 1) : 1;
    const int64_t vectors = length / along;
    // Fewer, larger workgroups keep long rows in the cache between passes.
    if (revisits && vectors > 4096) {
      shape.threads = std::min<int>(1024, std::bit_floor<unsigned>(capabilities.workgroup_size));
    }
    const bool plenty = rows * vectors >= kRepeats * saturating && vectors >= 8 * kRepeats;
    shape.team = power_of_two_near(plenty ? ceil_div(vectors, kRepeats) : vectors, shape.threads);
  }

  const int64_t stride = int64_t{shape.team} * along, steps = ceil_div(length, stride);
  if (!revisits && steps > kWorthSplitting) {
    const int64_t threads = ceil_div(rows, shape.rows_per_group()) * shape.threads;
    shape.splits =
        std::max(std::min(saturating / threads, steps / kFewestSteps), ceil_div(steps, kMostSteps));
  }
  shape.in_registers = !shape.across_rows && steps <= kRepeats;
  const bool is_long = program.steps.size() * shape.width > 128;
  shape.repeats = shape.in_registers ? static_cast<int>(steps) : is_long ? 2 : kRepeats;
  shape.chunk = round_up(ceil_div(length, shape.splits), stride * shape.repeats);
  shape.splits = ceil_div(length, shape.chunk);
  return shape;
}

ReductionShape shape_merge(int64_t rows, int64_t splits, const Capabilities& capabilities) {
  const int threads = default_threads(capabilities);
  return {.across_rows = true,
          .threads = threads,
          .team = threads / power_of_two_near(rows, splits > 64 ? 4 : 16),
          .chunk = splits,
          .repeats = kRepeats};
}

}  // namespace anydnn::kernels
