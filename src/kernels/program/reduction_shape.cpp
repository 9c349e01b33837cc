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

/// How many neighbouring vectors a workgroup takes across rows: fewer, if many threads would idle.
int columns_for(int64_t vectors, int width) {
  const int most = width >= 4 ? 16 : 32;
  int columns = power_of_two_near(vectors, most);
  while (columns > most / 4 && 7 * round_up(vectors, columns) > 8 * vectors) columns /= 2;
  return columns;
}

/// How many vectors of a row a thread may keep in registers.
int most_resident(const Program& program, int width) {
  return width <= 2 && program.steps.size() * width <= 64 ? 2 * kRepeats : kRepeats;
}

/// The smallest team whose accesses still use whole sectors of memory.
int smallest_team(const Program& program, int width) {
  constexpr int64_t kSectorBytes = 32;
  const Operand* largest = program.largest_operand();
  const int64_t size = largest ? size_of(largest->dtype) : 4, length = program.row_length();
  const bool only_reads = std::ranges::all_of(program.stores, &Store::per_row);
  if (only_reads && length * size <= kSectorBytes) return 1;
  return std::bit_floor<unsigned>(std::min(ceil_div(kSectorBytes, size * width), length / width));
}

void shape_along_rows(ReductionShape& shape, const Program& program, bool revisits,
                      const Capabilities& capabilities) {
  if (program.reduced_rank == 0) return;
  if (program.reduced_rank == 1) shape.raggedness = find_raggedness(program);
  shape.width = shape.raggedness ? shape.raggedness->width
                                 : preferred_width(program, program.sizes.size() - 1);
  const int64_t vectors = program.row_length() / shape.width;
  // Larger workgroups keep a row in registers between passes, or a longer one in the cache.
  if (revisits && vectors > 1024) {
    shape.threads = std::min<int>(vectors > 4096 ? 1024 : 512,
                                  std::bit_floor<unsigned>(capabilities.workgroup_size));
  }
  // Where there are threads to spare, each does little. Otherwise small teams merge less.
  const bool plenty = program.rows() * vectors >= kRepeats * saturating_threads(capabilities);
  const int64_t wanted = plenty ? ceil_div(vectors, most_resident(program, shape.width)) : vectors;
  const int fewest =
      shape.raggedness ? shape.raggedness->edge_elements() : smallest_team(program, shape.width);
  shape.team = power_of_two_near(std::max<int64_t>(wanted, fewest), shape.threads);
}

}  // namespace

ReductionShape shape_reduction(const Program& program, bool revisits,
                               const Capabilities& capabilities) {
  const int64_t rows = program.rows(), length = program.row_length();
  const int64_t saturating = saturating_threads(capabilities);
  ReductionShape shape{.across_rows = !revisits && runs_across_rows(program),
                       .threads = default_threads(capabilities)};
  if (shape.across_rows) {
    shape.width = preferred_width(program, program.kept_rank() - 1);
    const int64_t vectors = rows / shape.width;
    if (length > kFewestSteps && vectors < saturating / 2) {
      shape.team = shape.threads / columns_for(vectors, shape.width);
      shape.team = std::max(shape.team, shape.width);
    }
  } else {
    shape_along_rows(shape, program, revisits, capabilities);
  }

  const int along = shape.across_rows ? 1 : shape.width;  // places that a thread takes at once
  const int64_t stride = int64_t{shape.team} * along, steps = ceil_div(length / along, shape.team);
  if (!revisits && steps > kWorthSplitting) {
    const int64_t threads = ceil_div(rows, shape.rows_per_group()) * shape.threads;
    shape.splits =
        std::max(std::min(saturating / threads, steps / kFewestSteps), ceil_div(steps, kMostSteps));
  }
  shape.in_registers = !shape.across_rows && steps <= most_resident(program, shape.width);
  // Narrow accesses need more in flight to fill the memory bus.
  const int in_flight = steps > kWorthSplitting ? most_resident(program, shape.width) : kRepeats;
  const bool is_long = program.steps.size() * shape.width > 128;
  shape.repeats = shape.in_registers ? static_cast<int>(steps) : is_long ? 2 : in_flight;
  const int64_t in_vectors = length - length % along;
  shape.chunk = round_up(ceil_div(in_vectors, shape.splits), stride * shape.repeats);
  shape.splits = ceil_div(in_vectors, shape.chunk);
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
