// The operations that PyTorch builds all else on: allocation, views, copies and reading a value.
#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include "device/copy.h"
#include "device/storage.h"

namespace anydnn_torch {
namespace {

using std::optional;

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

c10::ScalarType checked_type(optional<c10::ScalarType> given, optional<bool> pinned) {
  TORCH_CHECK(!pinned.value_or(false), "Only dense CPU tensors can be pinned");
  const c10::ScalarType type = c10::dtype_or_default(given);
  TORCH_CHECK_TYPE(library_type(type) != ANYDNN_NO_DTYPE, "anydnn has no ", type, " tensors");
  if (type == c10::kDouble) op<"empty">(Dims{0}, ANYDNN_FLOAT64, open_device(-1));  // may refuse
  return type;
}

/// Under torch.use_deterministic_algorithms, new memory holds NaN or a type's largest integer.
at::Tensor initialised(at::Tensor tensor) {
  const at::Context& context = at::globalContext();
  if (!context.deterministicAlgorithms() || !context.deterministicFillUninitializedMemory()) {
    return tensor;
  }
  const c10::ScalarType type = tensor.scalar_type();
  const at::Tensor all =
      tensor.as_strided({static_cast<int64_t>(tensor.storage().nbytes() / tensor.itemsize())}, {1});
  if (tensor.is_floating_point()) {
    op<"fill_">(array_of(all), std::numeric_limits<double>::quiet_NaN());
  } else {
    op<"fill_">(array_of(all),
                UINT64_MAX >> (64 - 8 * tensor.itemsize() + c10::isSignedType(type)));
  }
  return tensor;
}

at::Tensor empty(c10::IntArrayRef shape, optional<c10::ScalarType> type, optional<c10::Layout>,
                 optional<c10::Device> device, optional<bool> pinned,
                 optional<c10::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return initialised(at::detail::empty_generic(shape, device_allocator(), kKeys,
                                               checked_type(type, pinned), format));
}

at::Tensor empty_strided(c10::IntArrayRef shape, c10::IntArrayRef strides,
                         optional<c10::ScalarType> type, optional<c10::Layout>,
                         optional<c10::Device> device, optional<bool> pinned) {
  const c10::OptionalDeviceGuard guard(device);
  return initialised(at::detail::empty_strided_generic(shape, strides, device_allocator(), kKeys,
                                                       checked_type(type, pinned)));
}

/// Gives a tensor a new layout, row-major if there are no strides, and its storage room for it.
void lay_out(const at::Tensor& self, c10::IntArrayRef shape, c10::IntArrayRef strides) {
  at::detail::check_size_nonnegative(shape);
  const Dims row_major = row_major_strides(shape);
  if (strides.empty()) strides = row_major;
  const size_t bytes =
      at::detail::computeStorageNbytes(shape, strides, self.itemsize(), self.storage_offset());
  if (bytes > self.storage().nbytes() && c10::multiply_integers(shape) > 0) {
    resize_storage(*self.storage().unsafeGetStorageImpl(), bytes);
  }
  self.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides);
}

const at::Tensor& resize(const at::Tensor& self, c10::IntArrayRef shape,
                         optional<c10::MemoryFormat> format) {
  TORCH_CHECK(format != c10::MemoryFormat::Preserve, "Unsupported memory format", *format);
  if (self.sizes() != shape) lay_out(self, shape, {});
  if (format) self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  return self;  // NOLINT(bugprone-return-const-ref-from-parameter): the schema's signature
}

at::Tensor& set_storage(at::Tensor& self, c10::Storage storage, int64_t offset,
                        c10::IntArrayRef shape, c10::IntArrayRef strides) {
  at::native::checkSetStorage(self, std::move(storage), offset, shape, strides);
  self.unsafeGetTensorImpl()->set_storage_offset(offset);
  lay_out(self, shape, strides);
  return self;
}

at::Tensor& set_empty(at::Tensor& self) {
  return at::native::set_tensor_(self, self.new_empty({0}));
}

at::Tensor& copy_to(at::Tensor& self, const at::Tensor& source, bool) {
  copy_tensor(self, source);
  return self;
}

at::Tensor copy_from(const at::Tensor& source, const at::Tensor& target, bool) {
  copy_tensor(target, source);
  return target;
}

at::Tensor copy_from_and_resize(const at::Tensor& source, const at::Tensor& target) {
  return copy_from(source, target.resize_(source.sizes()), false);
}

c10::Scalar read_scalar(const at::Tensor& self) {
  TORCH_CHECK(self.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
  const Array first = array_of(self.dim() == 0 ? self : self.as_strided({}, {}));
  if (first.dtype() == ANYDNN_BOOL) return first.item<uint8_t>(ANYDNN_BOOL) != 0;
  if (first.dtype() == ANYDNN_FLOAT64) return first.item<double>(ANYDNN_FLOAT64);
  if (is_floating(first.dtype())) return first.item<float>(ANYDNN_FLOAT32);
  return first.item<int64_t>(ANYDNN_INT64);
}

/// Lets Module.to() move a parameter in place, so that tied weights and optimisers keep it.
bool can_swap_data(const at::Tensor& self, const at::Tensor& other) {
  const auto is_ordinary = [](const at::Tensor& tensor) {
    return tensor.key_set().has(c10::DispatchKey::Dense) && !tensor.is_meta();
  };
  return self.key_set() == other.key_set() || (is_ordinary(self) && is_ordinary(other));
}

at::Tensor clone_now(const at::Tensor& self) { return self.clone(); }
void record_stream(at::Tensor&, c10::Stream) {}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("empty.memory_format", TORCH_FN(empty));
  m.impl("empty_strided", TORCH_FN(empty_strided));
  m.impl("resize_", TORCH_FN(resize));
  m.impl("set_", TORCH_FN(set_empty));
  m.impl("set_.source_Storage", TORCH_FN(at::native::set_));
  m.impl("set_.source_Storage_storage_offset", TORCH_FN(set_storage));
  m.impl("set_.source_Tensor", TORCH_FN(at::native::set_tensor_));
  m.impl("is_set_to", TORCH_FN(at::native::is_set_to));
  m.impl("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  m.impl("view", TORCH_FN(at::native::view));
  m.impl("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  m.impl("unfold", TORCH_FN(at::native::unfold));
  m.impl("copy_", TORCH_FN(copy_to));
  m.impl("_copy_from", TORCH_FN(copy_from));
  m.impl("_copy_from_and_resize", TORCH_FN(copy_from_and_resize));
  m.impl("_lazy_clone", TORCH_FN(clone_now));
  m.impl("_local_scalar_dense", TORCH_FN(read_scalar));
  m.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_swap_data));
  m.impl("record_stream", TORCH_FN(record_stream));
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, m) {
  m.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_swap_data));
}

}  // namespace anydnn_torch
