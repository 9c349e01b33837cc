#include "kernels/attention/layout.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/integers.h"
#include "kernels/attention/attention.h"

namespace anydnn::kernels {
namespace {

// Best first.
constexpr AttentionConfig kMatrixUnitConfigs[] = {
    {8, 16, 64, 1}, {4, 32, 64, 1}, {4, 16, 64, 1}, {8, 16, 32, 1}, {4, 32, 32, 1}, {4, 16, 32, 1},
    {8, 16, 64},    {4, 32, 32},    {4, 16, 32},    {2, 16, 32},    {2, 16, 16},    {1, 16, 16}};
constexpr AttentionConfig kPlainConfigs[] = {{4, 16, 32}, {2, 16, 32}, {1, 16, 32}};

constexpr int kMostAccumulators = 192;  // per thread
constexpr int64_t kLargestHead = 256;

std::vector<Candidate> candidates_for(bool gradient, DType type, int64_t key_size,
                                      int64_t value_size, const Capabilities& capabilities) {
  std::vector<Candidate> result;
  auto consider = [&](AttentionConfig config, bool matrix_units) {
    config.matrix_units = matrix_units;
    auto fits = [&](AttentionPass pass) {
      return AttentionLayout(config, pass, type, key_size, value_size, capabilities)
          .fits(capabilities);
    };
    if (gradient ? fits(AttentionPass::QueryGradient) && fits(AttentionPass::KeyGradient)
                 : fits(AttentionPass::Forward)) {
      result.push_back(std::bit_cast<Candidate>(config));
    }
  };
  if (TileFormat::on_matrix_units(type, capabilities)) {
    for (const AttentionConfig& config : kMatrixUnitConfigs) consider(config, true);
  }
  if (result.empty()) {
    for (const AttentionConfig& config : kPlainConfigs) consider(config, false);
  }
  return result;
}

}  // namespace

AttentionLayout::AttentionLayout(const AttentionConfig& config, AttentionPass pass, DType type,
                                 int64_t key_size, int64_t value_size,
                                 const Capabilities& capabilities)
    : config(config),
      pass(pass),
      format(config.matrix_units ? *TileFormat::on_matrix_units(type, capabilities)
                                 : TileFormat::plain(type)),
      threads(config.teams * format.team),
      own_rows(config.teams * config.team_rows),
      end(0) {
  const int granule = std::max(format.n, format.k);
  widths = {static_cast<int>(round_up(key_size, granule)),
            static_cast<int>(round_up(value_size, granule))};
  auto take = [&](int packs) { return std::exchange(end, end + packs); };
  const bool gradient = pass != AttentionPass::Forward;
  int staged = 0;
  for (int i = 0; i < 2; ++i) {
    const int packs = i == 0 || gradient ? format.packs(own_rows, widths[i], format.input) : 0;
    own[i] = config.holds_own ? 0 : take(packs);
    staged = std::max(staged, packs);
    streamed[i] = take(format.packs(config.streamed_rows, widths[i], format.input));
  }
  end = std::max(end, staged);
  for (int& start : statistics) start = take(gradient ? queries() / 4 : 0);
  counting = take(counted() / 4);
  const bool in_registers = works_in_registers(format, capabilities);
  weights_packs =
      in_registers ? 0 : format.packs(config.team_rows, config.streamed_rows, format.input);
  weights = take(config.teams * weights_packs);
  scratch_packs = format.packs(format.m, format.n, format.accumulator);
  if (in_registers) {
    scratch = 0;  // needed only for the results, when the inputs are done with
    end = std::max(end, config.teams * scratch_packs);
  } else if (format.input == format.accumulator) {
    scratch = weights;
    scratch_packs = weights_packs;
  } else {
    scratch = take(config.teams * scratch_packs);
  }
}

bool AttentionLayout::fits(const Capabilities& capabilities) const {
  int columns = 2 * config.streamed_rows + widths[0];
  if (pass == AttentionPass::Forward) columns = config.streamed_rows + widths[1];
  if (pass == AttentionPass::KeyGradient) columns += widths[1];
  if (config.holds_own)
    columns += (widths[0] + (pass == AttentionPass::Forward ? 0 : widths[1])) / 2;
  return threads <= capabilities.workgroup_size && end * kPackBytes <= capabilities.shared_bytes &&
         config.team_rows * columns / format.team <= kMostAccumulators;
}

std::vector<Candidate> attention_candidates(const Node& node, const Capabilities& capabilities) {
  const bool gradient = node.primitive.kind == PrimitiveKind::AttentionGrad;
  const Operand* inputs = &node.inputs[gradient ? kAttentionGradInputs : 0];
  return candidates_for(gradient, inputs[0].dtype, inputs[0].layout.sizes.back(),
                        inputs[2].layout.sizes.back(), capabilities);
}

bool fits_attention(const Capabilities& capabilities, DType type, int64_t key_size,
                    int64_t value_size) {
  return std::max(key_size, value_size) <= kLargestHead &&
         !candidates_for(false, type, key_size, value_size, capabilities).empty() &&
         !candidates_for(true, type, key_size, value_size, capabilities).empty();
}

}  // namespace anydnn::kernels
