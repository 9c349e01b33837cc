#include "graph/tape/record.h"

#include <algorithm>
#include <bit>

#include "core/fail.h"
#include "core/recycled.h"
#include "graph/switches.h"
#include "graph/tape/draft.h"
#include "graph/tape/stream.h"
#include "runtime/failures.h"
#include "runtime/interrupt.h"

namespace anydnn::graph {
namespace {

struct BorrowedMemory : runtime::Memory {
  std::function<void()> release;

  ~BorrowedMemory() override {
    if (release) release();
  }
};

/// Whether writing `output` could change an element of `input` before it is read.
bool clobbers(const Argument& output, const Argument& input) {
  if (!input.storage) return false;
  if (*input.storage != *output.storage)
    return (*input.storage)->shared && (*output.storage)->shared;
  const Layout &in = *input.layout, &out = *output.layout;
  bool same = in.offset == out.offset;
  for (int axis = 0; axis < out.rank(); ++axis) {
    same &= out.sizes[axis] == 1 || in.strides[axis] == out.strides[axis];
  }
  return !same && may_overlap(in, out);
}

using Lock = std::unique_lock<std::mutex>;

/// Does work that may be slow, and that can start again from the top after a pause for Ctrl-C.
template <typename Work>
void pausably(Lock& lock, const Work& work) {
  for (;;) {
    try {
      const runtime::Pausable pausable;
      return work();
    } catch (const runtime::Pause&) {
      lock.unlock();
      runtime::ask_whether_to_go_on();
      lock.lock();
    }
  }
}

template <typename Work>
void on_stream(runtime::Device& device, const Work& work) {
  Stream& stream = Stream::of(device);
  Lock lock(stream.mutex);
  pausably(lock, [&] { work(stream); });
}

/// A stall is raised before the next record, so that the tape stays short. But an optimiser's step
/// is recorded to its end.
Lock lock_to_record(Stream& stream) {
  Lock lock(stream.mutex);
  if (stream.is_stalled() && !OptimizerStep::current()) [[unlikely]] {
    pausably(lock, [&] { stream.resume(); });
  }
  return lock;
}

void finish(Stream& stream, runtime::Device& device) {
  stream.flush_to_wait();
  with_all_memory(device, [&] { device.wait(); });
  stream.raise_errors();
}

/// The stream's lock orders these, so they need no costly atomic addition.
void count_write(Storage& storage) {
  storage.version.store(storage.version.load(std::memory_order_relaxed) + 1,
                        std::memory_order_relaxed);
}

void append(Stream& stream, Primitive primitive, std::span<const Argument> outputs,
            std::span<const Argument> inputs) {
  const Argument& output = outputs[0];
  runtime::Device& device = (*output.storage)->device;
  if (primitive.kind == PrimitiveKind::Map &&
      std::ranges::any_of(inputs, [&](const Argument& input) { return clobbers(output, input); })) {
    const Layout layout = Layout::contiguous(output.layout->sizes);
    const StoragePtr storage = make_storage(device, layout.numel() * size_of(output.dtype));
    const Argument staged[] = {Argument::buffer(storage, output.dtype, layout)};
    append(stream, primitive, staged, inputs);
    return append(stream, {.type = compute_type(output.dtype)}, outputs, staged);
  }

  primitive.deterministic = switches().deterministic;
  if (Draft* draft = Draft::current()) {
    draft->note(primitive, outputs, inputs);
    if (!draft->runs()) return;
  }
  stream.formulas.append(primitive, outputs, inputs);
  for (const Argument& written : outputs) count_write(**written.storage);

  auto is_shared = [](const Argument& a) { return a.storage && (*a.storage)->shared; };
  if (std::ranges::any_of(outputs, is_shared) || std::ranges::any_of(inputs, is_shared)) {
    finish(stream, device);
  }
}

StoragePtr blank_storage(runtime::Device& device, uint64_t bytes) {
  if (bytes > device.capabilities().largest_allocation) {
    fail(ErrorKind::OutOfMemory,
         "out of memory on {}: a tensor of {} bytes is over the device's limit of {} bytes for one "
         "allocation",
         device.info().id, bytes, device.capabilities().largest_allocation);
  }
  return make_recycled<Storage>(device, bytes);
}

}  // namespace

Argument Argument::scalar(Scalar value, DType type) {
  Argument argument{OperandKind::Scalar, type};
  switch (type) {
    case DType::Bool: argument.bits = value.as<bool>(); break;
    case DType::Float32: argument.bits = std::bit_cast<uint32_t>(value.as<float>()); break;
    case DType::Float64: argument.bits = std::bit_cast<uint64_t>(value.as<double>()); break;
    case DType::Int32: argument.bits = static_cast<uint32_t>(value.as<int64_t>()); break;
    default: argument.bits = value.as<int64_t>();
  }
  return argument;
}

void record(const Primitive& primitive, std::span<const Argument> outputs,
            std::span<const Argument> inputs) {
  Stream& stream = Stream::of((*outputs[0].storage)->device);
  const Lock lock = lock_to_record(stream);
  append(stream, primitive, outputs, inputs);
}

void record(const RoutinePtr& routine, std::span<const Use> uses,
            std::span<const uint64_t> scalars) {
  Stream& stream = Stream::of((*uses[0].storage)->device);
  const Lock lock = lock_to_record(stream);
  const auto is_shared = [](const Use& use) { return (*use.storage)->shared; };
  if (Draft::current() || std::ranges::any_of(uses, is_shared) || !Formulas::lets_pass(*routine)) {
    return unfold(*routine, uses, scalars, [&](auto&&... node) { append(stream, node...); });
  }
  stream.formulas.append(routine, uses, scalars);
  for (size_t i = 0; i < uses.size(); ++i) {
    if (routine->ports[i].bytes_written > 0) count_write(**uses[i].storage);
  }
}

StoragePtr make_storage(runtime::Device& device, uint64_t bytes) {
  StoragePtr storage = blank_storage(device, bytes);
  if (Draft* draft = Draft::current()) draft->slot_of(storage, Draft::Origin::Made);
  return storage;
}

StoragePtr upload(runtime::Device& device, std::span<const std::byte> data) {
  StoragePtr storage = blank_storage(device, data.size());
  if (Draft* draft = Draft::current()) draft->slot_of(storage, Draft::Origin::Uploaded);
  if (data.empty()) return storage;
  on_stream(device, [&](Stream& stream) {
    if (!storage->block) {
      if (runtime::Block filled = device.pool().fill_rested(data))
        return stream.assign(*storage, std::move(filled));
      stream.allocate(*storage);
    }
    with_all_memory(device, [&] { device.upload(storage->address, data); });
  });
  return storage;
}

void download(const StoragePtr& storage, uint64_t offset, std::span<std::byte> target) {
  Draft::refuse("reads a tensor on the host");
  on_stream(storage->device, [&](Stream& stream) {
    stream.formulas.settle(storage);
    stream.flush_to_wait(true);
    if (storage->address.memory && !target.empty()) {
      runtime::Device& device = storage->device;
      with_all_memory(device, [&] { device.download(storage->address + offset, target); });
    } else {
      std::ranges::fill(target, std::byte{0});
    }
    stream.raise_errors();
    if (storage->failure) std::rethrow_exception(storage->failure);
  });
}

StoragePtr borrow(runtime::Device& device, std::span<std::byte> memory,
                  std::function<void()> release) {
  auto storage = std::make_shared<Storage>(device, memory.size());
  auto borrowed = std::make_unique<BorrowedMemory>();
  borrowed->size = memory.size();
  borrowed->host = memory.data();
  borrowed->release = std::move(release);
  storage->address = {borrowed.get(), 0};
  storage->borrowed = std::move(borrowed);
  storage->shared = true;
  storage->bytes_written = memory.size();
  return storage;
}

runtime::Address share(const StoragePtr& storage) {
  Draft::refuse("shares a tensor's memory");
  on_stream(storage->device, [&](Stream& stream) {
    stream.formulas.detach(storage);
    finish(stream, storage->device);
    if (storage->failure) std::rethrow_exception(storage->failure);
    if (!storage->address.memory) stream.allocate(*storage);
    storage->shared = true;
  });
  return storage->address;
}

void flush(runtime::Device& device) {
  Stream& stream = Stream::of(device);
  const Lock lock = lock_to_record(stream);
  stream.start();
}

void flush_or_fail(runtime::Device& device) {
  on_stream(device, [](Stream& stream) {
    stream.flush();
    stream.raise_failure();
  });
}

void synchronize(runtime::Device& device) {
  on_stream(device, [&](Stream& stream) { finish(stream, device); });
}

}  // namespace anydnn::graph
