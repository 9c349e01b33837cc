// What the parts of the extension module share. All of it stands on the C interface.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "anydnn/anydnn.h"

namespace anydnn::python {

namespace nb = nanobind;
using namespace nb::literals;

/// Raises the class of anydnn.errors that stands for `status`, with the library's message.
[[noreturn]] void raise_error(anydnn_status status);

/// Calls the library without the GIL. Any call may wait, if only for another thread's turn on the
/// device, and that thread may need the GIL to hand back an array that DLPack lent.
template <typename... Parameters, typename... Arguments>
void call(anydnn_status (*function)(Parameters...), Arguments... arguments) {
  anydnn_status status = ANYDNN_OK;
  {
    const nb::gil_scoped_release unlocked;
    status = function(arguments...);
  }
  if (status != ANYDNN_OK) raise_error(status);
}

/// The same for a function whose last parameter receives its result.
template <typename Result, typename Function, typename... Arguments>
Result result_of(Function function, Arguments... arguments) {
  Result result{};
  call(function, arguments..., &result);
  return result;
}

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};
template <typename Handle, auto kRelease>
using Owner = std::unique_ptr<Handle, Releaser<kRelease>>;

struct Device {
  anydnn_device* handle;
};

/// The native base of anydnn.Tensor.
struct Tensor {
  Owner<anydnn_tensor, anydnn_tensor_release> handle;
};

inline anydnn_tensor* handle_of(const Tensor* tensor) {
  return tensor != nullptr ? tensor->handle.get() : nullptr;
}
/// Takes a tensor or None, which keeps a list's elements alive while the GIL is released.
using Tensors = std::vector<nb::typed<nb::object, Tensor>>;
std::vector<anydnn_tensor*> handles_of(const Tensors& tensors);

/// A handle on its way to Python, where it arrives as an anydnn.Tensor, or as None if it is null.
struct NewTensor : Tensor {
  NewTensor() = default;
  explicit NewTensor(anydnn_tensor* given) { handle.reset(given); }
};
nb::object to_python(NewTensor tensor);
std::vector<std::optional<NewTensor>> adopt(const std::vector<anydnn_tensor*>& handles);

template <typename Function, typename... Arguments>
NewTensor tensor_from(Function function, Arguments... arguments) {
  return NewTensor(result_of<anydnn_tensor*>(function, arguments...));
}

void bind_devices(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_operations(nb::module_& module);
void bind_recordings(nb::module_& module);
void bind_training(nb::module_& module);
void bind_platform(nb::module_& module);

}  // namespace anydnn::python

template <>
struct nanobind::detail::type_caster<anydnn::python::NewTensor> {
  using Value = anydnn::python::NewTensor;
  static constexpr auto Name =
      const_name("anydnn.Tensor");  // NOLINT(readability-identifier-naming)

  static handle from_cpp(Value&& tensor, rv_policy, cleanup_list*) noexcept try {
    return anydnn::python::to_python(std::move(tensor)).release();
  } catch (const std::exception&) {
    return {};
  }
};
