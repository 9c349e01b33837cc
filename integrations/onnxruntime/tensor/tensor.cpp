#include <atomic>
#include <optional>

#include "tensor/evaluation.h"

namespace anydnn_ort {
namespace {

/// A folded constant of more elements keeps no copy on the host between runs.
constexpr int64_t kMostElementsKept = 1024;

thread_local Evaluation* current_evaluation = nullptr;

/// A call with arguments of its own, which can make a folded constant again.
struct Recipe {
  struct Ingredient {
    anydnn_value value;
    Tensor tensor;
    Ints list;
  };
  const char* operation;
  std::vector<Ingredient> ingredients;
  int output;
};

}  // namespace

struct Tensor::State {
  Ints shape;
  anydnn_dtype dtype;
  Handle on_device;
  Inputs sources;  // of a variable
  std::optional<Ints> ints;
  std::optional<std::vector<double>> reals;

  uint64_t number = 0;  // of a constant, which is never 0
  Handle on_host;
  std::optional<Recipe> recipe;
};

namespace {

Tensor tensor_like(const Handle& model) {
  return Tensor(std::make_shared<Tensor::State>(
      Tensor::State{.shape = shape_of(model), .dtype = describe(model).dtype}));
}

Tensor constant(Handle on_host) {
  static std::atomic<uint64_t> count;
  const Tensor result = tensor_like(on_host);
  result.state().number = ++count;
  result.state().on_host = std::move(on_host);
  return result;
}

/// Whether an operation takes indices that come from the model or its inputs.
bool takes_indices(std::string_view operation) {
  for (const char* name : {"cross_entropy", "gather", "index", "index_put", "max_unpool",
                           "nll_loss", "scatter", "scatter_add"}) {
    if (operation == name) return true;
  }
  return false;
}

Handle on_host(const Tensor& x, std::vector<Tensor>& bulky);

Handle follow(const Recipe& recipe, std::vector<Tensor>& bulky) {
  std::vector<anydnn_value> values;
  for (const auto& [value, tensor, list] : recipe.ingredients) {
    values.push_back(tensor ? ANYDNN_ARG_TENSOR(on_host(tensor, bulky).get()) : value);
    if (value.kind == ANYDNN_VALUE_INTS) values.back().pointer = list.data();
  }
  Handle result = call(recipe.operation, values, recipe.output + 1).back();
  if (takes_indices(recipe.operation)) check(anydnn_device_synchronize(host()));
  return result;
}

Handle on_host(const Tensor& x, std::vector<Tensor>& bulky) {
  Tensor::State& state = x.state();
  if (!state.on_host) {
    state.on_host = follow(*state.recipe, bulky);
    bulky.push_back(x);
  }
  return state.on_host;
}

void append(std::string& key, const void* data, size_t count, size_t size = sizeof(int64_t)) {
  key.append(reinterpret_cast<const char*>(&count), sizeof count);
  key.append(static_cast<const char*>(data), count * size);
}

std::string key_of(const char* operation, std::span<const Argument> arguments, int output) {
  std::string key = std::string(operation) + ':' + std::to_string(output) + ':';
  for (const auto& [value, tensor] : arguments) {
    key += static_cast<char>(tensor ? ANYDNN_VALUE_TENSOR : value.kind);
    if (tensor) {
      append(key, &tensor->state().number, 1);
    } else if (value.kind == ANYDNN_VALUE_INTS) {
      append(key, value.pointer, value.integer);
    } else {
      append(key, &value.integer, 1);
      append(key, &value.real, 1);
    }
  }
  return key;
}

}  // namespace

Tensor::Tensor(const Tensor&) = default;
Tensor& Tensor::operator=(const Tensor&) = default;
Tensor::~Tensor() = default;

Tensor::State& Tensor::state() const {
  if (!state_) fail("an input that it needs was left out");
  return *state_;
}

const Ints& Tensor::shape() const { return state().shape; }
int Tensor::rank() const { return static_cast<int>(shape().size()); }
anydnn_dtype Tensor::dtype() const { return state().dtype; }
bool Tensor::is_constant() const { return state().number != 0; }

int Tensor::axis(int64_t dim, int extra) const {
  const int count = rank() + extra;
  if (dim < -count || dim >= count) {
    fail("the axis " + std::to_string(dim) + " does not fit the shape " + text(shape()));
  }
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

const Ints& Tensor::ints() const {
  if (!state().ints) {
    Ints values(numel());
    Evaluation::current().read(*this, ANYDNN_INT64, values.data());
    state_->ints = std::move(values);
  }
  return *state_->ints;
}

const std::vector<double>& Tensor::reals() const {
  if (state().reals) return *state_->reals;
  if (dtype() == ANYDNN_FLOAT64) {
    std::vector<double> values(numel());
    Evaluation::current().read(*this, ANYDNN_FLOAT64, values.data());
    return state_->reals.emplace(std::move(values));
  }
  std::vector<float> values(numel());  // not every device has float64
  Evaluation::current().read(*this, ANYDNN_FLOAT32, values.data());
  return state_->reals.emplace(values.begin(), values.end());
}

int64_t Tensor::integer() const {
  if (numel() != 1) fail("expected one integer, got the shape " + text(shape()));
  return ints()[0];
}

double Tensor::real() const {
  if (numel() != 1) fail("expected one number, got the shape " + text(shape()));
  return reals()[0];
}

Evaluation::Evaluation(anydnn_device* device, Constants& constants)
    : device_(device), constants_(constants) {
  anydnn_set_autocast(ANYDNN_NO_DTYPE);
  current_evaluation = this;
}

Evaluation::~Evaluation() {
  for (const Tensor& x : bulky_) x.state().on_host = nullptr;
  anydnn_set_autocast(autocast_);
  current_evaluation = nullptr;
}

Evaluation& Evaluation::current() { return *current_evaluation; }

Tensor Evaluation::variable(Handle tensor, Inputs sources) {
  const Tensor result = tensor_like(tensor);
  result.state().on_device = std::move(tensor);
  result.state().sources = sources;
  return result;
}

const Handle& Evaluation::handle_of(const Tensor& x) {
  Handle& handle = x.state().on_device;
  if (!handle) handle = on_device(on_host(x, bulky_), device_);
  return handle;
}

void Evaluation::read(const Tensor& x, anydnn_dtype type, void* data) {
  inputs_read |= x.state().sources;
  const Handle handle = x.is_constant() ? on_host(x, bulky_) : x.state().on_device;
  check(anydnn_tensor_read(handle.get(), type, data, x.numel() * size_of(type)));
}

Tensor Evaluation::recall(const std::string& key) {
  const auto found = constants_.find(key);
  const Tensor known(found == constants_.end() ? nullptr : found->second.lock());
  if (known) used.push_back(known);
  return known;
}

Tensor Evaluation::remember(const std::string& key, const Tensor& constant) {
  constants_[key] = constant.state_;
  return used.emplace_back(constant);
}

Tensor Evaluation::fold(const char* operation, std::span<const Argument> arguments, int output) {
  const std::string key = key_of(operation, arguments, output);
  if (const Tensor known = recall(key)) return known;
  Recipe recipe{operation, {}, output};
  for (const auto& [value, tensor] : arguments) {
    const auto* list = static_cast<const int64_t*>(value.pointer);
    recipe.ingredients.push_back(
        {value, tensor ? *tensor : Tensor(),
         value.kind == ANYDNN_VALUE_INTS ? Ints(list, list + value.integer) : Ints()});
  }
  const Tensor result = constant(follow(recipe, bulky_));
  result.state().recipe = std::move(recipe);
  if (result.numel() > kMostElementsKept) bulky_.push_back(result);
  return remember(key, result);
}

Tensor Evaluation::literal(const void* data, const Ints& shape, anydnn_dtype type) {
  std::string key = std::to_string(type) + ':';
  append(key, shape.data(), shape.size());
  append(key, data, product(shape), size_of(type));
  const Tensor known = recall(key);
  return known ? known : remember(key, weight(data, shape, type));
}

std::vector<Tensor> Evaluation::run(const char* operation, std::span<const Argument> arguments,
                                    int count) {
  Inputs sources;
  for (const Argument& argument : arguments) {
    if (argument.tensor) sources |= argument.tensor->state().sources;
  }
  std::vector<Tensor> results(count);
  if (sources.none()) {
    for (int i = 0; i < count; ++i) results[i] = fold(operation, arguments, i);
    return results;
  }
  std::vector<anydnn_value> values;
  values.reserve(arguments.size());
  for (const auto& [value, tensor] : arguments) {
    values.push_back(tensor ? ANYDNN_ARG_TENSOR(handle_of(*tensor).get()) : value);
  }
  may_fault |= takes_indices(operation);
  const std::vector<Handle> outputs = call(operation, values, count);
  for (int i = 0; i < count; ++i) results[i] = variable(outputs[i], sources);
  return results;
}

std::vector<Tensor> run_all(const char* operation, std::span<const Argument> arguments, int count) {
  return Evaluation::current().run(operation, arguments, count);
}

std::vector<Tensor> run_all(const char* operation, std::initializer_list<Argument> arguments,
                            int count) {
  return run_all(operation, std::span(arguments), count);
}

Tensor run(const char* operation, std::span<const Argument> arguments) {
  return run_all(operation, arguments, 1)[0];
}

Tensor run(const char* operation, std::initializer_list<Argument> arguments) {
  return run(operation, std::span(arguments));
}

Tensor weight(const void* data, const Ints& shape, anydnn_dtype type) {
  return constant(upload(data, shape, type, host()));
}

Tensor literal(const void* data, const Ints& shape, anydnn_dtype type) {
  return Evaluation::current().literal(data, shape, type);
}

Tensor literal(const Ints& values) {
  return literal(values.data(), {std::ssize(values)}, ANYDNN_INT64);
}

}  // namespace anydnn_ort
