// The table of operations.
#include <forward_list>

#include "bindings.h"

namespace anydnn::python {
namespace {

struct Operation {
  explicit Operation(const anydnn_op* found)
      : handle(found), info(result_of<anydnn_op_info>(anydnn_op_describe, found)) {}

  const anydnn_op* handle;
  anydnn_op_info info;
};

int64_t integer_of(nb::handle object) {
  const int64_t value = PyLong_AsLongLong(object.ptr());
  if (value == -1 && PyErr_Occurred()) throw nb::python_error();
  return value;
}

/// Python's arguments as the library's. It checks them against the signature itself.
class Arguments {
 public:
  Arguments(const Operation& operation, const nb::args& given) : name_(operation.info.name) {
    values_.reserve(given.size());
    try {
      for (const nb::handle object : given) values_.push_back(convert(object));
    } catch (const nb::python_error& error) {
      PyErr_Format(error.type().ptr(), "%s: %S", name_, error.value().ptr());
      throw nb::python_error();
    }
  }

  const anydnn_value* data() const { return values_.data(); }
  size_t size() const { return values_.size(); }

 private:
  anydnn_value convert(nb::handle object) {
    if (object.is_none()) return ANYDNN_ARG_NONE;
    if (PyBool_Check(object.ptr())) return ANYDNN_ARG_BOOL(object.ptr() == Py_True);
    if (PyLong_Check(object.ptr())) return ANYDNN_ARG_INT(integer_of(object));
    if (const Tensor* tensor = nullptr; nb::try_cast(object, tensor, false))
      return ANYDNN_ARG_TENSOR(handle_of(tensor));
    if (PyFloat_Check(object.ptr())) return ANYDNN_ARG_REAL(PyFloat_AsDouble(object.ptr()));
    if (PyTuple_Check(object.ptr()) || PyList_Check(object.ptr())) {
      std::vector<int64_t>& list = lists_.emplace_front();
      for (const nb::handle item : object) list.push_back(integer_of(item));
      return ANYDNN_ARG_INTS(list.data(), static_cast<int64_t>(list.size()));
    }
    if (const Device* device = nullptr; nb::try_cast(object, device, false))
      return ANYDNN_ARG_DEVICE(device->handle);
    if (nb::isinstance(object, nb::module_::import_("numpy").attr("generic"))) {
      const nb::object number = object.attr("item")();
      if (PyLong_Check(number.ptr()) || PyFloat_Check(number.ptr())) return convert(number);
    }
    nb::raise_type_error("%s: an argument cannot be a %s; anydnn.tensor() makes a tensor of data",
                         name_, nb::inst_name(object).c_str());
  }

  const char* name_;
  std::vector<anydnn_value> values_;
  std::forward_list<std::vector<int64_t>> lists_;
};

NewTensor first_output(const Operation& operation, const nb::args& given) {
  const Arguments arguments(operation, given);
  anydnn_tensor* output = nullptr;
  call(anydnn_call, operation.handle, arguments.data(), arguments.size(), &output, 1, nullptr);
  return NewTensor(output);
}

std::vector<std::optional<NewTensor>> all_outputs(const Operation& operation,
                                                  const nb::args& given) {
  const Arguments arguments(operation, given);
  const auto run = [&](size_t capacity) {
    std::vector<anydnn_tensor*> outputs(capacity);
    outputs.resize(result_of<size_t>(anydnn_call, operation.handle, arguments.data(),
                                     arguments.size(), outputs.data(), capacity));
    return adopt(outputs);
  };
  // Only the views that cut a tensor into pieces have more outputs, and they can run again.
  constexpr size_t kUsual = 16;
  std::vector<std::optional<NewTensor>> outputs = run(kUsual);
  return outputs.size() <= kUsual ? std::move(outputs) : run(outputs.size());
}

std::vector<Operation> operations() {
  const anydnn_op* const* first = nullptr;
  const auto count = result_of<size_t>(anydnn_list_ops, &first);
  return {first, first + count};
}

}  // namespace

void bind_operations(nb::module_& module) {
  nb::class_<Operation>(module, "Operation",
                        "An entry of the library's table. It takes every argument, in order.")
      .def(
          "__init__",
          [](Operation* self, const std::string& name) {
            new (self) Operation(result_of<const anydnn_op*>(anydnn_op_find, name.c_str()));
          },
          "name"_a)
      .def_prop_ro("name", [](const Operation& self) { return self.info.name; })
      .def_prop_ro("signature", [](const Operation& self) { return self.info.signature; })
      .def_prop_ro("has_gradient", [](const Operation& self) { return self.info.has_gradient; })
      .def("__call__", first_output, nb::sig("def __call__(self, *args: object) -> anydnn.Tensor"),
           "Gives the first output.")
      .def("outputs", all_outputs, nb::sig("def outputs(self, *args: object) -> list[typing.Any]"),
           "Gives every output: a tensor, or None where there is none.")
      .def("__repr__", [](const Operation& self) {
        return nb::str("<Operation {}: {}>").format(self.info.name, self.info.signature);
      });
  module.def("operations", operations, "The table, sorted by name.");
}

}  // namespace anydnn::python
