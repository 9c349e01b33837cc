#include <algorithm>
#include <bit>
#include <utility>

#include "core/integers.h"
#include "kernels/gemm/gemm.h"

namespace anydnn::kernels {
namespace {

constexpr GemmConfig kMatrixUnitConfigs[] = {
    {128, 256, 48, 2, 4, 1}, {256, 128, 48, 4, 2, 1}, {128, 256, 32, 2, 4, 1},
    {256, 128, 32, 4, 2, 1}, {128, 192, 64, 2, 4, 1}, {192, 128, 64, 4, 2, 1},
    {128, 128, 64, 2, 2, 1}, {128, 128, 64, 2, 4, 1}, {256, 64, 64, 4, 1, 1},
    {64, 256, 64, 1, 4, 1},  {128, 64, 64, 2, 2, 1},  {128, 64, 32, 4, 1, 1},
    {64, 128, 64, 2, 2, 1},  {64, 64, 64, 2, 2, 2},   {64, 64, 32, 2, 2, 1},
    {128, 32, 32, 4, 1, 2},  {32, 128, 32, 1, 4, 2},  {32, 64, 64, 2, 2, 2},
    {32, 32, 128, 2, 2, 1},  {32, 32, 32, 2, 2, 2},   {128, 256, 64, 2, 4, 2}};

constexpr GemmConfig kPlainConfigs[] = {
    {128, 128, 16, 4, 2, 2}, {128, 128, 8, 4, 2, 1}, {128, 64, 16, 4, 1, 2}, {64, 128, 16, 2, 2, 2},
    {128, 64, 16, 4, 2, 1},  {64, 64, 16, 2, 2, 2},  {64, 64, 32, 4, 2, 2},  {128, 32, 16, 4, 1, 1},
    {32, 64, 32, 2, 2, 1},   {32, 32, 32, 2, 1, 2},  {32, 32, 8, 2, 1, 1}};

constexpr int kMostCandidates = 12;
constexpr int kMostAccumulatorBytes = 512;  // per thread
constexpr int kFewestStepsPerSplit = 4;
constexpr int64_t kMostPartialBytes = int64_t{64} << 20;

bool is_unit_step(const Digits& digits) { return !digits.empty() && digits.back().stride == 1; }

GemmLayout::Block block_of(const MatrixView& view, int outer, int depth) {
  const bool along_rows = is_unit_step(view.columns) || !is_unit_step(view.rows);
  return {along_rows, along_rows ? outer : depth, along_rows ? depth : outer};
}

bool fits(const GemmLayout& layout, const Capabilities& capabilities) {
  const int accumulators = layout.team_m * layout.team_n / layout.format.team;
  return layout.threads <= capabilities.workgroup_size &&
         layout.shared_packs * kPackBytes <= capabilities.shared_bytes &&
         accumulators * size_of(layout.format.accumulator) <= kMostAccumulatorBytes;
}

/// A rough time in clock cycles. It only orders candidates, for a first run and for the tuner.
double estimate(const GemmLayout& layout, const Product& product,
                const Capabilities& capabilities) {
  const GemmConfig& config = layout.config;
  const double rate = config.matrix_units ? 2048 : 128;  // multiply-adds per compute unit
  const double traffic = config.matrix_units ? 64 : 16;
  const double reuse = 1 + traffic * (1.0 / config.m + 1.0 / config.n) +
                       traffic / 4 * (1.0 / layout.team_m + 1.0 / layout.team_n);
  // Each step has a fixed cost, as has writing the results.
  const double depth =
      static_cast<double>(layout.chunk) * (1 + traffic / 8 / config.depth) + traffic;
  const int64_t groups = product.batches() * layout.blocks_m * layout.blocks_n * layout.splits;
  const double busy = static_cast<double>(ceil_div(groups, capabilities.compute_units)) * config.m *
                      config.n * depth * reuse / rate;
  const double waiting = 500.0 * static_cast<double>(layout.chunk) / config.depth;
  const double results = static_cast<double>(product.batches() * product.m() * product.n());
  const double merging = 5000 + results * layout.splits / capabilities.compute_units / 2;
  return busy + waiting + (layout.splits > 1 ? merging : 0);
}

}  // namespace

GemmLayout::GemmLayout(const GemmConfig& config, const Product& product,
                       const Capabilities& capabilities)
    : config(config),
      format(config.matrix_units
                 ? *TileFormat::on_matrix_units(product.left.operand.dtype, capabilities)
                 : TileFormat::plain(product.left.operand.dtype)),
      threads(config.teams_m * config.teams_n * format.team),
      team_m(config.m / config.teams_m),
      team_n(config.n / config.teams_n),
      left(block_of(product.left, config.m, config.depth)),
      right(block_of(product.right, config.n, config.depth)),
      left_packs(format.packs(left.rows, left.columns, format.input)),
      stage_packs(left_packs + format.packs(right.rows, right.columns, format.input)),
      blocks_m(ceil_div(product.m(), config.m)),
      blocks_n(ceil_div(product.n(), config.n)) {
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

std::vector<Candidate> gemm_candidates(const Node& node, const Capabilities& capabilities) {
  const std::vector<Product> products = products_of(node);
  const Product& product = *std::ranges::max_element(products, {}, &Product::depth);
  std::vector<std::pair<double, GemmConfig>> rated;
  auto consider = [&](GemmConfig config, bool matrix_units) {
    config.matrix_units = matrix_units;
    int64_t splits = 0;
    for (int occupancy : {0, 1, 2, 4}) {
      config.occupancy = occupancy;
      const GemmLayout layout(config, product, capabilities);
      if (std::exchange(splits, layout.splits) == layout.splits) continue;
      auto fits_part = [&](const Product& part) {
        return fits(GemmLayout(config, part, capabilities), capabilities);
      };
      if (!std::ranges::all_of(products, fits_part)) return;
      rated.emplace_back(estimate(layout, product, capabilities), config);
      if (products.size() > 1) return;  // partial sums cover the whole output
    }
  };
  if (TileFormat::on_matrix_units(node.inputs[0].dtype, capabilities)) {
    for (const GemmConfig& config : kMatrixUnitConfigs) consider(config, true);
  }
  if (rated.empty()) {
    for (const GemmConfig& config : kPlainConfigs) consider(config, false);
  }
  std::ranges::stable_sort(rated, {}, [](const auto& entry) { return entry.first; });
  std::vector<Candidate> candidates;
  for (const auto& [time, config] : rated) {
    if (candidates.size() < kMostCandidates) candidates.push_back(std::bit_cast<Candidate>(config));
  }
  return candidates;
}

}  // namespace anydnn::kernels
