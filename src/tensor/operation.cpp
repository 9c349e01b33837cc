#include "tensor/operation.h"

#include <algorithm>

#include "anydnn/autograd.h"
#include "graph/tape/draft.h"
#include "tensor/expansion.h"
#include "tensor/gradient_sum.h"
#include "tensor/history.h"

namespace anydnn::ops {
namespace {

std::vector<const Operation*>& table() {
  static auto* instance = new std::vector<const Operation*>;
  return *instance;
}

std::string_view parameters_of(const Definition& definition) {
  return definition.signature.substr(0, definition.signature.find(" ->"));
}

/// The name of parameter i; the last one stands for all that follow it.
std::string_view parameter_name(const Definition& definition, int i) {
  std::string_view rest = parameters_of(definition);
  for (; i > 0 && rest.find(',') != rest.npos; --i) rest.remove_prefix(rest.find(',') + 1);
  rest = rest.substr(0, rest.find(','));
  return rest.substr(rest.rfind(' ') + 1);
}

[[noreturn]] void refuse_gradient(const Definition& definition, int i) {
  fail(ErrorKind::InvalidArgument, "'{}' has no gradient, so it must not require one",
       parameter_name(definition, i));
}

void check_one_device(Values values) {
  const runtime::Device* device = nullptr;
  for (const Value& value : values) {
    if (value.kind != Value::Kind::Array) continue;
    if (device != nullptr && device != value.array->device) {
      fail(ErrorKind::InvalidArgument, "the tensors are on different devices, {} and {}",
           device->info().id, value.array->device->info().id);
    }
    device = value.array->device;
  }
}

/// The arguments of a call, with each tensor passed through `replace`.
class Replaced {
 public:
  template <typename Replace>
  Replaced(Values values, Replace replace)
      : tensors_(values.size()), values_(values.begin(), values.end()) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].kind != Value::Kind::Array) continue;
      tensors_[i] = replace(*values[i].tensor, static_cast<int>(i));
      values_[i] = tensors_[i];
    }
  }

  Values values() const { return values_; }
  const std::vector<Tensor>& tensors() const { return tensors_; }

 private:
  std::vector<Tensor> tensors_;
  std::vector<Value> values_;
};

class GradMode {
 public:
  GradMode() { set_grad_enabled(true); }

 private:
  NoGrad restores_;
};

/// Runs a composed operation again under a graph of its own, and differentiates that.
std::vector<Tensor> backward_by_rerun(const Operation& operation, Values values,
                                      std::span<const Tensor> output_gradients,
                                      std::span<const uint8_t> needed) {
  const GradMode recording;
  std::vector<Tensor> leaves, outputs, seeds;
  const Replaced detached(values, [&](const Tensor& tensor, int i) {
    return needed[i] ? leaves.emplace_back(tensor.detach().set_requires_grad()) : tensor.detach();
  });
  const std::vector<Tensor> all =
      operation.definition().compose(Arguments(operation.definition(), detached.values()));
  require(output_gradients.size() <= all.size(), "got {} gradients for {} outputs",
          output_gradients.size(), all.size());
  for (size_t i = 0; i < output_gradients.size(); ++i) {
    if (!output_gradients[i].defined() || !all[i].defined() || !all[i].requires_grad()) continue;
    outputs.push_back(all[i]);
    seeds.push_back(output_gradients[i]);
  }
  const std::vector<Tensor> found = gradients(outputs, leaves, seeds);
  std::vector<Tensor> results(values.size());
  for (size_t i = 0, next = 0; i < values.size(); ++i) {
    if (needed[i]) results[i] = found[next++];
  }
  return results;
}

/// The outputs that `values` lead to, without their values.
std::vector<Array> rehearse(const Definition& definition, Values values) {
  const Rehearsal rehearsal;
  // Outside a draft, the operations that it calls would be remembered as doing nothing.
  std::optional<graph::Draft> draft;
  if (!graph::Draft::current()) draft.emplace(graph::Draft::Mode::Runs);
  Forward call(definition, values);
  Array first = definition.forward(call);
  call.more_outputs.insert(call.more_outputs.begin(), std::move(first));
  for (Array& output : call.more_outputs) output.storage = nullptr;
  return std::move(call.more_outputs);
}

/// `given` in the type of `expected`, which it must otherwise match.
Array matched(const Tensor& given, const Array& expected, std::string_view what, size_t i) {
  const Array& array = *given.impl();
  require(array.shape() == expected.shape() && array.device == expected.device,
          "{} {} should be {} on {}, but is {} on {}", what, i, expected.shape(),
          expected.device->info().id, array.shape(), array.device->info().id);
  return cast(array, expected.dtype);
}

