// Optimisers, loss scaling and safetensors files.
#include <nanobind/stl/pair.h>

#include <span>

#include "bindings.h"

namespace anydnn::python {
namespace {

/// Names with tensors, or with text.
using Named = nb::typed<nb::dict, nb::str, nb::any>;

class Entries {
 public:
  explicit Entries(const nb::dict& named) : kept_(nb::borrow<nb::dict>(named.attr("copy")())) {
    for (const auto [name, value] : kept_) {
      if (nb::isinstance<nb::str>(value)) {
        items_.push_back({text_of(name), nullptr, text_of(value)});
      } else {
        items_.push_back({text_of(name), handles_of({nb::borrow(value)})[0], nullptr});
      }
    }
  }

  const anydnn_entry* data() const { return items_.data(); }
  size_t size() const { return items_.size(); }

 private:
  static const char* text_of(nb::handle object) {
    const char* text = nullptr;
    if (!PyArg_Parse(object.ptr(), "s", &text)) throw nb::python_error();  // refuses a NUL too
    return text;
  }

  nb::dict kept_;
  std::vector<anydnn_entry> items_;
};

template <typename Function, typename... Arguments>
Named named_from(Function function, Arguments... arguments) {
  const Owner<const anydnn_entries, anydnn_entries_release> entries(
      result_of<const anydnn_entries*>(function, arguments...));
  nb::dict named;
  for (const anydnn_entry& entry : std::span(entries->items, entries->count)) {
    named[entry.name] = entry.tensor != nullptr
                            ? to_python(tensor_from(anydnn_tensor_retain, entry.tensor))
                            : nb::str(entry.text);
  }
  return named;
}

struct Optimizer {
  Owner<anydnn_optimizer, anydnn_optimizer_release> owner;
};
struct Sgd : Optimizer {};
struct AdamW : Optimizer {};
struct LossScaler {
  Owner<anydnn_scaler, anydnn_scaler_release> owner;
};

void create_sgd(Sgd* self, const Tensors& parameters, double rate, double momentum, double decay,
                bool nesterov) {
  auto* handle = result_of<anydnn_optimizer*>(anydnn_sgd_create, handles_of(parameters).data(),
                                              parameters.size(), rate, momentum, decay, nesterov);
  (new (self) Sgd)->owner.reset(handle);
}

void create_adamw(AdamW* self, const Tensors& parameters, double rate,
                  std::pair<double, double> betas, double eps, double decay) {
  auto* handle =
      result_of<anydnn_optimizer*>(anydnn_adamw_create, handles_of(parameters).data(),
                                   parameters.size(), rate, betas.first, betas.second, eps, decay);
  (new (self) AdamW)->owner.reset(handle);
}

void create_scaler(LossScaler* self, double scale, double growth, double backoff,
                   int64_t interval) {
  auto* handle = result_of<anydnn_scaler*>(anydnn_scaler_create, scale, growth, backoff, interval);
  (new (self) LossScaler)->owner.reset(handle);
}

void bind_optimizers(nb::module_& module) {
  nb::class_<Optimizer>(module, "Optimizer", "Updates parameters in place. It never waits.")
      .def("step", [](Optimizer& self) { call(anydnn_optimizer_step, self.owner.get(), nullptr); })
      .def("zero_grad", [](Optimizer& self) { call(anydnn_optimizer_zero_grad, self.owner.get()); })
      .def(
          "set_learning_rate",
          [](Optimizer& self, double rate) {
            call(anydnn_optimizer_set_learning_rate, self.owner.get(), rate);
          },
          "lr"_a, "May change at every step: it compiles nothing.")
      .def(
          "add_parameters",
          [](Optimizer& self, const Tensors& parameters, double decay) {
            call(anydnn_optimizer_add_parameters, self.owner.get(), handles_of(parameters).data(),
                 parameters.size(), decay);
          },
          "parameters"_a, "weight_decay"_a)
      .def("state_dict",
           [](Optimizer& self) { return named_from(anydnn_optimizer_state, self.owner.get()); })
      .def(
          "load_state_dict",
          [](Optimizer& self, const Named& state) {
            const Entries entries(state);
            call(anydnn_optimizer_load_state, self.owner.get(), entries.data(), entries.size());
          },
          "state"_a);
  nb::class_<Sgd, Optimizer>(module, "SGD", "As torch.optim.SGD.")
      .def("__init__", create_sgd, "parameters"_a, "lr"_a = 1e-3, "momentum"_a = 0.0, nb::kw_only(),
           "weight_decay"_a = 0.0, "nesterov"_a = false);
  nb::class_<AdamW, Optimizer>(module, "AdamW", "As torch.optim.AdamW.")
      .def("__init__", create_adamw, "parameters"_a, "lr"_a = 1e-3,
           "betas"_a = std::pair(0.9, 0.999), "eps"_a = 1e-8, "weight_decay"_a = 1e-2);
  module.def(
      "clip_grad_norm",
      [](const Tensors& parameters, double max_norm) {
        return tensor_from(anydnn_clip_grad_norm, handles_of(parameters).data(), parameters.size(),
                           max_norm);
      },
      "parameters"_a, "max_norm"_a,
      "Shrinks the gradients to a joint 2-norm of at most `max_norm`. Gives the norm they had.");
}

void bind_scaler(nb::module_& module) {
  nb::class_<LossScaler>(module, "LossScaler", "Keeps float16 gradients from underflowing.")
      .def("__init__", create_scaler, "init_scale"_a = 65536.0, "growth_factor"_a = 2.0,
           "backoff_factor"_a = 0.5, "growth_interval"_a = 2000)
      .def(
          "scale",
          [](LossScaler& self, const Tensor& loss) {
            return tensor_from(anydnn_scaler_scale, self.owner.get(), handle_of(&loss));
          },
          "loss"_a)
      .def(
          "unscale",
          [](LossScaler& self, Optimizer& optimizer) {
            call(anydnn_scaler_unscale, self.owner.get(), optimizer.owner.get());
          },
          "optimizer"_a, "Only needed to use the gradients before the step.")
      .def(
          "step",
          [](LossScaler& self, Optimizer& optimizer) {
            call(anydnn_scaler_step, self.owner.get(), optimizer.owner.get());
          },
          "optimizer"_a, "Steps unless a gradient is not finite, and adapts the scale.")
      .def("state_dict",
           [](LossScaler& self) { return named_from(anydnn_scaler_state, self.owner.get()); })
      .def(
          "load_state_dict",
          [](LossScaler& self, const Named& state) {
            const Entries entries(state);
            call(anydnn_scaler_load_state, self.owner.get(), entries.data(), entries.size());
          },
          "state"_a);
}

const char* path_of(const nb::bytes& path) {
  const char* text = nullptr;
  if (!PyArg_Parse(path.ptr(), "y", &text)) throw nb::python_error();  // refuses a NUL
  return text;
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_optimizers(module);
  bind_scaler(module);
  module.def("save", [](const nb::bytes& path, const Named& contents) {
    const Entries entries(contents);
    call(anydnn_safetensors_save, path_of(path), entries.data(), entries.size());
  });
  module.def("load", [](const nb::bytes& path, const Device& device) {
    return named_from(anydnn_safetensors_load, path_of(path), device.handle);
  });
}

}  // namespace anydnn::python
