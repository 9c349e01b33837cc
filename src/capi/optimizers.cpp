#include <memory>
#include <mutex>

#include "anydnn/optim.h"
#include "capi/boundary.h"

using namespace anydnn;
using namespace anydnn::capi;

struct anydnn_optimizer {
  std::unique_ptr<optim::Optimizer> object;
  std::mutex mutex;
};

struct anydnn_scaler {
  std::unique_ptr<optim::LossScaler> object;
  std::mutex mutex;
};

namespace {

/// Runs `body` on a handle's object, one thread at a time.
template <typename Handle, typename Body>
void use(Handle* handle, Body body) {
  const char* name = std::is_same_v<Handle, anydnn_scaler> ? "scaler" : "optimizer";
  const std::scoped_lock lock(checked(handle, name).mutex);
  body(*handle->object);
}

template <typename Handle, typename Body>
anydnn_status with(const char* function, Handle* handle, Body body) {
  return guarded(function, [&] { use(handle, body); });
}

template <typename Handle>
anydnn_status state_of(const char* function, Handle* handle, const anydnn_entries** state) {
  return with(function, handle, [&](const auto& object) {
    const anydnn_entries*& place = checked(state, "state");
    place = entries_for(object.state_dict());
  });
}

template <typename Handle>
anydnn_status load_state(const char* function, Handle* handle, const anydnn_entry* entries,
                         size_t count) {
  return with(function, handle,
              [&](auto& object) { object.load_state_dict(named_values(entries, count).tensors); });
}

}  // namespace

anydnn_status anydnn_sgd_create(anydnn_tensor* const* parameters, size_t count,
                                double learning_rate, double momentum, double weight_decay,
                                bool nesterov, anydnn_optimizer** optimizer) {
  return guarded(__func__, [&] {
    anydnn_optimizer*& place = checked(optimizer, "optimizer");
    place = new anydnn_optimizer{std::make_unique<optim::SGD>(
        tensors_of(parameters, count, "parameters"),
        optim::SGDOptions{learning_rate, momentum, weight_decay, nesterov})};
  });
}

anydnn_status anydnn_adamw_create(anydnn_tensor* const* parameters, size_t count,
                                  double learning_rate, double beta1, double beta2, double eps,
                                  double weight_decay, anydnn_optimizer** optimizer) {
  return guarded(__func__, [&] {
    anydnn_optimizer*& place = checked(optimizer, "optimizer");
    place = new anydnn_optimizer{std::make_unique<optim::AdamW>(
        tensors_of(parameters, count, "parameters"),
        optim::AdamWOptions{learning_rate, beta1, beta2, eps, weight_decay})};
  });
}

anydnn_status anydnn_optimizer_add_parameters(anydnn_optimizer* optimizer,
                                              anydnn_tensor* const* parameters, size_t count,
                                              double weight_decay) {
  return with(__func__, optimizer, [&](optim::Optimizer& object) {
    object.add_parameters(tensors_of(parameters, count, "parameters"), weight_decay);
  });
}

anydnn_status anydnn_optimizer_set_learning_rate(anydnn_optimizer* optimizer, double rate) {
  return with(__func__, optimizer,
              [&](optim::Optimizer& object) { object.set_learning_rate(rate); });
}

anydnn_status anydnn_optimizer_step(anydnn_optimizer* optimizer, const anydnn_tensor* condition) {
  return with(__func__, optimizer,
              [&](optim::Optimizer& object) { object.step(optional_tensor(condition)); });
}

anydnn_status anydnn_optimizer_zero_grad(anydnn_optimizer* optimizer) {
  return with(__func__, optimizer, [](optim::Optimizer& object) { object.zero_grad(); });
}

anydnn_status anydnn_optimizer_state(anydnn_optimizer* optimizer, const anydnn_entries** state) {
  return state_of(__func__, optimizer, state);
}

anydnn_status anydnn_optimizer_load_state(anydnn_optimizer* optimizer, const anydnn_entry* entries,
                                          size_t count) {
  return load_state(__func__, optimizer, entries, count);
}

void anydnn_optimizer_release(anydnn_optimizer* optimizer) { delete optimizer; }

anydnn_status anydnn_clip_grad_norm(anydnn_tensor* const* parameters, size_t count, double max_norm,
                                    anydnn_tensor** norm) {
  return guarded(__func__, [&] {
    anydnn_tensor*& place = checked(norm, "norm");
    place =
        handle_for(optim::clip_grad_norm(tensors_of(parameters, count, "parameters"), max_norm));
  });
}

anydnn_status anydnn_scaler_create(double initial_scale, double growth, double backoff,
                                   int64_t growth_interval, anydnn_scaler** scaler) {
  return guarded(__func__, [&] {
    anydnn_scaler*& place = checked(scaler, "scaler");
    place = new anydnn_scaler{std::make_unique<optim::LossScaler>(
        optim::LossScalerOptions{true, initial_scale, growth, backoff, growth_interval})};
  });
}

anydnn_status anydnn_scaler_scale(anydnn_scaler* scaler, const anydnn_tensor* loss,
                                  anydnn_tensor** scaled) {
  return with(__func__, scaler, [&](optim::LossScaler& object) {
    anydnn_tensor*& place = checked(scaled, "scaled");
    place = handle_for(object.scale(tensor_of(loss, "loss")));
  });
}

anydnn_status anydnn_scaler_unscale(anydnn_scaler* scaler, anydnn_optimizer* optimizer) {
  return with(__func__, scaler, [&](optim::LossScaler& object) {
    use(optimizer, [&](optim::Optimizer& other) { object.unscale(other); });
  });
}

anydnn_status anydnn_scaler_step(anydnn_scaler* scaler, anydnn_optimizer* optimizer) {
  return with(__func__, scaler, [&](optim::LossScaler& object) {
    use(optimizer, [&](optim::Optimizer& other) { object.step(other); });
  });
}

anydnn_status anydnn_scaler_state(anydnn_scaler* scaler, const anydnn_entries** state) {
  return state_of(__func__, scaler, state);
}

anydnn_status anydnn_scaler_load_state(anydnn_scaler* scaler, const anydnn_entry* entries,
                                       size_t count) {
  return load_state(__func__, scaler, entries, count);
}

void anydnn_scaler_release(anydnn_scaler* scaler) { delete scaler; }
