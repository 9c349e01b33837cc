// Recorded functions, for the adapters in this package.
#include "bindings.h"

namespace anydnn::python {
namespace {

using Keys = std::vector<int64_t>;
using NewTensors = std::vector<std::optional<NewTensor>>;

struct Function {
  Owner<anydnn_function, anydnn_function_release> handle;
  size_t output_count;
};

void begin_dry(const Tensors& inputs) {
  call(anydnn_recording_begin_dry, handles_of(inputs).data(), inputs.size());
}

NewTensors held() {
  std::vector<anydnn_tensor*> vectors(result_of<size_t>(anydnn_recording_held, nullptr, size_t{0}));
  result_of<size_t>(anydnn_recording_held, vectors.data(), vectors.size());
  return adopt(vectors);
}

Function end(const Tensors& outputs, const Keys& keys) {
  Function function{.output_count = outputs.size()};
  function.handle.reset(result_of<anydnn_function*>(
      anydnn_recording_end, handles_of(outputs).data(), outputs.size(), keys.data(), keys.size()));
  return function;
}

std::optional<NewTensors> repeat(const Function& function, const Tensors& inputs,
                                 const Keys& keys) {
  std::vector<anydnn_tensor*> outputs(function.output_count);
  const bool ran =
      result_of<bool>(anydnn_function_call, function.handle.get(), handles_of(inputs).data(),
                      inputs.size(), keys.data(), keys.size(), outputs.data(), outputs.size());
  return ran ? std::optional(adopt(outputs)) : std::nullopt;
}

}  // namespace

void bind_recordings(nb::module_& module) {
  nb::class_<Function>(module, "Function")
      .def("__call__", repeat,
           nb::sig("def __call__(self, inputs: Sequence[Tensor], keys: Sequence[int], /) -> "
                   "list[typing.Any] | None"),
           "Gives None if the inputs do not fit.");
  module.def("begin_dry_recording", begin_dry);
  module.def("held_by_recording", held, nb::sig("def held_by_recording() -> list[anydnn.Tensor]"));
  module.def("end_recording", end);
  module.def("cancel_recording", anydnn_recording_cancel);
}

}  // namespace anydnn::python
