// PyTorch's tensors and storages as the library's arrays, and back.
#pragma once

#include <ATen/core/TensorBase.h>

#include "device/devices.h"
#include "device/layouts.h"

namespace anydnn_torch {

/// ANYDNN_NO_DTYPE for a type that the library lacks.
anydnn_dtype library_type(c10::ScalarType type);
c10::ScalarType aten_type(anydnn_dtype type);
inline Layout layout_of(const at::TensorBase& tensor) {
  return {tensor.sizes(), tensor.strides(), tensor.storage_offset()};
}

c10::Allocator* device_allocator();
void resize_storage(c10::StorageImpl& storage, size_t bytes);

/// The tensor's elements. The array is theirs until the next array_of() on the same storage.
Array array_of(const at::TensorBase& tensor);
/// The same, after moving the elements to channels-last order if the tensor has them all.
Array channels_last_array_of(const at::TensorBase& tensor);
/// The storage's bytes in order, as a vector of whichever type they were last used in.
Array contents_of(const c10::StorageImpl& storage);

/// Whether the tensor shows each byte of its storage once.
bool fills_storage(const at::TensorBase& tensor);
/// The library's storages that tensors hold already.
using Taken = c10::SmallVector<uint64_t, 8>;
/// The array, or a copy of it, as the one owner of a whole storage, which is then taken too.
Array exclusive(Array array, Taken& taken);
/// Whether the tensor fills a storage that nothing has used yet.
bool is_blank(const at::TensorBase& tensor);
/// Makes `array`, which nothing else may hold, the contents of a blank storage. PyTorch sees its
/// elements at `strides`.
void adopt(const c10::StorageImpl& storage, Array array, Ints strides);
/// Gives the tensor new values of its own shape.
void overwrite(const at::TensorBase& tensor, const Array& values, Taken& taken);
/// A new tensor that has adopted `array`.
at::TensorBase tensor_of(Array array, Ints strides, c10::DeviceIndex device);
/// The present values of a tensor that fills its storage, for reading. They are copied only if the
/// tensor is written to later.
at::TensorBase snapshot_of(const at::TensorBase& tensor);
/// Says that something else holds the tensor's array too, and must not see later writes.
void lend(const at::TensorBase& tensor);
/// Must come before a tensor is written to.
void spare_snapshots(const at::TensorBase& tensor);
/// Whether that has happened.
bool was_written(const at::TensorBase& tensor);

/// Whether array_of() shows all there is to the tensor: no subclass or wrapper.
bool is_plain(const at::TensorBase& tensor);
/// False under tracers, dispatch modes, function transforms and forward-mode gradients.
bool is_plain_thread();
/// Passes torch.use_deterministic_algorithms on to the library, and returns it.
bool follow_determinism();

}  // namespace anydnn_torch
