#include "ir/kernel.h"

#include <type_traits>

namespace anydnn::ir {

static_assert(std::has_unique_object_representations_v<Instruction>);

int size_of(Type type) {
  switch (type) {
    case Type::I32:
    case Type::U32:
    case Type::F32: return 4;
    case Type::I64:
    case Type::U64:
    case Type::F64:
    case Type::Words2:
    case Type::Pointer: return 8;
    case Type::Words4: return 16;
    case Type::Words8: return 32;
    default: return 0;
  }
}

int Kernel::shared_bytes() const {
  int bytes = 0;
  for (const SharedArray& array : shared) bytes += size_of(array.element) * array.count;
  return bytes;
}

}  // namespace anydnn::ir
