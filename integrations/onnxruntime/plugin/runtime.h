// ONNX Runtime's C interface, with exceptions.
#pragma once

#include <onnxruntime_c_api.h>

#include "tensor/handle.h"

namespace anydnn_ort {

inline constexpr const char* kProviderName = "anydnn";

/// Set when the runtime loads the provider.
inline const OrtApi* api = nullptr;
inline const OrtEpApi* ep_api = nullptr;

void check(OrtStatus* status);
OrtStatus* status_of_current_exception() noexcept;

/// Runs the body of a function that the runtime calls.
template <typename Body>
OrtStatus* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return status_of_current_exception();
  }
}

/// The result of a function that gives one through its last parameter.
template <typename Result, typename Function, typename... Arguments>
Result ask(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

/// ANYDNN_NO_DTYPE if the library has no such type.
anydnn_dtype dtype_of(ONNXTensorElementDataType type);

/// What the runtime knows of a tensor.
struct ValueView {
  explicit ValueView(const OrtValue* value);
  Ints shape;
  anydnn_dtype dtype;
  const void* data;
};

}  // namespace anydnn_ort
