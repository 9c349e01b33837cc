// A thin C++ skin over the C interface, so that tests read as calls.
#pragma once

#include <memory>
#include <stdexcept>
#include <vector>

#include "anydnn/anydnn.h"

namespace capi_test {

using Handle = std::shared_ptr<anydnn_tensor>;
using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;

inline void ok(anydnn_status status) {
  if (status != ANYDNN_OK) throw std::runtime_error(anydnn_last_error());
}

inline Handle own(anydnn_tensor* tensor) { return {tensor, anydnn_tensor_release}; }

/// An argument that keeps alive what it points at.
struct Argument {
  Argument() : value(ANYDNN_ARG_NONE) {}
  Argument(const Handle& handle) : value(ANYDNN_ARG_TENSOR(handle.get())), tensor(handle) {}
  Argument(bool flag) : value(ANYDNN_ARG_BOOL(flag)) {}
  Argument(int number) : value(ANYDNN_ARG_INT(number)) {}
  Argument(int64_t number) : value(ANYDNN_ARG_INT(number)) {}
  Argument(double number) : value(ANYDNN_ARG_REAL(number)) {}
  Argument(anydnn_device* device) : value(ANYDNN_ARG_DEVICE(device)) {}
  Argument(const Ints& values) : list(std::make_shared<Ints>(values)) {
    value = ANYDNN_ARG_INTS(list->data(), static_cast<int64_t>(list->size()));
  }

  anydnn_value value;
  Handle tensor;
  std::shared_ptr<Ints> list;
};
using Arguments = std::vector<Argument>;

anydnn_device* open_device(const char* name = nullptr);
const anydnn_op* find(const char* name);
std::vector<anydnn_value> values_of(const Arguments& arguments);
std::vector<anydnn_tensor*> pointers_of(const std::vector<Handle>& handles);
std::vector<Handle> own_all(const std::vector<anydnn_tensor*>& tensors);

std::vector<Handle> call_all(const anydnn_op* op, const Arguments& arguments);
/// The first output, if there is one.
Handle call(const char* name, const Arguments& arguments);
/// anydnn_backward(). Arguments beyond `needed` are not needed.
std::vector<Handle> backward(const anydnn_op* op, const Arguments& arguments,
                             const std::vector<bool>& needed, std::vector<Handle> outputs,
                             const std::vector<Handle>& output_gradients);

Handle tensor(const Floats& values, const Ints& shape, anydnn_device* device = open_device());
Floats read(const Handle& tensor);
anydnn_tensor_info describe(const Handle& tensor);
Ints shape_of(const Handle& tensor);
Handle grad_of(const Handle& tensor);
anydnn_counters counters();

}  // namespace capi_test
