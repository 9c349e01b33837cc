#pragma once

#include "kernels/lower.h"

namespace anydnn::kernels {

/// For Attention and AttentionGrad.
std::vector<Candidate> attention_candidates(const Node& node, const Capabilities& capabilities);
void lower_attention(const Node& node, const Candidate& candidate, Lowering& lowering);

}  // namespace anydnn::kernels