std::vector<Array> backward_by_definition(const Operation& operation, Values values,
                                          std::span<const Tensor> outputs,
                                          std::span<const Tensor> output_gradients,
                                          std::span<const uint8_t> needed) {
  const Definition& definition = operation.definition();
  const NoGrad no_grad;
  const Replaced prepared(values, [&](const Tensor& tensor, int i) {
    return definition.prepare ? definition.prepare(tensor, i) : tensor;
  });
  check_one_device(values);
  std::vector<Array> kept = rehearse(definition, prepared.values());
  require(outputs.size() <= kept.size() && output_gradients.size() <= kept.size(),
          "got {} outputs and {} gradients, but there are {} outputs", outputs.size(),
          output_gradients.size(), kept.size());

  std::vector<Array> seeds(kept.size()), results(values.size());
  const Saved saved = operation.saved_for(needed);
  bool any_seed = false;
  for (size_t i = 0; i < kept.size(); ++i) {
    if (!kept[i].defined()) continue;
    if (saved & out(i)) {
      require(i < outputs.size() && outputs[i].defined(), "its backward needs output {}", i);
      kept[i] = matched(outputs[i], kept[i], "output", i);
    }
    if (i < definition.differentiable_outputs && is_floating(kept[i].dtype) &&
        i < output_gradients.size() && output_gradients[i].defined()) {
      seeds[i] = matched(output_gradients[i], kept[i], "the gradient of output", i);
      any_seed = true;
    }
  }
  if (!any_seed || std::ranges::count(needed, 0) == needed.size()) return results;

  const std::vector<Value> kept_values(kept.begin(), kept.end());
  Backward call(definition, prepared.values());
  call.outputs = kept_values;
  call.output_gradients = seeds;
  call.needed = needed;
  call.results = results;
  definition.backward(call);
  for (size_t i = 0; i < values.size(); ++i) {
    if (!results[i].defined()) continue;
    GradientSum total;
    total.add(std::move(results[i]), i == 0 ? call.part : std::nullopt, false);
    results[i] = cast(total.take(call.array(i)), values[i].array->dtype);
  }
  return results;
}

/// Whether the operation only writes to arguments, and autograd has no say in that.
bool is_plain_update(const Definition& definition, Values values) {
  const auto concerns_autograd = [](const Value& value) {
    if (value.kind != Value::Kind::Array) return false;
    const TensorImpl& tensor = *value.tensor->impl();
    return requires_grad(tensor) || (tensor.base ? *tensor.base : tensor).hides_writes;
  };
  return definition.signature.ends_with("->") &&
         (!grad_enabled() || std::ranges::none_of(values, concerns_autograd));
}

}  // namespace

Value::Value(const Tensor& value)
    : kind(value.defined() ? Kind::Array : Kind::None), array(value.impl().get()), tensor(&value) {}

const Array& Arguments::optional(int i) const {
  static const Array none;
  return has(i) ? array(i) : none;
}

Term Arguments::term(int i) const {
  if (values_[i].kind != Value::Kind::Number) return array(i);
  Term term(values_[i].number);
  term.origin = &values_[i].number;
  return term;
}

Scalar Arguments::number(int i) const {
  graph::Draft::note_read(values_[i].number);
  return expect(i, Value::Kind::Number).number;
}

int64_t Arguments::integer(int i) const {
  const Scalar value = number(i);
  if (value.dtype() == DType::Float64) {
    fail(ErrorKind::InvalidArgument, "'{}' must be an integer, got the real number {}",
         parameter_name(definition_, i), value.as<double>());
  }
  return value.as<int64_t>();
}

int64_t Arguments::integer_up_to(int i, int64_t last) const {
  const int64_t value = integer(i);
  if (value < 0 || value > last) {
    fail(ErrorKind::InvalidArgument, "'{}' must be in [0, {}], got {}",
         parameter_name(definition_, i), last, value);
  }
  return value;
}

void Arguments::refuse(int i, Value::Kind kind) const {
  constexpr std::string_view kKinds[] = {"undefined", "a tensor", "a number", "a list of integers",
                                         "a device"};
  fail(ErrorKind::InvalidArgument, "'{}' must be {}, but is {}", parameter_name(definition_, i),
       kKinds[static_cast<int>(kind)], kKinds[static_cast<int>(values_[i].kind)]);
}

void Backward::give(int i, const Array& value) {
  if (needs(i)) results[i] = sum_to(value, array(i).shape(), array(i).dtype);
}

Operation::Operation(Definition definition)
    : definition_(std::move(definition)),
      parameter_count_(std::ranges::count(parameters_of(definition_), ',') + 1),
      is_variadic_(parameters_of(definition_).find("...") != std::string_view::npos) {
  if (!definition_.is_listed) return;
  const auto place =
      std::ranges::lower_bound(table(), definition_.name, {},
                               [](const Operation* other) { return other->definition_.name; });
  table().insert(place, this);
}

void Operation::check_count(size_t count) const {
  if (count == parameter_count_ || (is_variadic_ && count > parameter_count_)) return;
  fail(ErrorKind::InvalidArgument, "{}: expected {}{} arguments ({}), got {}", definition_.name,
       is_variadic_ ? "at least " : "", parameter_count_, parameters_of(definition_), count);
}

