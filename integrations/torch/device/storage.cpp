#include "device/storage.h"

#include <ATen/Context.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <torch/csrc/autograd/forward_grad.h>

#include "device/addresses.h"
#include "device/buffer.h"

namespace anydnn_torch {
namespace {

constexpr c10::ScalarType kTypes[] = {c10::kBool,  c10::kByte,  c10::kChar, c10::kShort,
                                      c10::kInt,   c10::kLong,  c10::kHalf, c10::kBFloat16,
                                      c10::kFloat, c10::kDouble};

void delete_buffer(void* buffer) {
  if (!is_forked_child()) delete static_cast<Buffer*>(buffer);
}

/// Null for a storage that was made from an address within another.
Buffer* own_buffer(const c10::StorageImpl& storage) {
  return storage.data_ptr().cast_context<Buffer>(delete_buffer);
}

Buffer& buffer_of(const c10::StorageImpl& storage) {
  TORCH_CHECK(own_buffer(storage) != nullptr, "this needs a storage that owns its memory");
  return *own_buffer(storage);
}

c10::DataPtr allocate_on(c10::DeviceIndex index, size_t bytes) {
  anydnn_device* device = open_device(index);
  auto* buffer = new Buffer(bytes, device);
  return {bytes == 0 ? nullptr : buffer->address, buffer, delete_buffer, {kAnydnn, index}};
}

anydnn_device_info info_of(c10::DeviceIndex index) {
  anydnn_device_info info;
  check(anydnn_device_describe(open_device(index), &info));
  return info;
}

/// Results take memory only once their work has started.
anydnn_counters current_counters(c10::DeviceIndex index) {
  anydnn_counters counters;
  check(anydnn_device_flush(open_device(index)));
  check(anydnn_device_counters(open_device(index), &counters));
  return counters;
}

class Allocator final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const anydnn_device_info info = info_of(current_device());
    TORCH_CHECK_WITH(OutOfMemoryError, bytes <= info.memory_bytes, "anydnn: out of memory on ",
                     info.id, ": tried to allocate ", bytes, " of its ", info.memory_bytes,
                     " bytes");
    return allocate_on(current_device(), bytes);
  }

  void copy_data(void*, const void*, size_t) const override {
    TORCH_CHECK_NOT_IMPLEMENTED(false, "anydnn's memory cannot be copied by address");
  }

  bool initialized() override { return is_any_device_open(); }
  void recordStream(const c10::DataPtr&, c10::Stream) override {}
  void resetAccumulatedStats(c10::DeviceIndex) override {}

  void emptyCache(c10::MempoolId_t) override { check(anydnn_device_trim(open_device(-1))); }

  void resetPeakStats(c10::DeviceIndex index) override {
    check(anydnn_device_flush(open_device(index)));
    check(anydnn_device_reset_peak_memory(open_device(index)));
  }

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex index) override {
    const anydnn_counters now = current_counters(index);
    const auto fill = [](auto& pools, uint64_t current, uint64_t peak) {
      auto& all = pools[static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE)];
      all.current = static_cast<int64_t>(current);
      all.peak = static_cast<int64_t>(peak);
    };
    c10::CachingDeviceAllocator::DeviceStats stats;
    fill(stats.allocated_bytes, now.bytes_in_use, now.peak_bytes_in_use);
    fill(stats.active_bytes, now.bytes_in_use, now.peak_bytes_in_use);
    fill(stats.reserved_bytes, now.bytes_reserved, now.peak_bytes_reserved);
    return stats;
  }

  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) override {
    const uint64_t total = info_of(index).memory_bytes;
    return {total - std::min(total, current_counters(index).bytes_reserved), total};
  }
};

const c10::AllocatorRegisterer<kAnydnn> kRegistered(device_allocator());

}  // namespace

anydnn_dtype library_type(c10::ScalarType type) {
  const auto* found = std::ranges::find(kTypes, type);
  return found == std::end(kTypes) ? ANYDNN_NO_DTYPE : static_cast<anydnn_dtype>(found - kTypes);
}

c10::ScalarType aten_type(anydnn_dtype type) { return kTypes[type]; }

c10::Allocator* device_allocator() {
  static auto* allocator = new Allocator;
  return allocator;
}

void resize_storage(c10::StorageImpl& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const size_t kept = std::min(bytes, storage.nbytes());
  const Array old = kept == 0 || buffer_of(storage).is_blank() ? Array() : contents_of(storage);
  storage.set_data_ptr_noswap(allocate_on(storage.device().index(), bytes));
  storage.set_nbytes(bytes);
  if (!old.defined()) return;
  const Dims count = {
      static_cast<int64_t>((kept + size_of(old.dtype()) - 1) / size_of(old.dtype()))};
  op<"copy_">(buffer_of(storage).view({count, Dims{1}}, old.dtype(), false),
              op<"as_strided">(old, count, Dims{1}, 0));
}

Array array_of(const at::TensorBase& tensor) {
  const anydnn_dtype type = library_type(tensor.scalar_type());
  TORCH_CHECK_TYPE(type != ANYDNN_NO_DTYPE, "anydnn has no ", tensor.scalar_type(), " tensors");
  if (tensor.numel() == 0) {
    return op<"empty">(Ints(tensor.sizes()), type, open_device(tensor.device().index()));
  }
  refuse_forked_child();
  const c10::StorageImpl& storage = *tensor.storage().unsafeGetStorageImpl();
  Layout layout = layout_of(tensor);
  if (Buffer* own = own_buffer(storage)) return own->view(layout, type, fills_storage(tensor));
  const Place place = find_address(storage.data());
  TORCH_CHECK(place.offset % tensor.itemsize() == 0, "a tensor's address must be a multiple of ",
              tensor.itemsize());
  layout.offset += static_cast<int64_t>(place.offset / tensor.itemsize());
  return place.buffer.view(layout, type, false);
}

