// ONNX's operators, each translated to the library's operations.
#pragma once

#include "operators/node.h"

namespace anydnn_ort {

/// One run of a node.
struct Call {
  const Node& node;
  std::vector<Tensor> inputs;
  /// The provider's option: products of float32 tensors run in float16.
  bool float16;
  /// Those after the first, which the operator returns. Each is cast to its declared type.
  std::vector<Tensor> more_outputs;

  /// An input, or none.
  const Tensor& operator[](size_t i) const;
  /// A list that was an attribute before it became an input.
  std::optional<Ints> list(std::string_view attribute, size_t input) const;
  /// The "axis" attribute, as a dimension of the first input.
  int axis(int64_t otherwise) const { return (*this)[0].axis(node.integer("axis", otherwise)); }
  /// That of the first output which was not left out.
  anydnn_dtype output_type() const;
  /// The type in which the node's products take their factors.
  anydnn_dtype factor_type() const;
};

enum Trait {
  /// It takes 16-bit inputs as they are, and under the float16 option hands on 16-bit results.
  /// Other operators get such inputs as float32, so that their formulas round once.
  kKeepsHalf = 1,
  /// It is worth a trip to the device.
  kHeavy = 2,
  /// Its first input must be floating-point.
  kFloatsOnly = 4,
};

struct Operator {
  std::string_view name;
  /// The first operator set whose form of it is understood.
  int since;
  Tensor (*lower)(Call&);
  int traits = 0;
  /// Says why a node is beyond `lower`, or gives null.
  const char* (*refusal)(const Node&, anydnn_device*) = nullptr;
};

/// Adds a family of operators to the table, when the provider is loaded.
struct Family {
  Family(std::initializer_list<Operator> operators);
};

/// Null if there is none for this node.
const Operator* operator_for(const Node& node);
/// Why the device cannot take a node. Empty if it can.
std::string refusal_of(const Node& node, anydnn_device* device);
/// Gives one tensor for each of the node's outputs.
std::vector<Tensor> lower(const Node& node, std::vector<Tensor> inputs, bool float16);

// Short forms of common operations.

Tensor operator+(const Argument& a, const Argument& b);
Tensor operator-(const Argument& a, const Argument& b);
Tensor operator*(const Argument& a, const Argument& b);
Tensor operator/(const Argument& a, const Argument& b);
Tensor where(const Tensor& condition, const Argument& if_true, const Argument& if_false);
/// None stays none.
Tensor cast(const Tensor& x, anydnn_dtype type);
Tensor reshape(const Tensor& x, const Ints& shape);
Tensor permute(const Tensor& x, const Ints& order);
Tensor transpose(const Tensor& x, int first = -2, int second = -1);
Tensor unsqueeze(const Tensor& x, int dim);
Tensor select(const Tensor& x, int dim, int64_t index);
Tensor slice(const Tensor& x, int dim, int64_t start, int64_t end, int64_t step = 1);
/// The slices along `dim` that `index` names. Its dimensions take the place of `dim`.
Tensor take(const Tensor& x, int dim, const Tensor& index);
Tensor cat(const std::vector<Tensor>& parts, int dim);
Tensor full(const Ints& shape, const Argument& value, anydnn_dtype type);
/// 0, 1, ..., count - 1.
Tensor counting(int64_t count, anydnn_dtype type = ANYDNN_INT64);
/// A vector, viewed with size 1 in every dimension but `dim`.
Tensor along(const Tensor& vector, int dim, int rank);
/// Adds margins of `value`, or crops where they are negative. The lists cover the last dimensions.
Tensor pad(Tensor x, const Ints& before, const Ints& after, const Argument& value);
/// The only element of x, as a number of its kind.
Argument number(const Tensor& x);

/// first, first + 1, ..., end - 1.
Ints range(int64_t first, int64_t end);
Ints part(const Ints& values, size_t first, size_t end = SIZE_MAX);
Ints joined(Ints first, const Ints& second);
void expect_rank(const Tensor& x, int least, int most = ANYDNN_MAX_RANK);
/// Checks the length of a list that the node or its inputs gave.
void expect_count(const Ints& values, size_t count, const char* name);

inline constexpr double kInfinity = __builtin_inf();

/// For an operator that is one operation on its first input.
#define ANYDNN_UNARY(operation) [](Call& call) { return run(operation, {call[0]}); }

}  // namespace anydnn_ort
