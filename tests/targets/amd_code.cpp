#include "targets/amd_code.h"

#include <algorithm>
#include <map>
#include <sstream>

namespace anydnn::targets {
namespace {

using Edges = std::vector<std::vector<size_t>>;

bool is_multiply_add(std::string_view mnemonic) {
  constexpr std::string_view kNames[] = {"v_fma_f32", "v_fmac_f32",   "v_mad_f32",
                                         "v_mac_f32", "v_pk_fma_f32", "v_dual_fmac_f32"};
  return std::ranges::any_of(kNames, [&](auto name) { return mnemonic.starts_with(name); });
}

std::vector<bool> reachable_from(size_t start, const Edges& edges) {
  std::vector<bool> seen(edges.size());
  for (std::vector<size_t> open = edges[start]; !open.empty();) {
    const size_t at = open.back();
    open.pop_back();
    if (seen[at]) continue;
    seen[at] = true;
    open.insert(open.end(), edges[at].begin(), edges[at].end());
  }
  return seen;
}

}  // namespace

void count_instructions(std::string_view listing, Figures& figures) {
  struct Instruction {
    std::string mnemonic, operand;
  };
  std::vector<Instruction> code;
  std::map<std::string, size_t> labels;
  std::istringstream lines{std::string(listing)};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('\t')) {
      Instruction& instruction = code.emplace_back();
      std::istringstream(line) >> instruction.mnemonic >> instruction.operand;
    } else {
      labels[line.substr(0, line.find(':'))] = code.size();
    }
  }

  Edges next(code.size() + 1), previous(code.size() + 1);
  auto link = [&](size_t from, size_t to) {
    next[from].push_back(to);
    previous[to].push_back(from);
  };
  std::vector<size_t> heads;  // every loop has a branch backwards
  for (size_t i = 0; i < code.size(); ++i) {
    const auto& [mnemonic, operand] = code[i];
    figures.matrix_instructions += mnemonic.starts_with("v_wmma") || mnemonic.starts_with("v_mfma");
    if (mnemonic != "s_branch" && mnemonic != "s_endpgm") link(i, i + 1);
    if (mnemonic != "s_branch" && !mnemonic.starts_with("s_cbranch")) continue;
    link(i, labels.at(operand));
    if (labels.at(operand) <= i) heads.push_back(labels.at(operand));
  }

  for (size_t head : heads) {
    const std::vector<bool> after = reachable_from(head, next);
    const std::vector<bool> before = reachable_from(head, previous);
    int instructions = 0, multiply_adds = 0;
    for (size_t i = 0; i < code.size(); ++i) {
      if (!after[i] || !before[i]) continue;
      ++instructions;
      multiply_adds += is_multiply_add(code[i].mnemonic);
    }
    if (multiply_adds <= figures.loop_multiply_adds) continue;
    figures.loop_instructions = instructions;
    figures.loop_multiply_adds = multiply_adds;
  }
}

}  // namespace anydnn::targets
