#include "device/copy.h"

#include "device/storage.h"

namespace anydnn_torch {
namespace {

bool is_ours(const at::Tensor& tensor) { return tensor.device().type() == kAnydnn; }

const c10::StorageImpl& storage_of(const at::Tensor& tensor) {
  return *tensor.storage().unsafeGetStorageImpl();
}

/// PyTorch copies a storage as a vector of bytes. Its contents can keep their type for that.
bool copy_storage(const at::Tensor& target, const at::Tensor& source) {
  const auto is_bytes = [](const at::Tensor& tensor) {
    return tensor.scalar_type() == c10::kByte && tensor.dim() == 1 && fills_storage(tensor);
  };
  if (!is_ours(source) || !is_bytes(source) || !is_bytes(target) ||
      target.numel() != source.numel() || (is_ours(target) && !is_blank(target))) {
    return false;
  }
  const Array contents = contents_of(storage_of(source));
  if (contents.info().storage_bytes != target.nbytes()) return false;
  if (is_ours(target)) {
    anydnn_device* device = open_device(target.device().index());
    adopt(storage_of(target),
          device == contents.device() ? op<"clone">(contents) : op<"transfer">(contents, device),
          Dims{1});
  } else {
    check(anydnn_tensor_read(contents.handle(), contents.dtype(), target.mutable_data_ptr(),
                             target.nbytes()));
  }
  return true;
}

void download(const at::Tensor& target, const at::Tensor& source) {
  if (target.dtype() != source.dtype() || target.sizes() != source.sizes() ||
      !target.is_non_overlapping_and_dense()) {
    const at::Tensor staged = target.new_empty(source.sizes(), source.scalar_type());
    download(staged, source);
    target.copy_(staged);
    return;
  }
  const Array ordered = op<"permute">(array_of(source), outermost_first(target.strides()));
  check(anydnn_tensor_read(ordered.handle(), ordered.dtype(), target.mutable_data_ptr(),
                           target.nbytes()));
}

void copy_to_device(const at::Tensor& target, const at::Tensor& source) {
  anydnn_device* device = open_device(target.device().index());
  spare_snapshots(target);
  const Array values =
      is_ours(source) ? array_of(source) : upload(source.to(target.scalar_type()), device);
  // A copy that keeps the order that PyTorch sees keeps the order in memory too.
  if (is_blank(target) && values.device() == device && target.sizes() == source.sizes() &&
      same_strides(target.sizes(), target.strides(), source.strides())) {
    adopt(storage_of(target),
          is_ours(source) ? op<"cast">(values, library_type(target.scalar_type())) : values,
          target.strides());
  } else {
    op<"copy_">(array_of(target), values);
  }
}

/// For ranks that the library does not take. The shapes are equal.
void copy_in_slices(const at::Tensor& target, const at::Tensor& source) {
  if (target.strides() == source.strides() && target.is_non_overlapping_and_dense()) {
    return copy_tensor(target.as_strided({target.numel()}, {1}),
                       source.as_strided({source.numel()}, {1}));
  }
  const Ints shape = target.sizes();
  const int64_t dim = std::ranges::min_element(shape) - shape.begin();
  for (int64_t i = 0; i < target.size(dim); ++i)
    copy_tensor(target.select(dim, i), source.select(dim, i));
}

/// The same elements without PyTorch's lazy negation.
at::Tensor as_stored(const at::Tensor& tensor) {
  at::Tensor alias = tensor.alias();
  alias._set_neg(false);
  return alias;
}

}  // namespace

Array upload(const at::Tensor& source, anydnn_device* device) {
  const at::Tensor dense = source.is_non_overlapping_and_dense() ? source : source.contiguous();
  const int64_t count = dense.numel();
  const anydnn_dtype type = library_type(dense.scalar_type());
  TORCH_CHECK_TYPE(type != ANYDNN_NO_DTYPE, "anydnn has no ", dense.scalar_type(), " tensors");
  anydnn_tensor* vector = nullptr;
  check(anydnn_tensor_from_host(dense.const_data_ptr(), dense.nbytes(), &count, 1, type, device,
                                &vector));
  return op<"as_strided">(Array(vector), Ints(dense.sizes()), Ints(dense.strides()), 0);
}

void copy_tensor(const at::Tensor& target, const at::Tensor& source) {
  TORCH_CHECK_NOT_IMPLEMENTED(!source.is_meta(), "Cannot copy out of meta tensor; no data!");
  if (target.is_meta() || target.is_same(source)) return;
  if (source._is_zerotensor()) {
    target.zero_();
  } else if (target.is_neg() || source.is_neg()) {
    const at::Tensor values = as_stored(source);
    copy_tensor(as_stored(target), target.is_neg() == source.is_neg() ? values : values.neg());
  } else if (!(is_ours(target) || target.is_cpu()) || !(is_ours(source) || source.is_cpu())) {
    target.copy_(source.cpu());
  } else if (target.numel() == 0 || std::max(target.dim(), source.dim()) > ANYDNN_MAX_RANK) {
    const at::Tensor expanded = source.expand(target.sizes());
    if (target.numel() > 0) copy_in_slices(target, expanded);
  } else if (!copy_storage(target, source)) {
    is_ours(target) ? copy_to_device(target, source) : download(target, source);
  }
}

}  // namespace anydnn_torch
