#include "graph/partition.h"

#include "operators/operator.h"

namespace anydnn_ort {
namespace {

constexpr size_t kMostSpecializations = 16;
/// Enough for the two margins of every dimension.
constexpr int64_t kLongestSteeringInput = 2 * ANYDNN_MAX_RANK;

std::vector<anydnn_tensor*> pointers(const std::vector<Handle>& handles) {
  std::vector<anydnn_tensor*> result;
  result.reserve(handles.size());
  for (const Handle& handle : handles) result.push_back(handle.get());
  return result;
}

std::vector<Tensor> lower_and_explain(const Node& node, const std::vector<Tensor>& inputs,
                                      bool float16) {
  try {
    return lower(node, inputs, float16);
  } catch (const std::exception& error) {
    std::string message = node.type + (node.name.empty() ? "" : " node '" + node.name + "'");
    for (size_t i = 0; i < inputs.size(); ++i) {
      message += (i == 0 ? " on " : ", ") + (inputs[i] ? text(inputs[i].shape()) : "none");
    }
    const auto* own = dynamic_cast<const Error*>(&error);
    throw Error(own ? own->status : ANYDNN_INVALID_ARGUMENT, message + ": " + error.what());
  }
}

}  // namespace

Partition::Partition(Graph graph, anydnn_device* device, bool float16)
    : graph_(std::move(graph)), device_(device), float16_(float16) {
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    for (const Port& port : graph_.nodes[i].inputs) last_use_[port.name] = i;
    for (const Port& port : graph_.nodes[i].outputs) last_use_[port.name] = i;
  }
  for (const Port& port : graph_.outputs) last_use_[port.name] = SIZE_MAX;
}

std::vector<Handle> Partition::run(const std::vector<Handle>& inputs) {
  const Contents contents = contents_of(inputs);
  Specialization& kept = specialization_for(inputs, contents);
  std::optional<std::vector<Handle>> outputs = repeat(kept, inputs);
  try {
    if (!outputs && kept.is_repeatable) outputs = record(kept, inputs, contents);
    if (!outputs) outputs = evaluate(kept, inputs, contents);
  } catch (...) {
    anydnn_device_synchronize(device_);  // so that no later run is blamed for this one's indices
    throw;
  }
  check(kept.may_fault ? anydnn_device_synchronize(device_) : anydnn_device_flush(device_));
  return *outputs;
}

Partition::Contents Partition::contents_of(const std::vector<Handle>& inputs) const {
  Contents contents(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!steering_[bit_of_input(i)]) continue;
    const Ints shape = shape_of(inputs[i]);
    if (shape.size() > 1 || product(shape) > kLongestSteeringInput) continue;
    const anydnn_dtype type = describe(inputs[i]).dtype;
    check(anydnn_tensor_read(inputs[i].get(), type, contents[i].emplace(product(shape)).data(),
                             product(shape) * size_of(type)));
  }
  return contents;
}

Partition::Specialization& Partition::specialization_for(const std::vector<Handle>& inputs,
                                                         const Contents& contents) {
  Ints key;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Ints shape = shape_of(inputs[i]);
    key = joined(joined(std::move(key), {std::ssize(shape), contents[i].has_value()}), shape);
    if (contents[i]) key = joined(std::move(key), *contents[i]);
  }
  for (auto kept = specializations_.begin(); kept != specializations_.end(); ++kept) {
    if (kept->key != key) continue;
    specializations_.splice(specializations_.begin(), specializations_, kept);
    return *kept;
  }
  return specializations_.emplace_front(std::move(key));
}

std::vector<Handle> Partition::evaluate(Specialization& kept, const std::vector<Handle>& inputs,
                                        const Contents& contents) {
  std::erase_if(constants_, [](const auto& entry) { return entry.second.expired(); });
  Evaluation evaluation(device_, constants_);
  std::unordered_map<std::string_view, Tensor> values(graph_.weights.begin(), graph_.weights.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    values[graph_.inputs[i].name] =
        contents[i] ? literal(contents[i]->data(), shape_of(inputs[i]), describe(inputs[i]).dtype)
                    : Evaluation::variable(inputs[i], Inputs().set(bit_of_input(i)));
  }
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    const Node& node = graph_.nodes[i];
    std::vector<Tensor> arguments;
    arguments.reserve(node.inputs.size());
    for (const Port& port : node.inputs) {
      arguments.push_back(port.name.empty() ? Tensor() : values.at(port.name));
    }
    const std::vector<Tensor> results = lower_and_explain(node, arguments, float16_);
    for (size_t j = 0; j < results.size(); ++j) values[node.outputs[j].name] = results[j];
    for (const auto* ports : {&node.inputs, &node.outputs}) {
      for (const Port& port : *ports) {
        if (port.name.empty() || last_use_.at(port.name) == i) values.erase(port.name);
      }
    }
  }
  std::vector<Handle> outputs;
  outputs.reserve(graph_.outputs.size());
  for (const Port& port : graph_.outputs) {
    const Tensor result = anydnn_ort::run("contiguous", {cast(values.at(port.name), port.dtype)});
    outputs.push_back(evaluation.handle_of(result));
  }

  kept.constants = std::move(evaluation.used);
  kept.is_repeatable = evaluation.inputs_read.none();
  kept.may_fault = evaluation.may_fault;
  steering_ |= evaluation.inputs_read;
  // Only now, when this run holds the weights, and so never for one that failed.
  while (specializations_.size() > kMostSpecializations) specializations_.pop_back();
  return outputs;
}

std::vector<Handle> Partition::record(Specialization& kept, const std::vector<Handle>& inputs,
                                      const Contents& contents) {
  check(anydnn_recording_begin(pointers(inputs).data(), inputs.size()));
  std::vector<Handle> outputs;
  try {
    outputs = evaluate(kept, inputs, contents);
  } catch (...) {
    anydnn_recording_cancel();
    throw;
  }
  anydnn_function* function;
  check(anydnn_recording_end(pointers(outputs).data(), outputs.size(), nullptr, 0, &function));
  kept.function.reset(function, anydnn_function_release);
  return outputs;
}

std::optional<std::vector<Handle>> Partition::repeat(const Specialization& kept,
                                                     const std::vector<Handle>& inputs) const {
  if (!kept.function) return {};
  std::vector<anydnn_tensor*> results(graph_.outputs.size());
  bool ran;
  check(anydnn_function_call(kept.function.get(), pointers(inputs).data(), inputs.size(), nullptr,
                             0, results.data(), results.size(), &ran));
  if (!ran) return {};
  std::vector<Handle> outputs;
  outputs.reserve(results.size());
  for (anydnn_tensor* result : results) outputs.push_back(own(result));
  return outputs;
}

}  // namespace anydnn_ort
