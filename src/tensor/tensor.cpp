#include "anydnn/tensor.h"

#include <algorithm>

#include "tensor/function.h"
#include "tensor/history.h"

namespace anydnn {
namespace {

TensorImpl& checked(const Tensor& tensor) {
  require(tensor.defined(), "the tensor is undefined");
  return *tensor.impl();
}

ops::Array array_of(const Tensor& tensor) { return static_cast<ops::Array&>(checked(tensor)); }

template <typename T>
T read_one(const Tensor& tensor) {
  T value;
  tensor.read_as(dtype_of<T>(), std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

}  // namespace

const Dims& Tensor::shape() const { return checked(*this).shape(); }
const Dims& Tensor::strides() const { return checked(*this).layout.strides; }
int64_t Tensor::offset() const { return checked(*this).layout.offset; }
DType Tensor::dtype() const { return checked(*this).dtype; }
Device Tensor::device() const { return Device(*checked(*this).device); }
bool Tensor::is_contiguous() const { return checked(*this).layout.is_contiguous(); }

int64_t Tensor::size(int dim) const {
  require(dim >= -rank() && dim < rank(), "size: dimension {} is out of range for the shape {}",
          dim, shape());
  return impl_->size(dim);
}

void Tensor::read(std::span<std::byte> destination) const { read_as(dtype(), destination); }

void Tensor::read_as(DType type, std::span<std::byte> destination) const {
  require(destination.size() == numel() * size_of(type),
          "read: the shape {} in {} takes {} bytes, but the destination has {}", shape(), type,
          numel() * size_of(type), destination.size());
  const ops::Array source =
      device().supports(type) ? array_of(*this) : ops::transfer(*impl_, Device("cpu").impl());
  ops::download(ops::arrange(source, Layout::contiguous(shape()), type), destination);
}

Scalar Tensor::scalar() const {
  require(numel() == 1, "item: expected one element, but the shape is {}", shape());
  if (dtype() == DType::Bool) return read_one<uint8_t>(*this) != 0;
  if (dtype() == DType::Float64) return read_one<double>(*this);
  if (is_floating(dtype())) return read_one<float>(*this);
  return read_one<int64_t>(*this);
}

bool Tensor::requires_grad() const { return ops::requires_grad(checked(*this)); }

Tensor Tensor::set_requires_grad(bool enabled) const {
  if (requires_grad() == enabled) return *this;
  require(enabled || impl_->collects_grad,
          "set_requires_grad: the tensor is not a leaf; use detach() to cut off its history");
  require(is_floating(dtype()),
          "set_requires_grad: only floating-point tensors have gradients, got {}", dtype());
  impl_->collects_grad = enabled;
  impl_->hides_writes = false;
  impl_->edge = {};
  impl_->base = nullptr;
  ++impl_->revision;
  return *this;
}

Tensor Tensor::grad() const {
  const std::scoped_lock lock(ops::history_mutex());
  const Tensor& gradient = checked(*this).grad;
  if (gradient.defined()) graph::Draft::note_gradient(gradient.impl()->storage);
  return gradient;
}

void Tensor::set_grad(const Tensor& gradient) const {
  if (gradient.defined()) {
    require(
        gradient.shape() == shape() && gradient.dtype() == dtype() && gradient.device() == device(),
        "set_grad: the tensor is {} {} on {}, but the gradient is {} {} on {}", dtype(), shape(),
        device().id(), gradient.dtype(), gradient.shape(), gradient.device().id());
  }
  const std::scoped_lock lock(ops::history_mutex());
  checked(*this).grad = gradient.defined() ? gradient.detach() : Tensor();
}

Tensor Tensor::detach() const { return ops::wrap(array_of(*this)); }

void Tensor::set_data(const Tensor& source) const {
  require(!requires_grad() || impl_->collects_grad, "set_data: the tensor is not a leaf");
  require(!impl_->collects_grad || is_floating(source.dtype()),
          "set_data: a leaf that requires a gradient cannot become {}", source.dtype());
  // A gradient follows its tensor to the new type and device.
  Tensor gradient = grad();
  if (gradient.defined() && gradient.shape() == source.shape() && is_floating(source.dtype())) {
    ops::Array moved = array_of(gradient);
    if (size_of(source.dtype()) < size_of(moved.dtype)) moved = ops::cast(moved, source.dtype());
    if (gradient.device() != source.device()) moved = ops::transfer(moved, source.device().impl());
    gradient = ops::wrap(ops::cast(moved, source.dtype()));
  } else {
    gradient = {};
  }
  const std::scoped_lock lock(ops::history_mutex());
  static_cast<ops::Array&>(*impl_) = array_of(source);
  impl_->base = nullptr;
  impl_->hides_writes = false;
  impl_->leaf_node.reset();
  impl_->grad = gradient;
  ++ops::data_replacements;
}

Tensor from_bytes(std::span<const std::byte> data, const Dims& shape, DType type,
                  Device device) try {
  ops::check_shape(shape);
  require(data.size() == shape.product() * size_of(type),
          "the shape {} in {} takes {} bytes, but the data has {}", shape, type,
          shape.product() * size_of(type), data.size());
  const Layout layout = Layout::contiguous(shape);
  if (type == DType::Bool && std::ranges::any_of(data, [](auto b) { return b > std::byte{1}; })) {
    return ops::wrap(ops::cast(ops::upload(data, layout, DType::UInt8, device.impl()), type));
  }
  return ops::wrap(ops::upload(data, layout, type, device.impl()));
} catch (const Error& error) {
  fail(error.kind(), "from_bytes: {}", error.what());
}

}  // namespace anydnn
