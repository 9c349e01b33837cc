// The table of operations. The C++ functions, autograd and the C ABI all reach an operation
// through its one Definition.
#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <vector>

#include "anydnn/tensor.h"
#include "tensor/maths.h"

namespace anydnn::ops {

/// One argument of an operation. It borrows what it points at.
struct Value {
  enum class Kind : uint8_t { None, Array, Number, List, Device };

  Value() = default;
  Value(const Tensor& value);
  Value(const Array& value) : kind(value.defined() ? Kind::Array : Kind::None), array(&value) {}
  Value(Scalar value) : kind(Kind::Number), number(value) {}
  Value(const TensorOrScalar& value)
      : Value(value.tensor() ? Value(*value.tensor()) : Value(value.scalar())) {}
  Value(const Dims& value) : kind(Kind::List), list(&value) {}
  Value(Device value) : kind(Kind::Device), device(&value.impl()) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Value(T value) : Value(Scalar(value)) {}
  template <typename T>
    requires std::is_enum_v<T>
  Value(T value) : Value(static_cast<int>(value)) {}
  template <typename T>
  Value(const std::optional<T>& value) : Value(value ? Value(*value) : Value()) {}

  Kind kind = Kind::None;
  union {
    const Array* array = nullptr;
    const Dims* list;
    runtime::Device* device;
  };
  const Tensor* tensor = nullptr;  // the array's owner, if it has one
  Scalar number = 0;
};
using Values = std::span<const Value>;

struct Definition;

/// A call's arguments. Each accessor refuses one of the wrong kind, naming the parameter.
class Arguments {
 public:
  Arguments(const Definition& definition, Values values)
      : definition_(definition), values_(values) {}

  int count() const { return static_cast<int>(values_.size()); }
  bool has(int i) const { return values_[i].kind != Value::Kind::None; }
  const Array& array(int i) const { return *expect(i, Value::Kind::Array).array; }
  /// An undefined array if the argument was left out.
  const Array& optional(int i) const;
  /// For composed operations.
  const Tensor& tensor(int i) const { return *expect(i, Value::Kind::Array).tensor; }
  Tensor optional_tensor(int i) const { return has(i) ? tensor(i) : Tensor(); }
  Term term(int i) const;
  Scalar number(int i) const;
  int64_t integer(int i) const;
  double real(int i) const { return number(i).as<double>(); }
  bool flag(int i) const { return integer(i) != 0; }
  const Dims& list(int i) const { return *expect(i, Value::Kind::List).list; }
  runtime::Device& device(int i) const { return *expect(i, Value::Kind::Device).device; }
  DType type(int i) const { return choice(i, DType::Float64); }
  template <typename Enum>
  Enum choice(int i, Enum last) const {
    return static_cast<Enum>(integer_up_to(i, static_cast<int64_t>(last)));
  }
  /// A dimension of the first argument.
  int dim(int i) const { return checked_dim(integer(i), array(0).rank()); }

 private:
  const Value& expect(int i, Value::Kind kind) const {
    if (values_[i].kind != kind) refuse(i, kind);
    return values_[i];
  }
  [[noreturn]] void refuse(int i, Value::Kind kind) const;
  int64_t integer_up_to(int i, int64_t last) const;

  const Definition& definition_;
  Values values_;
};

struct Forward : Arguments {
  using Arguments::Arguments;

  /// The outputs after the first, in order.
  std::vector<Array> more_outputs;
};

/// Where a slice lies in the tensor that it was taken from.
struct Part {
  int dim = 0;
  int64_t start = 0;
  int64_t step = 1;
};

/// Tensors that the Definition does not save have a shape and a type here, but no values.
struct Backward : Arguments {
  using Arguments::Arguments;

  const Array& output(int i = 0) const { return *outputs[i].array; }
  /// Undefined for an output that nothing used, if the operation has several with gradients.
  const Array& gradient(int i = 0) const { return output_gradients[i]; }
  bool needs(int i) const { return needed[i] != 0; }
  /// Sets the gradient of argument i, undoing any broadcast and casting to its type.
  void give(int i, const Array& value);

  Values outputs;
  std::span<const Array> output_gradients;
  std::span<const uint8_t> needed;
  std::span<Array> results;
  /// If set, results[0] is the gradient of this part of argument 0, and the rest is zero.
  std::optional<Part> part;
};

/// A set of arguments and outputs, among the first kMostSaved of each.
using Saved = uint32_t;
inline constexpr int kMostSaved = 16;
constexpr Saved in(int i) { return Saved{1} << i; }
constexpr Saved out(int i = 0) { return Saved{1} << (kMostSaved + i); }
/// What the gradients of the first, the second and any later argument read.
using Saves = std::array<Saved, 3>;
constexpr Saves always(Saved saved) { return {saved, saved, saved}; }

/// An operation is lowered, with `forward` and perhaps `backward`, or composed from others.
struct Definition {
  std::string_view name;
  /// "type name, ... -> output, ...". docs/c-api.md lists the types.
  std::string_view signature;
  /// Checks the arguments, records the work, and returns the first output.
  std::function<Array(Forward&)> forward;
  Saves saves = {};
  std::function<void(Backward&)> backward;
  /// How many of the leading outputs have gradients.
  int differentiable_outputs = 1;
  /// Tensor arguments that have no gradient, and so must not ask for one.
  Saved constants = 0;
  /// The first output may share the storage of the first argument.
  bool is_view = false;
  bool is_elementwise = false;
  /// Arguments whose real numbers are often new, as a scheduled rate is, and share one lowering.
  /// The rules must pass their Terms on whole, and never look at a Term's `number`.
  Saved open_numbers = 0;
  /// False for an operation that a user made, which stays out of the table.
  bool is_listed = true;
  /// Replaces each tensor argument beforehand, through operations of its own: mixed precision.
  Tensor (*prepare)(const Tensor& argument, int position) = nullptr;
  std::function<std::vector<Tensor>(const Arguments&)> compose;
};

/// Constructing one, which happens as the library loads, adds it to the table.
class Operation {
 public:
  explicit Operation(Definition definition);
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;

  const Definition& definition() const { return definition_; }
  /// Refuses a number of arguments that the signature does not allow.
  void check_count(size_t count) const;
  bool has_gradient() const;
  /// What the gradients of the arguments marked in `needed` read.
  Saved saved_for(std::span<const uint8_t> needed) const;

  /// Runs the operation, under autograd if that is on. Returns the first output, and appends the
  /// others to `more_outputs` if it is given.
  Tensor run(Values values, std::vector<Tensor>* more_outputs = nullptr) const;
  std::vector<Tensor> run_all(Values values) const;

  template <typename... Args>
  Tensor operator()(const Args&... args) const {
    const Value values[] = {Value(args)...};
    return run(values);
  }
  template <typename... Args>
  std::vector<Tensor> all(const Args&... args) const {
    const Value values[] = {Value(args)...};
    return run_all(values);
  }

  /// The gradients of the arguments marked in `needed`, with no recorded history: `values` and
  /// `outputs` are those of an earlier run. Outputs that are not read may be undefined.
  std::vector<Tensor> backward(Values values, std::span<const Tensor> outputs,
                               std::span<const Tensor> output_gradients,
                               std::span<const uint8_t> needed) const;

  /// Throws `error` again with the operation's name in front.
  [[noreturn]] void blame(const Error& error) const;

 private:
  Tensor lower(Values values, std::vector<Tensor>* more_outputs) const;

  Definition definition_;
  size_t parameter_count_;
  bool is_variadic_;
};

/// Sorted by name.
const std::vector<const Operation*>& operations();

}  // namespace anydnn::ops
