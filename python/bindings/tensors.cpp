// Tensors, autograd, autocast and the random state.
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include "bindings.h"

namespace anydnn::python {
namespace {

using HostArray = nb::ndarray<nb::c_contig, nb::device::cpu>;
using ConstHostArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Integers = nb::typed<nb::tuple, int64_t, nb::ellipsis>;

/// anydnn.Tensor, which adds what is better written in Python.
nb::handle tensor_class;

anydnn_tensor_info describe(const Tensor& tensor) {
  anydnn_tensor_info info;
  const anydnn_status status = anydnn_tensor_describe(tensor.handle.get(), &info);
  if (status != ANYDNN_OK) raise_error(status);
  return info;
}

Integers tuple_of(const int64_t* values, int count) {
  nb::list list;
  for (int i = 0; i < count; ++i) list.append(values[i]);
  return nb::tuple(list);
}

NewTensor from_host(const ConstHostArray& data, anydnn_dtype type, const Device& device) {
  return tensor_from(anydnn_tensor_from_host, data.data(), data.nbytes(), data.shape_ptr(),
                     data.ndim(), type, device.handle);
}

std::optional<NewTensor> gradient_of(const Tensor& leaf) {
  return tensor_from(anydnn_tensor_grad, handle_of(&leaf));
}

std::vector<std::optional<NewTensor>> gradients(const Tensors& outputs, const Tensors& inputs,
                                                const Tensors& seeds, bool retain_graph) {
  if (!seeds.empty() && seeds.size() != outputs.size())
    throw nb::value_error("grad: 'grad_outputs' must hold one gradient for each output");
  std::vector<anydnn_tensor*> found(inputs.size());
  call(anydnn_gradients, handles_of(outputs).data(),
       seeds.empty() ? nullptr : handles_of(seeds).data(), outputs.size(),
       handles_of(inputs).data(), inputs.size(), retain_graph, found.data());
  return adopt(found);
}

void bind_tensor_class(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("shape",
                   [](const Tensor& self) {
                     const anydnn_tensor_info info = describe(self);
                     return tuple_of(info.shape, info.rank);
                   })
      .def_prop_ro(
          "strides",
          [](const Tensor& self) {
            const anydnn_tensor_info info = describe(self);
            return tuple_of(info.strides, info.rank);
          },
          "In elements.")
      .def_prop_ro(
          "offset", [](const Tensor& self) { return describe(self).offset; }, "In elements.")
      .def_prop_ro("ndim", [](const Tensor& self) { return describe(self).rank; })
      .def_prop_ro("device", [](const Tensor& self) { return Device{describe(self).device}; })
      .def_prop_ro("_dtype", [](const Tensor& self) { return describe(self).dtype; })
      .def_prop_rw(
          "requires_grad", [](const Tensor& self) { return describe(self).requires_grad; },
          [](Tensor& self, bool enabled) {
            call(anydnn_tensor_set_requires_grad, handle_of(&self), enabled);
          })
      .def_prop_rw(
          "grad", gradient_of,
          [](Tensor& self, const Tensor* gradient) {
            call(anydnn_tensor_set_grad, handle_of(&self), handle_of(gradient));
          },
          nb::for_setter("gradient"_a.none()), "None until a backward pass reaches this leaf.")
      .def(
          "detach",
          [](const Tensor& self) { return tensor_from(anydnn_tensor_detach, handle_of(&self)); },
          "The same storage, cut off from autograd.")
      .def(
          "backward",
          [](const Tensor& self, const Tensor* gradient, bool retain_graph) {
            call(anydnn_tensor_backward, handle_of(&self), handle_of(gradient), retain_graph);
          },
          "gradient"_a = nb::none(), "retain_graph"_a = false,
          "Adds to the gradient of every leaf. `gradient` may be left out for a single element.")
      .def(
          "_read",
          [](const Tensor& self, anydnn_dtype type, const HostArray& target) {
            call(anydnn_tensor_read, handle_of(&self), type, target.data(), target.nbytes());
          },
          "dtype"_a, "target"_a.noconvert());
}

}  // namespace

nb::object to_python(NewTensor tensor) {
  if (!tensor.handle) return nb::none();
  nb::object object = nb::inst_alloc(tensor_class);
  new (nb::inst_ptr<Tensor>(object)) Tensor{std::move(tensor.handle)};
  nb::inst_mark_ready(object);
  return object;
}

std::vector<std::optional<NewTensor>> adopt(const std::vector<anydnn_tensor*>& handles) {
  std::vector<std::optional<NewTensor>> tensors;
  tensors.reserve(handles.size());
  for (anydnn_tensor* handle : handles) tensors.emplace_back(handle);
  return tensors;
}

std::vector<anydnn_tensor*> handles_of(const Tensors& tensors) {
  std::vector<anydnn_tensor*> handles;
  for (const nb::object& object : tensors) {
    const Tensor* tensor = nullptr;
    if (!nb::try_cast(object, tensor))
      nb::raise_type_error("expected a tensor, got %s", nb::inst_name(object).c_str());
    handles.push_back(handle_of(tensor));
  }
  return handles;
}

void bind_tensors(nb::module_& module) {
  bind_tensor_class(module);
  module.def("set_tensor_class",
             [](const nb::type_object& type) { tensor_class = type.inc_ref(); });
  module.def("from_host", from_host);

  module.def("gradients", gradients);
  module.def("is_grad_enabled", anydnn_grad_enabled);
  module.def("set_grad_enabled", anydnn_set_grad_enabled);
  module.def("autocast_type", anydnn_autocast);
  module.def("set_autocast_type", [](anydnn_dtype type) { call(anydnn_set_autocast, type); });

  module.def("random_key", [] { return result_of<int64_t>(anydnn_random_key); });
  module.def(
      "random_state",
      [] {
        std::pair<uint64_t, uint64_t> state;
        call(anydnn_random_state, &state.first, &state.second);
        return state;
      },
      "The seed, and the number of random calls since it was set.");
  module.def(
      "set_random_state",
      [](std::pair<uint64_t, uint64_t> state) {
        call(anydnn_set_random_state, state.first, state.second);
      },
      "state"_a);
}

}  // namespace anydnn::python
