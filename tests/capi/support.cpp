#include "capi/support.h"

#include <algorithm>

namespace capi_test {

anydnn_device* open_device(const char* name) {
  anydnn_device* device;
  ok(anydnn_device_open(name, &device));
  return device;
}

const anydnn_op* find(const char* name) {
  const anydnn_op* op;
  ok(anydnn_op_find(name, &op));
  return op;
}

std::vector<anydnn_value> values_of(const Arguments& arguments) {
  std::vector<anydnn_value> values(arguments.size());
  std::ranges::transform(arguments, values.begin(), &Argument::value);
  return values;
}

std::vector<anydnn_tensor*> pointers_of(const std::vector<Handle>& handles) {
  std::vector<anydnn_tensor*> pointers(handles.size());
  std::ranges::transform(handles, pointers.begin(), &Handle::get);
  return pointers;
}

std::vector<Handle> own_all(const std::vector<anydnn_tensor*>& tensors) {
  std::vector<Handle> handles(tensors.size());
  std::ranges::transform(tensors, handles.begin(), own);
  return handles;
}

std::vector<Handle> call_all(const anydnn_op* op, const Arguments& arguments) {
  std::vector<anydnn_tensor*> outputs(8);
  size_t count;
  ok(anydnn_call(op, values_of(arguments).data(), arguments.size(), outputs.data(), outputs.size(),
                 &count));
  outputs.resize(count);
  return own_all(outputs);
}

Handle call(const char* name, const Arguments& arguments) {
  anydnn_tensor* output;
  ok(anydnn_call(find(name), values_of(arguments).data(), arguments.size(), &output, 1, nullptr));
  return own(output);
}

std::vector<Handle> backward(const anydnn_op* op, const Arguments& arguments,
                             const std::vector<bool>& needed, std::vector<Handle> outputs,
                             const std::vector<Handle>& output_gradients) {
  bool flags[32] = {};
  std::ranges::copy(needed, flags);
  outputs.resize(output_gradients.size());
  std::vector<anydnn_tensor*> gradients(arguments.size());
  ok(anydnn_backward(op, values_of(arguments).data(), arguments.size(), flags,
                     pointers_of(outputs).data(), pointers_of(output_gradients).data(),
                     outputs.size(), gradients.data()));
  return own_all(gradients);
}

Handle tensor(const Floats& values, const Ints& shape, anydnn_device* device) {
  anydnn_tensor* result;
  ok(anydnn_tensor_from_host(values.data(), values.size() * sizeof(float), shape.data(),
                             shape.size(), ANYDNN_FLOAT32, device, &result));
  return own(result);
}

Floats read(const Handle& tensor) {
  int64_t count = 1;
  for (int64_t size : shape_of(tensor)) count *= size;
  Floats values(count);
  ok(anydnn_tensor_read(tensor.get(), ANYDNN_FLOAT32, values.data(), count * sizeof(float)));
  return values;
}

anydnn_tensor_info describe(const Handle& tensor) {
  anydnn_tensor_info info;
  ok(anydnn_tensor_describe(tensor.get(), &info));
  return info;
}

Ints shape_of(const Handle& tensor) {
  const anydnn_tensor_info info = describe(tensor);
  return {info.shape, info.shape + info.rank};
}

Handle grad_of(const Handle& tensor) {
  anydnn_tensor* gradient;
  ok(anydnn_tensor_grad(tensor.get(), &gradient));
  return own(gradient);
}

anydnn_counters counters() {
  anydnn_counters now;
  ok(anydnn_device_synchronize(open_device()));
  ok(anydnn_device_counters(open_device(), &now));
  return now;
}

}  // namespace capi_test
