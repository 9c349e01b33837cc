// What operators are written on. A tensor is a *constant* if it follows from weights and shapes
// alone, and else a *variable*. An operation on constants is folded: it runs once, on the host. So
// an operator need not care which of its inputs are known ahead of time.
#pragma once

#include <span>

#include "tensor/handle.h"

namespace anydnn_ort {

class Tensor {
 public:
  struct State;

  Tensor() = default;
  explicit Tensor(std::shared_ptr<State> state) : state_(std::move(state)) {}
  Tensor(const Tensor&);
  Tensor& operator=(const Tensor&);
  ~Tensor();

  /// False for an input or output that was left out.
  explicit operator bool() const { return state_ != nullptr; }
  State& state() const;

  const Ints& shape() const;
  int rank() const;
  /// A dimension in [0, rank + extra), from one that may be negative.
  int axis(int64_t dim, int extra = 0) const;
  int64_t size(int64_t dim) const { return shape()[axis(dim)]; }
  int64_t numel() const { return product(shape()); }
  anydnn_dtype dtype() const;
  bool is_constant() const;

  // The elements. Reading a variable waits for the device, and such a run cannot be replayed.
  const Ints& ints() const;
  const std::vector<double>& reals() const;
  /// The only element.
  int64_t integer() const;
  double real() const;

 private:
  friend class Evaluation;
  std::shared_ptr<State> state_;
};

/// One argument of an operation. It borrows a tensor or list, so it lasts for one expression.
struct Argument {
  Argument() : value(ANYDNN_ARG_NONE) {}
  Argument(const Tensor& x) : value(ANYDNN_ARG_NONE), tensor(x ? &x : nullptr) {}
  Argument(const Ints& list) : value(ANYDNN_ARG_INTS(list.data(), std::ssize(list))) {}
  Argument(bool flag) : value(ANYDNN_ARG_BOOL(flag)) {}
  Argument(int integer) : value(ANYDNN_ARG_INT(integer)) {}
  Argument(int64_t integer) : value(ANYDNN_ARG_INT(integer)) {}
  Argument(double real) : value(ANYDNN_ARG_REAL(real)) {}
  Argument(anydnn_device* device) : value(ANYDNN_ARG_DEVICE(device)) {}

  anydnn_value value;
  const Tensor* tensor = nullptr;
};

/// The first `count` outputs of one of the library's operations.
std::vector<Tensor> run_all(const char* operation, std::span<const Argument> arguments, int count);
std::vector<Tensor> run_all(const char* operation, std::initializer_list<Argument> arguments,
                            int count);
Tensor run(const char* operation, std::span<const Argument> arguments);
Tensor run(const char* operation, std::initializer_list<Argument> arguments);

/// A constant that belongs to the model.
Tensor weight(const void* data, const Ints& shape, anydnn_dtype type);
/// A constant that an operator has worked out. Equal ones are the same constant.
Tensor literal(const void* data, const Ints& shape, anydnn_dtype type);
Tensor literal(const Ints& values);

}  // namespace anydnn_ort
