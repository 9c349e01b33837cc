// The library's C interface, with owners for its handles and PyTorch's exceptions for its errors.
#pragma once

#include <c10/util/SmallVector.h>

#include <algorithm>
#include <concepts>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "anydnn/anydnn.h"

namespace anydnn_torch {

using Dims = c10::SmallVector<int64_t, ANYDNN_MAX_RANK>;
using Ints = std::span<const int64_t>;

/// Throws the exception that PyTorch's users expect for a failed status.
void check(anydnn_status status);
/// Throws a RuntimeError unless `condition` holds.
void require(bool condition, const char* message);

struct Declined : std::exception {
  explicit Declined(const char* why) : reason(why) {}
  const char* what() const noexcept override { return reason; }
  const char* reason;
};
/// Leaves a call to the CPU fallback. A kernel may do so until it has written something.
[[noreturn]] inline void decline(const char* reason) { throw Declined(reason); }

constexpr bool is_floating(anydnn_dtype type) { return type >= ANYDNN_FLOAT16; }
size_t size_of(anydnn_dtype type);

/// A library tensor, or none.
class Array {
 public:
  Array() = default;
  /// Takes over a handle, which may be null.
  explicit Array(anydnn_tensor* handle);

  bool defined() const { return held_ != nullptr; }
  anydnn_tensor* handle() const { return held_ ? held_->handle : nullptr; }
  const anydnn_tensor_info& info() const { return held_->info; }

  anydnn_device* device() const { return info().device; }
  anydnn_dtype dtype() const { return info().dtype; }
  int rank() const { return info().rank; }
  Ints shape() const { return {info().shape, static_cast<size_t>(rank())}; }
  Ints strides() const { return {info().strides, static_cast<size_t>(rank())}; }
  /// `dim` may be negative.
  int64_t size(int64_t dim) const;
  int64_t numel() const;
  /// The same elements, apart from the library's autograd.
  Array detached() const;

  /// Waits for the first element.
  template <typename T>
  T item(anydnn_dtype as) const {
    T value;
    check(anydnn_tensor_read(handle(), as, &value, sizeof value));
    return value;
  }

 private:
  struct Held {
    explicit Held(anydnn_tensor* owned);
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ~Held();

    anydnn_tensor* handle;
    anydnn_tensor_info info;
  };
  std::shared_ptr<const Held> held_;
};
using Arrays = std::vector<Array>;

struct Value;

/// An argument of a library operation. It borrows arrays and lists.
struct Argument : anydnn_value {
  Argument(std::nullptr_t) : anydnn_value(ANYDNN_ARG_NONE) {}
  Argument(const Array& x) : anydnn_value(ANYDNN_ARG_TENSOR(x.handle())) {}
  Argument(bool flag) : anydnn_value(ANYDNN_ARG_BOOL(flag)) {}
  template <typename T>
    requires std::integral<T> || std::is_enum_v<T>
  Argument(T number) : anydnn_value(ANYDNN_ARG_INT(static_cast<int64_t>(number))) {}
  Argument(double number) : anydnn_value(ANYDNN_ARG_REAL(number)) {}
  Argument(Ints list);
  Argument(const Dims& list) : Argument(Ints(list)) {}
  Argument(anydnn_device* device) : anydnn_value(ANYDNN_ARG_DEVICE(device)) {}
  Argument(const Value& value);
};

/// An argument or a result of a kernel: none, an array, a number or a list of integers.
struct Value {
  Value() = default;
  Value(Array x) : array(std::move(x)) {}
  Value(Dims list) : plain(ANYDNN_ARG_INTS(nullptr, 0)), dims(std::move(list)) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Value(T number) : plain(Argument(number)) {}

  bool is_number() const {
    return plain.kind >= ANYDNN_VALUE_BOOL && plain.kind <= ANYDNN_VALUE_REAL;
  }
  bool is_none() const { return plain.kind == ANYDNN_VALUE_NONE && !array.defined(); }
  double real() const {
    return plain.kind == ANYDNN_VALUE_REAL ? plain.real : static_cast<double>(plain.integer);
  }

  anydnn_value plain = ANYDNN_ARG_NONE;
  Array array;
  /// The list. Beside a resulting array, the strides that PyTorch is to see, if the kernel says.
  Dims dims;
};

/// An operation of the library.
class Op {
 public:
  using List = std::span<const Argument>;
  using Braced = std::initializer_list<Argument>;

  explicit Op(const char* name);

  /// The first output.
  Array run(List arguments) const;
  template <typename... Args>
  Array operator()(const Args&... arguments) const {
    const Argument list[] = {arguments...};
    return run(list);
  }
  /// The first `count` outputs.
  Arrays all(List arguments, size_t count) const;
  Arrays all(Braced arguments, size_t count) const { return all(List(arguments), count); }

  /// One gradient for each argument. `needed` covers the leading arguments, and `outputs` and
  /// `gradients` the leading outputs. An argument that is not read needs only its shape and type.
  Arrays backward(List arguments, std::span<const bool> needed, std::span<const Array> outputs,
                  std::span<const Array> gradients) const;
  Arrays backward(Braced arguments, std::initializer_list<bool> needed,
                  std::initializer_list<Array> outputs,
                  std::initializer_list<Array> gradients) const {
    return backward(List(arguments), std::span(needed), std::span(outputs), std::span(gradients));
  }
  /// The gradient of the first argument, from that of the first output.
  Array gradient(const Array& output_gradient, Braced arguments,
                 std::initializer_list<Array> outputs = {}) const {
    return backward(arguments, {true}, outputs, {output_gradient})[0];
  }

 private:
  const anydnn_op* op_ = nullptr;
};

template <size_t Size>
struct OpName {
  constexpr OpName(const char (&name)[Size]) { std::copy_n(name, Size, text); }
  char text[Size];
};
/// As in op<"add">(x, 1).
template <OpName Name>
inline const Op op(Name.text);

/// Sets the library's own autocast type, on this thread, for a scope.
class LibraryAutocast {
 public:
  explicit LibraryAutocast(anydnn_dtype type) { check(anydnn_set_autocast(type)); }
  LibraryAutocast(const LibraryAutocast&) = delete;
  LibraryAutocast& operator=(const LibraryAutocast&) = delete;
  ~LibraryAutocast() { anydnn_set_autocast(before_); }

 private:
  const anydnn_dtype before_ = anydnn_autocast();
};

/// x itself if it has that type already, or is none.
Array cast(const Array& x, anydnn_dtype type);
/// x in float32 if it is a 16-bit float, so that a formula of several steps rounds only once.
Array widened(const Array& x);
/// Calls "cat" or "stack".
Array joined(const Op& join, int64_t dim, const Arrays& parts);
/// Takes no memory: it stands in for an argument that a backward does not read.
Array stand_in(Ints shape, const Array& like);

}  // namespace anydnn_torch
