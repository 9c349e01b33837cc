// The C interface of anydnn, with exceptions and shared ownership.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "anydnn/anydnn.h"

namespace anydnn_ort {

using Ints = std::vector<int64_t>;
using Handle = std::shared_ptr<anydnn_tensor>;

struct Error : std::runtime_error {
  Error(anydnn_status kind, const std::string& message) : runtime_error(message), status(kind) {}
  anydnn_status status;
};

void check(anydnn_status status);
/// For input that is at fault.
[[noreturn]] void fail(const std::string& message);
/// "[2, 3]".
std::string text(const Ints& values);

Handle own(anydnn_tensor* tensor);
anydnn_tensor_info describe(const Handle& tensor);
Ints shape_of(const Handle& tensor);
int64_t product(const Ints& values, size_t first = 0, size_t end = SIZE_MAX);
size_t size_of(anydnn_dtype type);
inline bool is_floating(anydnn_dtype type) { return type >= ANYDNN_FLOAT16; }

/// Null opens the default device.
anydnn_device* open_device(const char* name);
bool supports(anydnn_device* device, anydnn_dtype type);
/// The `cpu` device, where constants are folded.
anydnn_device* host();
/// The first `count` outputs of an operation, whose name must be a string literal.
std::vector<Handle> call(const char* operation, const std::vector<anydnn_value>& values,
                         int count = 1);
Handle upload(const void* data, const Ints& shape, anydnn_dtype type, anydnn_device* device);
/// The tensor itself if it lies there already.
Handle on_device(const Handle& tensor, anydnn_device* device);

}  // namespace anydnn_ort
