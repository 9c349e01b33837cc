#include "anydnn/dtype.h"

namespace anydnn {

std::string_view name_of(DType type) {
  constexpr std::string_view kNames[] = {"bool",  "uint8",   "int8",     "int16",   "int32",
                                         "int64", "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(type)];
}

}  // namespace anydnn
