#include "plugin/memory.h"

#include <map>

namespace anydnn_ort {
namespace {

constexpr uintptr_t kAlignment = 256;

struct Allocator : OrtAllocator {
  anydnn_device* device;
};

struct Allocation {
  size_t bytes;
  anydnn_device* device;
  /// By address, since the runtime lays several values in one allocation.
  std::map<uintptr_t, Handle> tensors;
};

struct AddressSpace {
  std::mutex mutex;
  std::map<uintptr_t, Allocation> allocations;
  uintptr_t next = uintptr_t{1} << 62;  // no process can map these, so a stray access is caught
  anydnn_device* latest_device = nullptr;
  std::map<anydnn_device*, std::recursive_mutex> turns;

  Allocation& around(uintptr_t address) {
    auto found = allocations.upper_bound(address);
    found = found == allocations.begin() ? allocations.end() : std::prev(found);
    if (found == allocations.end() || address - found->first > found->second.bytes) {
      fail("a tensor on the device was not allocated by anydnn, or has been freed");
    }
    return found->second;
  }
};

/// Never destroyed, since the runtime frees values while the process exits.
AddressSpace& space() {
  static auto& only = *new AddressSpace;
  return only;
}

void* allocate(OrtAllocator* allocator, size_t bytes) {
  const std::scoped_lock lock(space().mutex);
  const uintptr_t address = space().next;
  space().next += (bytes / kAlignment + 1) * kAlignment;
  anydnn_device* device = static_cast<Allocator*>(allocator)->device;
  space().allocations[address] = {bytes, device ? device : space().latest_device};
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void release(OrtAllocator*, void* address) {
  const std::scoped_lock lock(space().mutex);
  space().allocations.erase(reinterpret_cast<uintptr_t>(address));
}

bool is_ours(const OrtMemoryDevice* memory) {
  return ep_api->MemoryDevice_GetVendorId(memory) == kVendorId;
}

bool is_ours(const OrtValue* value) { return is_ours(ep_api->Value_GetMemoryDevice(value)); }

bool is_host(const OrtMemoryDevice* memory) {
  return ep_api->MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU;
}

uintptr_t address_of(const ValueView& view) { return reinterpret_cast<uintptr_t>(view.data); }

size_t bytes_in(const Ints& shape, anydnn_dtype type) { return product(shape) * size_of(type); }

/// What was last written to a value on the device, in the type and shape that it had then.
Handle tensor_at(const ValueView& view) {
  std::unique_lock lock(space().mutex);
  Handle tensor = space().around(address_of(view)).tensors[address_of(view)];
  lock.unlock();
  if (!tensor ||
      bytes_in(shape_of(tensor), describe(tensor).dtype) != bytes_in(view.shape, view.dtype)) {
    fail("a tensor on the device is read before it was written, or in another size");
  }
  return tensor;
}

void put(const ValueView& view, const Handle& tensor) {
  const std::scoped_lock lock(space().mutex);
  space().around(address_of(view)).tensors[address_of(view)] = tensor;
}

/// The same bytes as the runtime now sees them. Its Python package uploads everything as uint8.
Handle reinterpreted(Handle tensor, const ValueView& view) {
  if (const anydnn_tensor_info info = describe(tensor); info.dtype != view.dtype) {
    if (info.storage_bytes != bytes_in(view.shape, view.dtype)) {
      tensor = call("clone", {ANYDNN_ARG_TENSOR(tensor.get())})[0];
    }
    anydnn_tensor* bits;
    check(anydnn_tensor_copy_bits(tensor.get(), view.dtype, &bits));
    tensor = own(bits);
  }
  if (shape_of(tensor) == view.shape) return tensor;
  return call("reshape", {ANYDNN_ARG_TENSOR(tensor.get()),
                          ANYDNN_ARG_INTS(view.shape.data(), std::ssize(view.shape))})[0];
}

anydnn_device* device_at(const ValueView& view) {
  std::unique_lock lock(space().mutex);
  anydnn_device* device = space().around(address_of(view)).device;
  lock.unlock();
  return device ? device : open_device(nullptr);
}

void copy(const OrtValue* source, OrtValue* target) {
  const ValueView from(source), to(target);
  if (from.dtype == ANYDNN_NO_DTYPE) fail("the device cannot hold a tensor of this type");
  if (from.dtype != to.dtype || product(from.shape) != product(to.shape)) {
    fail("cannot copy " + text(from.shape) + " to " + text(to.shape) + ", or to another type");
  }
  if (product(to.shape) == 0) return;
  store(target, is_ours(source) ? tensor_at(from) : load(source, device_at(to)));
}

}  // namespace

const OrtMemoryInfo* device_memory() {
  static const auto* const memory =
      ask<OrtMemoryInfo*>(api->CreateMemoryInfo_V2, kProviderName, OrtMemoryInfoDeviceType_GPU,
                          kVendorId, 0, OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator);
  return memory;
}

OrtAllocator* create_allocator(anydnn_device* device) {
  const std::scoped_lock lock(space().mutex);
  if (device) space().latest_device = device;
  return new Allocator{{.version = ORT_API_VERSION,
                        .Alloc = allocate,
                        .Free = release,
                        .Info = [](const OrtAllocator*) { return device_memory(); },
                        .Reserve = allocate},
                       device};
}

void release_allocator(OrtAllocator* allocator) { delete static_cast<Allocator*>(allocator); }

OrtDataTransferImpl* data_transfer() {
  static OrtDataTransferImpl transfer = {
      .ort_version_supported = ORT_API_VERSION,
      .Release = [](OrtDataTransferImpl*) noexcept {},
      .CanCopy =
          [](const OrtDataTransferImpl*, const OrtMemoryDevice* from,
             const OrtMemoryDevice* to) noexcept {
            return is_ours(from) ? is_ours(to) || is_host(to) : is_ours(to) && is_host(from);
          },
      .CopyTensors =
          [](OrtDataTransferImpl*, const OrtValue** sources, OrtValue** targets, OrtSyncStream**,
             size_t count) noexcept {
            return guarded([&] {
              for (size_t i = 0; i < count; ++i) copy(sources[i], targets[i]);
            });
          }};
  return &transfer;
}

Handle load(const OrtValue* value, anydnn_device* device) {
  const ValueView view(value);
  if (!is_ours(value) || product(view.shape) == 0) {
    return upload(view.data, view.shape, view.dtype, device);
  }
  const Handle stored = tensor_at(view);
  Handle tensor = reinterpreted(on_device(stored, device), view);
  if (tensor != stored) put(view, tensor);  // so that the next run finds it ready
  return tensor;
}

void store(OrtValue* value, const Handle& tensor) {
  const ValueView view(value);
  if (product(view.shape) == 0) return;
  if (is_ours(value)) return put(view, tensor);
  const anydnn_tensor_info info = describe(tensor);
  const auto turn = take_turn(info.device);
  check(anydnn_tensor_read(tensor.get(), info.dtype, ask<void*>(api->GetTensorMutableData, value),
                           bytes_in(view.shape, view.dtype)));
}

std::unique_lock<std::recursive_mutex> take_turn(anydnn_device* device) {
  std::unique_lock lock(space().mutex);
  std::recursive_mutex& turn = space().turns[device];
  lock.unlock();
  return std::unique_lock(turn);
}

}  // namespace anydnn_ort