bool Operation::has_gradient() const {
  return definition_.compose ? definition_.differentiable_outputs > 0
                             : definition_.backward != nullptr;
}

Saved Operation::saved_for(std::span<const uint8_t> needed) const {
  Saved saved = 0;
  for (size_t i = 0; i < needed.size(); ++i) {
    if (needed[i]) saved |= definition_.saves[std::min<size_t>(i, 2)];
  }
  return saved;
}

Tensor Operation::lower(Values values, std::vector<Tensor>* more_outputs) const {
  for (int i = 0; definition_.constants >> i != 0 && grad_enabled(); ++i) {
    if ((definition_.constants & in(i)) && values[i].kind == Value::Kind::Array &&
        values[i].tensor->requires_grad()) {
      refuse_gradient(definition_, i);
    }
  }
  std::vector<Array> others;
  const auto forward = [&] {
    Forward call(definition_, values);
    Array result = definition_.forward(call);
    others = std::move(call.more_outputs);
    return result;
  };
  const auto expanded = [&] {
    others = Expansion(*this, Expansion::Pass::Forward, values).run([&] {
      Array result = forward();
      others.push_back(std::move(result));  // last, where it is cheap to take off
      return std::move(others);
    });
    Array result = std::move(others.back());
    others.pop_back();
    return result;
  };
  Tensor first = wrap(definition_.is_view ? forward() : expanded());
  TensorImpl& impl = *first.impl();
  for (const Value& value : values) {
    if (value.kind != Value::Kind::Array || value.array->storage != impl.storage) continue;
    // A formula with nothing to do hands back its input, which only a view may share.
    if (definition_.is_view) {
      link_view(impl, *value.tensor);
    } else {
      static_cast<Array&>(impl) = clone(impl);
      impl.storage->published = true;
    }
    break;
  }
  const std::shared_ptr<Node> node =
      definition_.backward && is_floating(impl.dtype) && grad_enabled()
          ? make_node(*this, values, impl, others)
          : nullptr;
  impl.edge = {node, 0};
  for (int i = 1; more_outputs != nullptr && i <= others.size(); ++i) {
    const Tensor& output = more_outputs->emplace_back(wrap(std::move(others[i - 1])));
    if (output.defined() && i < definition_.differentiable_outputs) output.impl()->edge = {node, i};
  }
  return first;
}

Tensor Operation::run(Values values, std::vector<Tensor>* more_outputs) const {
  if (definition_.compose) {
    std::vector<Tensor> outputs = run_all(values);
    if (outputs.empty()) return {};
    if (more_outputs) more_outputs->insert(more_outputs->end(), outputs.begin() + 1, outputs.end());
    return outputs[0];
  }
  try {
    check_one_device(values);
    if (definition_.prepare == nullptr) return lower(values, more_outputs);
    return lower(Replaced(values, definition_.prepare).values(), more_outputs);
  } catch (const Error& error) {
    blame(error);
  }
}

std::vector<Tensor> Operation::run_all(Values values) const {
  if (!definition_.compose) {
    std::vector<Tensor> outputs;
    outputs.reserve(4);  // as many as any has
    outputs.emplace_back();
    Tensor first = run(values, &outputs);
    outputs[0] = std::move(first);
    return outputs;
  }
  try {
    const Arguments call(definition_, values);
    if (!is_plain_update(definition_, values)) return definition_.compose(call);
    Expansion(*this, Expansion::Pass::Forward, values).run([&] {
      definition_.compose(call);
      return std::vector<Array>();
    });
    return {};
  } catch (const Error& error) {
    blame(error);
  }
}

std::vector<Tensor> Operation::backward(Values values, std::span<const Tensor> outputs,
                                        std::span<const Tensor> output_gradients,
                                        std::span<const uint8_t> needed) const try {
  require(has_gradient(), "it has no gradient");
  for (size_t i = 0; i < values.size(); ++i) {
    if (needed[i] && i < kMostSaved && (definition_.constants & in(i)))
      refuse_gradient(definition_, i);
    if (needed[i] &&
        (values[i].kind != Value::Kind::Array || !is_floating(values[i].array->dtype))) {
      fail(ErrorKind::InvalidArgument, "'{}' is not a floating-point tensor, so it has no gradient",
           parameter_name(definition_, i));
    }
  }
  if (definition_.compose) return backward_by_rerun(*this, values, output_gradients, needed);
  Expansion expansion(*this, Expansion::Pass::BackwardAlone, values);
  expansion.add(outputs);
  expansion.add(output_gradients);
  expansion.add(needed);
  std::vector<Tensor> results;
  results.reserve(values.size());
  for (Array& result : expansion.run([&] {
         return backward_by_definition(*this, values, outputs, output_gradients, needed);
       })) {
    results.push_back(wrap(std::move(result)));
  }
  return results;
} catch (const Error& error) {
  blame(error);
}

void Operation::blame(const Error& error) const {
  fail(error.kind(), "{}: {}", definition_.name, error.what());
}

const std::vector<const Operation*>& operations() { return table(); }

}  // namespace anydnn::ops
