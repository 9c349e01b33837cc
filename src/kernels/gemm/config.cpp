#include <algorithm>
#include <bit>
#include <utility>

#include "core/integers.h"
#include "kernels/families.h"
#include "kernels/gemm/gemm.h"

namespace anydnn::kernels {
namespace {

constexpr int kMostCandidates = 12;
constexpr int kMostAccumulatorRegisters = 128;  // per thread
/// With more sums than this, a compiler that orders the loads by itself runs out of registers.
constexpr int kMostUnstreamedRegisters = 64;
constexpr int kFewestStepsPerSplit = 4;
constexpr int64_t kMostPartialBytes = int64_t{64} << 20;
constexpr int kIndexRegisters = 12;       // for ids, counters and addresses in shared memory
constexpr double kFavouriteShare = 0.82;  // of its estimated time

bool is_unit_step(const Digits& digits) { return !digits.empty() && digits.back().stride == 1; }

GemmLayout::Block block_of(const MatrixView& view, int outer, int depth) {
  const bool along_rows = is_unit_step(view.columns) || !is_unit_step(view.rows);
  return {along_rows, along_rows ? outer : depth, along_rows ? depth : outer};
}

bool fits(const GemmLayout& layout, const Capabilities& capabilities) {
  return layout.threads <= capabilities.workgroup_size &&
         (layout.config.buffers <= 2 || capabilities.async_copies) &&
         layout.shared_packs * kPackBytes <= capabilities.shared_bytes &&
         layout.accumulator_registers() <= kMostAccumulatorRegisters;
}

/// The registers in which a thread's share of a block waits, with the indices of its loads.
int staging_registers(const MatrixView& view, const GemmLayout::Block& block, int threads) {
  const int pack = per_pack(view.operand.dtype);
  const int loads = pack / (block.depth_along_rows ? view : view.transposed()).run_length(pack);
  const auto packs = static_cast<int>(ceil_div(block.rows * block.columns / pack, threads));
  return packs * (std::max(kPackBytes / 4, loads) + loads * 2);
}

/// The registers that hold factors while they are multiplied.
int factor_registers(const GemmLayout& layout) {
  const TileFormat& format = layout.format;
  const int rows = layout.team_m / format.m, columns = layout.team_n / format.n;
  // A pair of halves may be held by two threads.
  if (format.matrix_units) return (rows * format.m + 2 * format.n) * format.k / format.team;
  return plain_factor_elements(rows, columns, layout.left.depth_along_rows,
                               layout.right.depth_along_rows) *
         static_cast<int>(size_of(format.input)) / 4;
}

/// How far over the family's budgets it goes, as a ratio. It is 1 within them.
double excess(const GemmLayout& layout, const Product& product, const Start& start) {
  const double registers = layout.accumulator_registers() + factor_registers(layout) +
                           kIndexRegisters +
                           staging_registers(product.left, layout.left, layout.threads) +
                           staging_registers(product.right, layout.right, layout.threads);
  const double shared_bytes = 1.0 * layout.shared_packs * kPackBytes / layout.threads;
  return std::max({1.0, registers / start.registers, shared_bytes / start.shared_bytes});
}

/// A rough time in clock cycles. It only orders candidates, for a first run and for the tuner.
double estimate(const GemmLayout& layout, const Product& product, const Start& start,
                const Capabilities& capabilities) {
  const GemmConfig& config = layout.config;
  const double traffic = config.matrix_units ? 64 : 16;
  const double reuse = 1 + traffic * (1.0 / config.m + 1.0 / config.n) +
                       traffic / 4 * (1.0 / layout.team_m + 1.0 / layout.team_n);
  // Each step has a fixed cost, as has writing the results.
  const double depth =
      static_cast<double>(layout.chunk) * (1 + traffic / 8 / config.depth) + traffic;
  const int64_t groups = product.batches() * layout.blocks_m * layout.blocks_n * layout.splits;
  const double rounds = std::max(static_cast<double>(ceil_div(groups, capabilities.compute_units)),
                                 1.0 * start.fewest_threads / layout.threads);
  const double busy = rounds * config.m * config.n * depth * reuse / start.rate;
  const double waiting = 500.0 * static_cast<double>(layout.chunk) / config.depth;
  const double results = static_cast<double>(product.batches() * product.m() * product.n());
  const double merging = 5000 + results * layout.splits / capabilities.compute_units / 2;
  return busy + waiting + (layout.splits > 1 ? merging : 0);
}

}  // namespace

GemmLayout::GemmLayout(const GemmConfig& config, const Product& product,
                       const Capabilities& capabilities)
    : config(config),
      format(format_of(capabilities, config.matrix_units, product.left.operand.dtype)),
      threads(config.teams_m * config.teams_n * format.team),
      team_m(config.m / config.teams_m),
      team_n(config.n / config.teams_n),
      left(block_of(product.left, config.m, config.depth)),
      right(block_of(product.right, config.n, config.depth)),
      left_packs(format.packs(left.rows, left.columns, format.input)),
      stage_packs(left_packs + format.packs(right.rows, right.columns, format.input)),
      blocks_m(ceil_div(product.m(), config.m)),
      blocks_n(ceil_div(product.n(), config.n)) {
  if (!format.matrix_units) format.unrolled = family_of(capabilities).order == PlainOrder::Unrolled;
  if (format.unrolled) format.streamed = accumulator_registers() > kMostUnstreamedRegisters;

  // Results leave through the memory that staged the inputs.
  for (drain_columns = team_n;; drain_columns -= format.n) {
    if (team_n % drain_columns != 0) continue;
    drain_packs = format.packs(format.m, drain_columns, format.accumulator);
    shared_packs = std::max(stage_packs * config.buffers, drain_packs * threads / format.team);
    if (drain_columns == format.n || shared_packs == stage_packs * config.buffers) break;
  }

  const int64_t steps = std::max<int64_t>(1, ceil_div(product.depth, config.depth));
  const int64_t bytes = product.batches() * product.m() * product.n() * size_of(format.accumulator);
  const int64_t room = std::min<int64_t>(kMostPartialBytes, capabilities.largest_allocation);
  const int64_t wanted =
      config.occupancy * capabilities.compute_units / (product.batches() * blocks_m * blocks_n);
  splits = std::max<int64_t>(1, std::min({wanted, steps / kFewestStepsPerSplit, room / bytes}));
  chunk = ceil_div(steps, splits) * config.depth;
  splits = ceil_div(steps * config.depth, chunk);
}

int GemmLayout::accumulator_registers() const {
  return team_m * team_n / format.team * static_cast<int>(size_of(format.accumulator)) / 4;
}

std::vector<Candidate> gemm_candidates(const Node& node, const Capabilities& capabilities) {
  const std::vector<Product> products = products_of(node);
  const Product& product = *std::ranges::max_element(products, {}, &Product::depth);
  struct Rated {
    double excess, time;
    GemmConfig config;
  };
  std::vector<Rated> rated;
  auto consider = [&](GemmConfig config, bool matrix_units, const Start& start) {
    const bool favourite = std::ranges::count(start.favourites, config) > 0;
    config.matrix_units = matrix_units;
    double worst_excess = 1;
    for (const Product& part : products) {
      const GemmLayout layout(config, part, capabilities);
      if (!fits(layout, capabilities)) return;
      worst_excess = std::max(worst_excess, excess(layout, part, start));
    }
    int64_t splits = 0;
    for (int occupancy : {0, 1, 2, 4}) {
      config.occupancy = occupancy;
      const GemmLayout layout(config, product, capabilities);
      if (std::exchange(splits, layout.splits) == layout.splits) continue;
      const double time = estimate(layout, product, start, capabilities);
      rated.push_back({worst_excess, favourite ? time * kFavouriteShare : time, config});
      if (products.size() > 1) return;  // partial sums cover the whole output
    }
  };
  auto consider_all = [&](bool matrix_units) {
    const Start start = start_of(capabilities, matrix_units);
    for (const auto& configs : {start.gemm, start.more_gemm}) {
      for (const GemmConfig& config : configs) consider(config, matrix_units, start);
    }
  };
  if (TileFormat::on_matrix_units(node.inputs[0].dtype, capabilities)) consider_all(true);
  if (rated.empty()) consider_all(false);

  // The first keeps to the budgets. The tuner also tries those that pass them, since a budget is
  // a guess for a whole family.
  std::ranges::stable_sort(rated, {}, [](const Rated& one) { return one.time * one.excess; });
  const auto first = std::ranges::min_element(rated, {}, &Rated::excess);
  if (first != rated.end()) std::rotate(rated.begin(), first, first + 1);
  std::vector<Candidate> candidates;
  for (const Rated& one : rated) {
    if (candidates.size() < kMostCandidates)
      candidates.push_back(std::bit_cast<Candidate>(one.config));
  }
  return candidates;
}

}  // namespace anydnn::kernels
