#include "kernels/attention/layout.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/integers.h"
#include "kernels/attention/attention.h"
#include "kernels/families.h"

namespace anydnn::kernels {
namespace {

constexpr int kMostAccumulators = 192;  // per thread
constexpr int kOtherRegisters = 40;     // factors, statistics and indices
constexpr int64_t kLargestHead = 256;

TileFormat format_for(const AttentionConfig& config, DType type, const Capabilities& capabilities) {
  TileFormat format = format_of(capabilities, config.matrix_units, type);
  if (config.team_threads > 0) format.team = config.team_threads;
  return format;
}

std::vector<Candidate> candidates_for(bool gradient, DType type, int64_t key_size,
                                      int64_t value_size, const Capabilities& capabilities) {
  std::vector<AttentionPass> passes = {AttentionPass::Forward};
  if (gradient) passes = {AttentionPass::QueryGradient, AttentionPass::KeyGradient};
  std::vector<Candidate> result;
  std::vector<int> excess;  // of each one's registers over the budget
  auto consider_all = [&](bool matrix_units) {
    const Start start = start_of(capabilities, matrix_units);
    for (AttentionConfig config : start.attention) {
      config.matrix_units = matrix_units;
      bool fits = true;
      int registers = start.registers;
      for (AttentionPass pass : passes) {
        const AttentionLayout layout(config, pass, type, key_size, value_size, capabilities);
        fits &= layout.fits(capabilities);
        registers = std::max(registers, layout.registers());
      }
      if (!fits) continue;
      result.push_back(std::bit_cast<Candidate>(config));
      excess.push_back(registers - start.registers);
    }
  };
  if (TileFormat::on_matrix_units(type, capabilities)) consider_all(true);
  if (result.empty()) consider_all(false);
  if (!result.empty()) {
    const auto first = result.begin() + (std::ranges::min_element(excess) - excess.begin());
    std::rotate(result.begin(), first, first + 1);
  }
  return result;
}

}  // namespace

AttentionLayout::AttentionLayout(const AttentionConfig& config, AttentionPass pass, DType type,
                                 int64_t key_size, int64_t value_size,
                                 const Capabilities& capabilities)
    : config(config),
      pass(pass),
      format(format_for(config, type, capabilities)),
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

int AttentionLayout::accumulators() const {
  int columns = 2 * config.streamed_rows + widths[0];
  if (pass == AttentionPass::Forward) columns = config.streamed_rows + widths[1];
  if (pass == AttentionPass::KeyGradient) columns += widths[1];
  return config.team_rows * columns / format.team;
}

int AttentionLayout::held_elements() const {
  if (!config.holds_own) return 0;
  return config.team_rows * (widths[0] + (pass == AttentionPass::Forward ? 0 : widths[1])) /
         format.team;
}

int AttentionLayout::registers() const {
  const int staged = config.streamed_rows * (widths[0] + widths[1]) / per_pack(format.input);
  // Compilers keep several forms of the scores at once, and load far ahead for them.
  const int scores = config.team_rows * config.streamed_rows / format.team;
  // A pair of held halves may be in two threads.
  return accumulators() + 3 * scores + held_elements() + staged * (kPackBytes / 4) / threads +
         kOtherRegisters;
}

bool AttentionLayout::fits(const Capabilities& capabilities) const {
  return config.team_rows % format.m == 0 && threads <= capabilities.workgroup_size &&
         end * kPackBytes <= capabilities.shared_bytes &&
         accumulators() + held_elements() / 2 <= kMostAccumulators;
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