Array channels_last_array_of(const at::TensorBase& tensor) {
  Array array = array_of(tensor);
  if (array.rank() < 3 || tensor.numel() == 0 || !fills_storage(tensor) ||
      same_strides(array.shape(), array.strides(), channels_last_strides(array.shape()))) {
    return array;
  }
  buffer_of(*tensor.storage().unsafeGetStorageImpl())
      .move_to(op<"channels_last">(array, array.dtype()), tensor.strides());
  return array_of(tensor);
}

Array contents_of(const c10::StorageImpl& storage) { return buffer_of(storage).contents(); }

bool fills_storage(const at::TensorBase& tensor) {
  return tensor.storage_offset() == 0 && tensor.nbytes() == tensor.storage().nbytes() &&
         tensor.is_non_overlapping_and_dense() &&
         own_buffer(*tensor.storage().unsafeGetStorageImpl()) != nullptr;
}

Array exclusive(Array array, Taken& taken) {
  if (array.info().requires_grad) array = array.detached();
  if (array.numel() * size_of(array.dtype()) != array.info().storage_bytes ||
      !is_dense(array.shape(), array.strides()) ||
      std::ranges::count(taken, array.info().storage_id) > 0) {
    array = op<"clone">(array);
  }
  taken.push_back(array.info().storage_id);
  return array;
}

bool is_blank(const at::TensorBase& tensor) {
  return tensor.numel() > 0 && fills_storage(tensor) &&
         buffer_of(*tensor.storage().unsafeGetStorageImpl()).is_blank();
}

void adopt(const c10::StorageImpl& storage, Array array, Ints strides) {
  buffer_of(storage).adopt(std::move(array), strides);
}

void overwrite(const at::TensorBase& tensor, const Array& values, Taken& taken) {
  // Taking the values over leaves the old ones a temporary, so relu_ fuses as relu does. A weight
  // is written where it lies: it keeps its address, and its values if the work fails.
  if (tensor.numel() > 0 && fills_storage(tensor)) {
    Buffer& buffer = buffer_of(*tensor.storage().unsafeGetStorageImpl());
    if (buffer.is_young() || buffer.is_blank()) {
      return buffer.adopt(exclusive(cast(values, library_type(tensor.scalar_type())), taken),
                          tensor.strides());
    }
  }
  op<"copy_">(array_of(tensor), values);
}

at::TensorBase tensor_of(Array array, Ints strides, c10::DeviceIndex device) {
  const size_t bytes = array.numel() * size_of(array.dtype());
  auto storage = c10::make_intrusive<c10::StorageImpl>(c10::StorageImpl::use_byte_size_t(), bytes,
                                                       allocate_on(device, bytes),
                                                       device_allocator(), /*resizable=*/true);
  at::TensorBase tensor = at::detail::make_tensor_base<c10::TensorImpl>(
      c10::Storage(std::move(storage)), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
      c10::scalarTypeToTypeMeta(aten_type(array.dtype())));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(
      c10::IntArrayRef(array.shape().data(), array.shape().size()),
      c10::IntArrayRef(strides.data(), strides.size()));
  if (bytes > 0) adopt(*tensor.storage().unsafeGetStorageImpl(), std::move(array), strides);
  return tensor;
}

void lend(const at::TensorBase& tensor) {
  if (tensor.numel() > 0) buffer_of(*tensor.storage().unsafeGetStorageImpl()).lend();
}

at::TensorBase snapshot_of(const at::TensorBase& tensor) {
  lend(tensor);
  return tensor_of(array_of(tensor), tensor.strides(), tensor.device().index());
}

void spare_snapshots(const at::TensorBase& tensor) {
  if (!tensor.is_privateuseone() || tensor.numel() == 0) return;
  refuse_forked_child();
  const c10::StorageImpl& storage = *tensor.storage().unsafeGetStorageImpl();
  Buffer* own = own_buffer(storage);
  (own != nullptr ? *own : find_address(storage.data()).buffer).unshare();
}

bool was_written(const at::TensorBase& tensor) {
  return buffer_of(*tensor.storage().unsafeGetStorageImpl()).was_written();
}

bool is_plain(const at::TensorBase& tensor) {
  using c10::DispatchKey;
  constexpr c10::DispatchKeySet kUsual({DispatchKey::PrivateUse1, DispatchKey::AutogradPrivateUse1,
                                        DispatchKey::ADInplaceOrView,
                                        DispatchKey::AutocastPrivateUse1});
  return tensor.defined() && kUsual.isSupersetOf(tensor.key_set()) && tensor.is_privateuseone() &&
         tensor.dim() <= ANYDNN_MAX_RANK;
}

bool is_plain_thread() {
  return c10::default_included_set.isSupersetOf(
             c10::impl::tls_local_dispatch_key_set().included_) &&
         !torch::autograd::ForwardADLevel::try_get_by_idx(0);
}

bool follow_determinism() {
  static std::atomic<bool> last = false;
  const bool now = at::globalContext().deterministicAlgorithms();
  if (now != last.load(std::memory_order_relaxed)) {
    last = now;
    anydnn_set_deterministic(now);
  }
  return now;
}

}  // namespace anydnn_torch
