#include "libraries/cudnn/graph.h"

namespace anydnn::libraries::cudnn {
namespace {

constexpr int64_t kFullAlignment = 16;

Layout scalar_layout() { return Layout::contiguous({1, 1, 1, 1}); }

}  // namespace

DataType type_of(DType type) {
  if (type == DType::Float16) return DataType::Float16;
  return type == DType::BFloat16 ? DataType::BFloat16 : DataType::Float32;
}

Tensor Graph::tensor(const Layout& layout, DataType type, int64_t alignment,
                     std::optional<Attribute> flag) {
  Descriptor descriptor(api_, Kind::Tensor);
  descriptor.set(Attribute::TensorType, Element::DataType, type)
      .set(Attribute::TensorSizes, layout.sizes)
      .set(Attribute::TensorStrides, layout.strides)
      .set(Attribute::TensorId, Element::Int64, ++last_id_)
      .set(Attribute::TensorAlignment, Element::Int64, alignment);
  if (flag) descriptor.set(*flag, Element::Boolean, true);
  return {descriptor.finalize(), layout};
}

Tensor Graph::operand(const Operand& operand) {
  const Tensor result =
      operand.kind == OperandKind::Scalar
          ? tensor(scalar_layout(), DataType::Float32, kFullAlignment, Attribute::TensorIsByValue)
          : tensor(operand.layout, type_of(operand.dtype), alignment_of(operand), {});
  operand_ids_.push_back(last_id_);
  recipe.operands.push_back(operand);
  return result;
}

Tensor Graph::constant(float value) {
  const Tensor result =
      tensor(scalar_layout(), DataType::Float32, kFullAlignment, Attribute::TensorIsByValue);
  constant_ids_.push_back(last_id_);
  constants_.push_back(value);
  return result;
}

Tensor Graph::between(const Layout& layout, DataType type) {
  return tensor(layout, type, kFullAlignment, Attribute::TensorIsVirtual);
}

Descriptor Graph::mode_of(Pointwise mode) const {
  return Descriptor(api_, Kind::Pointwise)
      .set(Attribute::PointwiseMode, Element::PointwiseMode, mode)
      .set(Attribute::PointwisePrecision, Element::DataType,
           mode == Pointwise::GreaterEqual ? DataType::Boolean : DataType::Float32);
}

Tensor Graph::add_pointwise(Descriptor mode, const std::vector<Tensor>& inputs, Tensor result) {
  constexpr Attribute kPorts[] = {Attribute::PointwiseX, Attribute::PointwiseB,
                                  Attribute::PointwiseCondition};
  Descriptor operation(api_, Kind::PointwiseOperation);
  operation.set(Attribute::PointwiseDescriptor, mode.finalize())
      .set(Attribute::PointwiseY, result.descriptor);
  for (size_t i = 0; i < inputs.size(); ++i) operation.set(kPorts[i], inputs[i].descriptor);
  operations_.push_back(operation.finalize());
  return result;
}

Tensor Graph::pointwise(Pointwise mode, const std::vector<Tensor>& inputs, Tensor result) {
  return add_pointwise(mode_of(mode), inputs, std::move(result));
}

Tensor Graph::map(Pointwise mode, const std::vector<Tensor>& inputs) {
  return pointwise(mode, inputs, between(Layout::contiguous(inputs[0].layout.sizes)));
}

Tensor Graph::index(const Tensor& like, int64_t axis) {
  return add_pointwise(
      mode_of(Pointwise::Index).set(Attribute::PointwiseAxis, Element::Int64, axis), {like},
      between(like.layout, DataType::Int32));
}

Tensor Graph::matmul(const Tensor& a, const Tensor& b, Tensor result) {
  Descriptor matmul(api_, Kind::Matmul);
  matmul.set(Attribute::MatmulPrecision, Element::DataType, DataType::Float32).finalize();
  operations_.push_back(Descriptor(api_, Kind::MatmulOperation)
                            .set(Attribute::MatmulA, a.descriptor)
                            .set(Attribute::MatmulB, b.descriptor)
                            .set(Attribute::MatmulC, result.descriptor)
                            .set(Attribute::MatmulDescriptor, matmul)
                            .finalize());
  return result;
}

Tensor Graph::reduce(Reduction op, const Tensor& x, Tensor result) {
  Descriptor reduction(api_, Kind::Reduction);
  reduction.set(Attribute::ReductionPrecision, Element::DataType, DataType::Float32)
      .set(Attribute::ReductionOperator, Element::ReductionOperator, op)
      .finalize();
  operations_.push_back(Descriptor(api_, Kind::ReductionOperation)
                            .set(Attribute::ReductionDescriptor, reduction)
                            .set(Attribute::ReductionX, x.descriptor)
                            .set(Attribute::ReductionY, result.descriptor)
                            .finalize());
  return result;
}

Tensor Graph::reshape(const Tensor& x, Tensor result) {
  operations_.push_back(Descriptor(api_, Kind::ReshapeOperation)
                            .set(Attribute::ReshapeX, x.descriptor)
                            .set(Attribute::ReshapeY, result.descriptor)
                            .finalize());
  return result;
}

void Graph::convolve(PrimitiveKind kind, const Convolution& window, const Tensor& x,
                     const Tensor& w, const Tensor& y) {
  Descriptor convolution(api_, Kind::Convolution);
  convolution.set(Attribute::ConvolutionPrecision, Element::DataType, DataType::Float32)
      .set(Attribute::ConvolutionMode, Element::ConvolutionMode, kCrossCorrelation)
      .set(Attribute::ConvolutionRank, Element::Int64, int64_t{window.stride.size()})
      .set(Attribute::ConvolutionPaddingsBefore, window.padding)
      .set(Attribute::ConvolutionPaddingsAfter, window.padding)
      .set(Attribute::ConvolutionDilations, window.dilation)
      .set(Attribute::ConvolutionStrides, window.stride)
      .finalize();

  std::pair form(Kind::ForwardOperation, Attribute::ForwardAlpha);
  if (kind == PrimitiveKind::ConvInputGrad)
    form = {Kind::InputGradientOperation, Attribute::InputGradientAlpha};
  if (kind == PrimitiveKind::ConvWeightGrad)
    form = {Kind::WeightGradientOperation, Attribute::WeightGradientAlpha};
  auto after_alpha = [&](int places) { return Attribute{static_cast<int>(form.second) + places}; };
  operations_.push_back(Descriptor(api_, form.first)
                            .set(form.second, Element::Float, 1.0f)
                            .set(after_alpha(1), Element::Float, 0.0f)
                            .set(after_alpha(2), convolution)
                            .set(after_alpha(3), w.descriptor)
                            .set(after_alpha(4), x.descriptor)
                            .set(after_alpha(5), y.descriptor)
                            .finalize());
}

Descriptor Graph::finish(void* handle) const {
  return Descriptor(api_, Kind::Graph)
      .set_all(Attribute::GraphOperations, operations_)
      .set(Attribute::GraphHandle, Element::Handle, handle)
      .finalize();
}

Graph::Bindings Graph::bindings() const {
  Bindings result{operand_ids_, constants_};
  result.ids.insert(result.ids.end(), constant_ids_.begin(), constant_ids_.end());
  return result;
}

}  // namespace anydnn::libraries::cudnn
