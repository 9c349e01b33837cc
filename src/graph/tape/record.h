// The door to deferred execution. Every call is safe from any thread.
#pragma once

#include <functional>
#include <initializer_list>
#include <span>

#include "core/task.h"
#include "graph/tape/storage.h"

namespace anydnn::graph {

/// An operand of record(). It borrows the storage pointer and the layout for the call.
struct Argument {
  OperandKind kind = OperandKind::Buffer;
  DType dtype = DType::Float32;
  const StoragePtr* storage = nullptr;
  const Layout* layout = nullptr;
  uint64_t bits = 0;
  const Scalar* origin = nullptr;  // of the bits, by which a draft knows its open numbers

  static Argument buffer(const StoragePtr& storage, DType type, const Layout& layout) {
    return {OperandKind::Buffer, type, &storage, &layout};
  }
  /// Each element's own position under `layout`. Only Map, Reduce and Gather's index take one.
  static Argument index(DType type, const Layout& layout) {
    return {OperandKind::Index, type, nullptr, &layout};
  }
  /// `type` is a compute type. The value is no part of any key, so changing it compiles nothing.
  static Argument scalar(Scalar value, DType type);
};

/// Appends a primitive to the tape of its outputs' device. Operands are as core/primitive.h says,
/// already broadcast, in bounds and on one device; a storage is always used with one element size.
/// Outputs do not repeat elements. A Map may write over its inputs in any way: they are read first.
/// The outputs of other primitives share no memory with inputs.
void record(const Primitive& primitive, std::span<const Argument> outputs,
            std::span<const Argument> inputs);

inline void record(const Primitive& primitive, std::initializer_list<Argument> outputs,
                   std::initializer_list<Argument> inputs) {
  record(primitive, std::span(outputs), std::span(inputs));
}

/// Whether the device runs Attention and AttentionGrad for this type and these head sizes.
bool fuses_attention(runtime::Device& device, DType type, int64_t key_size, int64_t value_size);

/// A storage without contents. Throws if the device could never hold it.
StoragePtr make_storage(runtime::Device& device, uint64_t bytes);
/// A storage that holds a copy of `data`.
StoragePtr upload(runtime::Device& device, std::span<const std::byte> data);
/// Synchronises, and copies bytes out.
void download(const StoragePtr& storage, uint64_t offset, std::span<std::byte> target);

/// A `cpu` storage over someone else's memory. `release` runs when it is no longer needed.
StoragePtr borrow(runtime::Device& device, std::span<std::byte> memory,
                  std::function<void()> release);
/// Synchronises, and gives the storage's address for good: work on it is no longer deferred.
runtime::Address share(const StoragePtr& storage);

/// Starts everything recorded. Its errors are left for the next wait.
void flush(runtime::Device& device);
/// The same, but throws if any of it could not be started. It does not wait.
void flush_or_fail(runtime::Device& device);
/// Runs everything recorded, waits, and throws the first error that deferred work met.
void synchronize(runtime::Device& device);

}  // namespace anydnn::graph
