#pragma once

#include "kernels/lower.h"

namespace anydnn::kernels {

void lower_scan(const Node& node, Lowering& lowering);
void lower_sort(const Node& node, Lowering& lowering);
/// Scatter and ScatterAdd.
void lower_scatter(const Node& node, Lowering& lowering);

}  // namespace anydnn::kernels
