// cuDNN has its fused attention kernels only for graphs of exactly these forms.
#include <algorithm>
#include <cmath>

#include "libraries/cudnn/graph.h"
#include "libraries/sketch.h"

namespace anydnn::libraries::cudnn {
namespace {

constexpr int kUnmaskedInputs = 6, kScale = 3;
constexpr int kQueries = 2, kFeatures = 3;  // axes
constexpr int64_t kMostFeatures = 128, kElementsPerVector = 8;

Layout transposed(Layout layout) {
  std::swap(layout.sizes[kQueries], layout.sizes[kFeatures]);
  std::swap(layout.strides[kQueries], layout.strides[kFeatures]);
  return layout;
}

Operand transposed(Operand operand) {
  operand.layout = transposed(operand.layout);
  return operand;
}

/// Contiguous, and like `layout` but for its last size.
Layout rows_of(const Layout& layout, int64_t length) {
  return Layout::contiguous({layout.sizes[0], layout.sizes[1], layout.sizes[kQueries], length});
}

/// [B, H, Lq] as [B, H, Lq, 1].
Operand as_column(Operand operand) {
  operand.layout.sizes.push_back(1);
  operand.layout.strides = Layout::contiguous(operand.layout.sizes).strides;
  return operand;
}

Tensor masked(Graph& graph, const Tensor& scores, bool causal) {
  if (!causal) return scores;
  const Tensor row = graph.index(scores, 2), column = graph.index(scores, 3);
  const Tensor allowed = graph.pointwise(Pointwise::GreaterEqual, {row, column},
                                         graph.between(scores.layout, DataType::Boolean));
  return graph.map(Pointwise::Select, {scores, graph.constant(-INFINITY), allowed});
}

/// cuDNN wants the forward output, but only to take its dot product with the output's gradient,
/// which we are given instead. So it gets the multiple of that gradient with the same product.
Task prepare_gradient(const Node& node, const Operand& output, const Operand& log_sum) {
  Sketch s(output.layout.sizes, 1);
  const int gradient = s.read(node.inputs[0]), zero = s.constant(0, DType::Float32);
  const int largest = s.reduce(ReduceOp::Max, s.map(MapOp::Abs, gradient));
  const int unit = s.map(MapOp::Div, gradient, largest);  // whose squares cannot underflow
  const int length = s.reduce(ReduceOp::Sum, s.map(MapOp::Mul, unit, unit));
  const int factor = s.map(MapOp::Div, s.map(MapOp::Div, s.read(node.inputs[3]), largest), length);
  s.store(output, s.map(MapOp::Where, s.map(MapOp::Equal, largest, zero), zero,
                        s.map(MapOp::Mul, unit, factor)));
  s.store(log_sum, s.map(MapOp::Add, s.read(node.inputs[1]), s.read(node.inputs[2])));
  return s.finish();
}

/// The gradient of keys or values: the transpose of `weights`, times `rows`.
void sum_over_queries(Graph& graph, const Tensor& weights, const Tensor& rows,
                      const Operand& result) {
  const Tensor flipped = graph.between(transposed(weights.layout), type_of(result.dtype));
  graph.reshape(weights, flipped);
  graph.matmul(flipped, rows, graph.operand(result));
}

}  // namespace

bool fits_attention(const Node& node) {
  const int first = node.primitive.kind == PrimitiveKind::Attention ? 0 : kAttentionGradInputs;
  if (node.primitive.dropout || node.inputs.size() != first + kUnmaskedInputs ||
      size_of(node.inputs[first].dtype) != 2) {
    return false;
  }
  // cuDNN would round each head's share of a gradient before it summed them.
  if (first > 0 && node.outputs[0].layout.sizes[1] != node.outputs[1].layout.sizes[1]) return false;
  auto fits = [](const Operand& operand) {
    const auto& [sizes, strides, offset] = operand.layout;
    if (operand.kind != OperandKind::Buffer) return true;
    if (sizes.size() == kFeatures) return operand.layout.is_contiguous();
    auto is_aligned = [](int64_t number) { return number > 0 && number % kElementsPerVector == 0; };
    return sizes[kQueries] > 1 && sizes[kFeatures] <= kMostFeatures &&
           is_aligned(sizes[kFeatures]) && offset % kElementsPerVector == 0 &&
           std::all_of(strides.begin(), strides.begin() + kFeatures, is_aligned);
  };
  return std::ranges::all_of(node.inputs, fits) && std::ranges::all_of(node.outputs, fits);
}

void add_attention(Graph& graph, const Node& node) {
  const Tensor q = graph.operand(node.inputs[0]), k = graph.operand(transposed(node.inputs[1]));
  const Tensor v = graph.operand(node.inputs[2]), scale = graph.operand(node.inputs[kScale]);
  const Layout square = rows_of(q.layout, v.layout.sizes[kQueries]), column = rows_of(q.layout, 1);

  const Tensor products = graph.matmul(q, k, graph.between(square));
  const Tensor scores =
      masked(graph, graph.map(Pointwise::Mul, {products, scale}), node.primitive.causal);
  const Tensor largest = graph.reduce(Reduction::Max, scores, graph.between(column));
  const Tensor powers = graph.map(Pointwise::Exp, {graph.map(Pointwise::Sub, {scores, largest})});
  const Tensor sum = graph.reduce(Reduction::Sum, powers, graph.between(column));
  const Tensor log = graph.map(Pointwise::Log, {sum});
  graph.pointwise(Pointwise::Add, {largest, log}, graph.operand(as_column(node.outputs[1])));
  const Tensor weights = graph.pointwise(Pointwise::Div, {powers, sum},
                                         graph.between(square, type_of(node.inputs[0].dtype)));
  graph.matmul(weights, v, graph.operand(node.outputs[0]));

  Sketch remainder(node.outputs[2].layout.sizes);  // which matters only under a mask
  remainder.store(node.outputs[2], remainder.constant(0, DType::Float32));
  graph.recipe.after.push_back(remainder.finish());
}

void add_attention_gradient(Graph& graph, const Node& node) {
  Recipe& recipe = graph.recipe;
  const std::span inputs = std::span(node.inputs).subspan(kAttentionGradInputs);
  Operand output = recipe.scratch(node.inputs[0].dtype, {node.inputs[0].layout.end()});
  output.layout = {node.inputs[0].layout.sizes, node.inputs[0].layout.strides};
  const Operand log_sum = recipe.scratch(DType::Float32, node.inputs[1].layout.sizes);
  recipe.before.push_back(prepare_gradient(node, output, log_sum));

  const Tensor q = graph.operand(inputs[0]), k = graph.operand(transposed(inputs[1]));
  const Tensor v = graph.operand(transposed(inputs[2])), scale = graph.operand(inputs[kScale]);
  const Tensor gradient = graph.operand(node.inputs[0]);
  const Layout square = rows_of(q.layout, k.layout.sizes[kFeatures]), column = rows_of(q.layout, 1);
  auto scratch = [&](const Dims& sizes) {
    return graph.operand(recipe.scratch(DType::Float32, sizes));
  };

  const Tensor terms = graph.map(Pointwise::Mul, {gradient, graph.operand(output)});
  const Tensor dot = graph.reduce(Reduction::Sum, terms, graph.between(column));
  const Tensor one = graph.constant(1);
  const Tensor delta = graph.pointwise(Pointwise::Mul, {dot, one}, scratch(column.sizes));

  const Tensor products = graph.matmul(q, k, graph.between(square));
  const Tensor scores = graph.map(Pointwise::Mul, {products, scale});
  const Tensor shifted = graph.map(Pointwise::Sub, {scores, graph.operand(as_column(log_sum))});
  const Tensor weights = graph.map(Pointwise::Exp, {masked(graph, shifted, node.primitive.causal)});
  sum_over_queries(graph, weights, gradient, node.outputs[2]);

  Tensor slopes = graph.matmul(gradient, v, graph.between(square));
  slopes = graph.map(Pointwise::Sub, {slopes, delta});
  slopes = graph.map(Pointwise::Mul, {slopes, weights});
  slopes = graph.map(Pointwise::Mul, {slopes, scale});
  sum_over_queries(graph, slopes, q, node.outputs[1]);

  const Tensor keys = graph.reshape(k, graph.between(inputs[1].layout));
  const Tensor sums = graph.matmul(slopes, keys, scratch(q.layout.sizes));
  graph.pointwise(Pointwise::Identity, {sums}, graph.operand(node.outputs[0]));
}

}  // namespace anydnn::libraries::cudnn
