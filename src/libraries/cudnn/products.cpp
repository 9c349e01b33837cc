#include "libraries/cudnn/graph.h"
#include "libraries/matrices.h"

namespace anydnn::libraries::cudnn {

void add_convolution(Graph& graph, const Problem& problem) {
  const PrimitiveKind kind = problem.task.anchor->primitive.kind;
  const Convolution convolution(*problem.task.anchor);
  const Tensor x = graph.operand(convolution.x), w = graph.operand(convolution.w);
  if (!problem.bias) return graph.convolve(kind, convolution, x, w, graph.operand(convolution.y));
  const Tensor sums = graph.between(convolution.y.layout);
  graph.convolve(kind, convolution, x, w, sums);

  Operand bias = *problem.bias;
  const int64_t channels = bias.layout.numel();
  bias.layout.sizes = Dims::filled(sums.layout.rank(), 1);
  bias.layout.strides = Dims::filled(sums.layout.rank(), channels);
  bias.layout.sizes[1] = channels;
  bias.layout.strides[1] = 1;
  const Tensor term = graph.operand(bias);
  graph.pointwise(Pointwise::Add, {sums, term}, graph.operand(convolution.y));
}

void add_matmul_with_bias(Graph& graph, const Problem& problem) {
  const Node& node = *problem.task.anchor;
  const auto [batches, m, n, k, a, b] = Matrices::of(node).value();
  auto matrix = [&](Operand operand, int64_t rows, int64_t columns, Matrices::Factor factor) {
    operand.layout.sizes = {1, rows, columns};
    operand.layout.strides = factor.transposed ? Dims{factor.leading * columns, 1, factor.leading}
                                               : Dims{factor.leading * rows, factor.leading, 1};
    return graph.operand(operand);
  };
  const Tensor left = matrix(node.inputs[0], m, k, a), right = matrix(node.inputs[1], k, n, b);
  const Tensor sums = graph.matmul(left, right, graph.between(Layout::contiguous({1, m, n})));
  const Tensor bias = matrix(*problem.bias, 1, n, {false, n});
  graph.pointwise(Pointwise::Add, {sums, bias}, matrix(node.outputs[0], m, n, {false, n}));
}

}  // namespace anydnn::libraries::cudnn
