#include "anydnn/module.h"

#include <algorithm>
#include <unordered_set>

#include "core/fail.h"
#include "nn/state.h"

namespace anydnn::nn {
namespace {

thread_local std::optional<Device> build_device;

void remove_repeats(Module::NamedTensors& tensors) {
  std::unordered_set<TensorImpl*> seen;
  std::erase_if(tensors,
                [&](const auto& named) { return !seen.insert(named.second.impl().get()).second; });
}

}  // namespace

BuildOn::BuildOn(Device device) : before_(std::exchange(build_device, device)) {}

BuildOn::~BuildOn() { build_device = before_; }

Device BuildOn::device() { return build_device ? *build_device : Device(); }

Module::Member& Module::add_member(Member member) {
  require(!member.name.empty() && member.name.find('.') == std::string::npos,
          "Module: the name '{}' is empty or has a dot", member.name);
  require(std::ranges::find(members_, member.name, &Member::name) == members_.end(),
          "Module: the name '{}' is already taken", member.name);
  return members_.emplace_back(std::move(member));
}

Tensor& Module::add_parameter(const std::string& name, const Tensor& value) {
  const Tensor leaf = value.defined() ? value.detach().set_requires_grad() : value;
  return add_member({.name = name, .tensor = leaf, .is_parameter = true}).tensor;
}

Tensor& Module::add_buffer(const std::string& name, const Tensor& value) {
  return add_member({.name = name, .tensor = value.defined() ? value.detach() : value}).tensor;
}

Module& Module::adopt(const std::string& name, std::unique_ptr<Module> module) {
  return *add_member({.name = name, .module = std::move(module)}).module;
}

void Module::collect(const std::string& prefix, bool with_buffers, NamedTensors& found) const {
  for (const Member& member : members_) {
    if (member.tensor.defined() && (member.is_parameter || with_buffers)) {
      found.emplace_back(prefix + member.name, member.tensor);
    }
  }
  for (const Member& member : members_) {
    if (member.module) member.module->collect(prefix + member.name + ".", with_buffers, found);
  }
}

Module::NamedTensors Module::named_parameters() const {
  NamedTensors found;
  collect("", false, found);
  remove_repeats(found);
  return found;
}

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> found;
  for (const auto& [name, parameter] : named_parameters()) found.push_back(parameter);
  return found;
}

void Module::zero_grad() const {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

StateDict Module::state_dict() const {
  NamedTensors found;
  collect("", true, found);
  StateDict state;
  for (const auto& [name, tensor] : found) state[name] = tensor.detach();
  return state;
}

void Module::load_state_dict(const StateDict& state) {
  overwrite_state("load_state_dict", state_dict(), state);
}

void Module::train(bool training) {
  training_ = training;
  for (Member& member : members_) {
    if (member.module) member.module->train(training);
  }
}

void Module::to(Device device) { convert(device, {}); }

void Module::to(DType type) {
  require(is_floating(type), "Module::to: {} is not a floating-point type", type);
  convert({}, type);
}

void Module::convert(std::optional<Device> device, std::optional<DType> floating_type) {
  NamedTensors tensors;
  collect("", true, tensors);
  remove_repeats(tensors);

  struct Conversion {
    Tensor tensor, data, gradient;
  };
  std::vector<Conversion> conversions;
  for (const auto& [name, tensor] : tensors) {
    const Device target = device.value_or(tensor.device());
    const DType type =
        floating_type && is_floating(tensor.dtype()) ? *floating_type : tensor.dtype();
    if (target == tensor.device() && type == tensor.dtype()) continue;
    const Tensor gradient = tensor.grad();
    conversions.push_back({tensor, copy_as(tensor, target, type),
                           gradient.defined() ? gradient.to(type).to(target) : gradient});
  }
  // The old values are let go only once all the new ones exist.
  for (const Conversion& conversion : conversions) conversion.data.device().synchronize();
  for (const auto& [tensor, data, gradient] : conversions) {
    tensor.set_data(data);
    if (gradient.defined()) tensor.set_grad(gradient);
  }
}

void Sequential::append(std::function<Tensor(const Tensor&)> function) {
  require(function != nullptr, "Sequential: step {} is an empty function", steps_.size());
  steps_.push_back(std::move(function));
}

Tensor Sequential::forward(const Tensor& x) {
  Tensor result = x;
  for (const auto& step : steps_) result = step(result);
  return result;
}

}  // namespace anydnn::nn
