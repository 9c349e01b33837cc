#include "kernels/gemm/repack.h"

#include "core/integers.h"
#include "kernels/program/program.h"
#include "kernels/tile/tiles.h"

namespace anydnn::kernels {
namespace {

/// A copy pays when each element is used this often, and the product dwarfs one more launch.
constexpr int64_t kFewestUses = 128;
constexpr int64_t kFewestElements = 1 << 14;

/// Writes `source`, cast, to `target`.
void copy(const Operand& source, const Operand& target, Lowering& lowering) {
  lower_map({.sizes = target.layout.sizes,
             .steps = {{.dtype = source.dtype, .operand = source},
                       {.kind = StepKind::Map, .dtype = target.dtype, .args = {0, -1, -1}}},
             .stores = {{target, 1}}},
            lowering);
  lowering.launches.back().waits = false;
}

void align(MatrixView& factor, int64_t uses, Lowering& lowering) {
  if (factor.rows.size() != 1 || factor.columns.size() != 1) return;
  const bool transposed = factor.columns[0].stride != 1 && factor.rows[0].stride == 1;
  MatrixView view = transposed ? factor.transposed() : factor;
  const DType type = view.operand.dtype;
  if (size_of(type) != 2 || view.run_length(2) > 1 || uses < kFewestUses) return;

  Operand source = view.operand;
  source.layout = {.offset = source.layout.offset};
  std::vector<Digit*> moving;
  for (Digits* digits : {&view.batch, &view.rows, &view.columns}) {
    for (Digit& digit : *digits) {
      if (digit.stride == 0 && digits == &view.batch) continue;
      source.layout.sizes.push_back(digit.size);
      source.layout.strides.push_back(digit.stride);
      moving.push_back(&digit);
    }
  }
  Dims padded = source.layout.sizes;
  const int64_t columns = padded.back();
  padded.back() = round_up(columns, per_pack(type));
  if (padded.product() < kFewestElements ||
      padded.product() * size_of(type) > lowering.capabilities.largest_allocation) {
    return;
  }

  view.operand = lowering.scratch(type, padded);
  for (int i = 0; i < padded.size(); ++i) *moving[i] = {padded[i], view.operand.layout.strides[i]};
  Operand body = view.operand, tail = view.operand;
  body.layout.sizes.back() = tail.layout.offset = columns;
  tail.layout.sizes.back() -= columns;
  copy(source, body, lowering);
  if (tail.layout.numel() > 0) {
    const Layout zeros{tail.layout.sizes, Dims::filled(padded.size(), 0)};
    copy({OperandKind::Index, DType::Int32, -1, zeros}, tail, lowering);
  }
  factor = transposed ? view.transposed() : view;
}

}  // namespace

void align_factors(Product& product, Lowering& lowering) {
  align(product.left, product.n(), lowering);
  align(product.right, product.m(), lowering);
}

}  // namespace anydnn::kernels
