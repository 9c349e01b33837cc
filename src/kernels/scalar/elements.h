// Elements in memory are raw words; in a kernel they are values of their compute type. So every
// type works as storage, whatever arithmetic the device has.
#pragma once

#include "kernels/common/kernel_builder.h"

namespace anydnn::kernels {

/// The first `count` elements packed in U32 `words`.
Values decode(const Values& words, DType type, int count);
/// Packs elements into U32 words, rounding floats to nearest even.
Values encode(KernelBuilder& b, const Values& elements, DType type);

/// `count` consecutive elements, from element `index` on. `count` is a power of two, and the
/// address must be aligned to their total size or to 16 bytes, whichever is less.
Values load_words(KernelBuilder& b, Value pointer, Value index, DType type, int count);
Values load_elements(KernelBuilder& b, Value pointer, Value index, DType type, int count);
void store_elements(KernelBuilder& b, Value pointer, Value index, DType type,
                    const Values& elements);

inline Value load_element(KernelBuilder& b, Value pointer, Value index, DType type) {
  return load_elements(b, pointer, index, type, 1)[0];
}

/// The most elements, up to `limit`, that such an access can take along `axis`, wherever it starts
/// on a multiple of that count.
int vector_width(const Operand& operand, int axis, int limit);

/// The cast of MapOp::Copy. The result is held in the compute type of `to`.
Value cast(KernelBuilder& b, Value value, DType to);

}  // namespace anydnn::kernels
