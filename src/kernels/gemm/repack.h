#pragma once

#include "kernels/gemm/product.h"

namespace anydnn::kernels {

/// Copies a large matmul's 16-bit factors to padded scratch space if their rows are so misaligned
/// (an odd vocabulary, say) that they could only be read one element at a time.
void align_factors(Product& product, Lowering& lowering);

}  // namespace anydnn::kernels
