// The operations of anydnn/ops.h as plain loops over Numbers, from PyTorch's documentation. They
// have the library's names, so that one generic lambda runs on a Tensor and on an Array.
#pragma once

#include <memory>
#include <optional>

#include "anydnn/functional.h"
#include "conformance/reference/number.h"

namespace reference {

using anydnn::Dims;
using anydnn::DType;

/// A view that lists where in its storage each element lies, in row-major order.
class Array {
 public:
  Array() = default;
  Array(const Dims& shape, DType type, Numbers values);
  /// A host number, which leaves the type of a result to the other operand.
  Array(double value) : Array({}, DType::Bool, {value}) {}

  bool defined() const { return storage_ != nullptr; }
  const Dims& shape() const { return shape_; }
  DType dtype() const { return type_; }
  int rank() const { return shape_.size(); }
  int axis(int64_t dim) const { return dim < 0 ? dim + rank() : dim; }
  int64_t size(int dim) const { return shape_[axis(dim)]; }
  int64_t numel() const { return shape_.product(); }

  Number& operator[](int64_t flat) const { return (*storage_)[(*places_)[flat]]; }
  Number& at(const Dims& index) const;
  Numbers values() const;

  /// The view whose element `index` is this array's element `source(index)`.
  Array view(const Dims& shape, const std::function<Dims(Dims index)>& source) const;
  Array with_shape(const Dims& shape) const;
  Array to(DType type) const;
  Array detach() const;

 private:
  Dims shape_;
  DType type_ = DType::Float32;
  std::shared_ptr<Numbers> storage_;
  std::shared_ptr<std::vector<int64_t>> places_;
};

using Arrays = std::vector<Array>;

int64_t flat_index(const Dims& shape, const Dims& index);
Dims index_of(const Dims& shape, int64_t flat);
void for_each_index(const Dims& shape, const std::function<void(const Dims&)>& visit);
Array generate(const Dims& shape, DType type, const std::function<Number(Dims index)>& element);
Dims broadcast(const Dims& a, const Dims& b);

Array map(const Array& x, const std::function<Number(Number)>& function);
Array zip(const Array& a, const Array& b, const std::function<Number(Number, Number)>& function);
Array reduce(const Array& x, const Dims& dims, bool keep_dims, DType type,
             const std::function<Number(const Numbers&)>& function);

/// `x` is taken to be its whole storage, in row-major order.
Array as_strided(const Array& x, const Dims& shape, const Dims& strides, int64_t offset);
Array permute(const Array& x, const Dims& order);
Array transpose(const Array& x, int first = -2, int second = -1);
Array expand(const Array& x, const Dims& shape);
Array squeeze(const Array& x, int dim);
Array unsqueeze(const Array& x, int dim);
Array select(const Array& x, int dim, int64_t index);
Array slice(const Array& x, int dim, int64_t start, int64_t end, int64_t step = 1);
Array diagonal(const Array& x, int64_t offset = 0, int first = 0, int second = 1);
Arrays split(const Array& x, int64_t size, int dim = 0);
Arrays chunk(const Array& x, int64_t count, int dim = 0);
Arrays unbind(const Array& x, int dim = 0);
/// Always a view.
Array reshape(const Array& x, Dims shape);
Array flatten(const Array& x, int first = 0, int last = -1);

Array clone(const Array& x);
inline Array contiguous(const Array& x) { return clone(x); }
inline Array channels_last(const Array& x) { return clone(x); }
Array cat(const Arrays& parts, int dim = 0);
Array stack(const Arrays& parts, int dim = 0);
Array flip(const Array& x, const Dims& dims);
Array repeat(const Array& x, const Dims& counts);
Array tril(const Array& x, int64_t diagonal = 0);
Array triu(const Array& x, int64_t diagonal = 0);
Array pad(const Array& x, const Dims& amounts, anydnn::PadMode mode = {}, double value = 0);
Array gather(const Array& x, int dim, const Array& index);
Array index_select(const Array& x, int dim, const Array& index);
Array scatter(const Array& x, int dim, const Array& index, const Array& source);
Array scatter_add(const Array& x, int dim, const Array& index, const Array& source);
Array index_add(const Array& x, int dim, const Array& index, const Array& source);
Array one_hot(const Array& index, int64_t classes);

Array operator+(const Array& a, const Array& b);
Array operator-(const Array& a, const Array& b);
Array operator*(const Array& a, const Array& b);
Array operator/(const Array& a, const Array& b);
Array abs(const Array& x);
Array exp(const Array& x);
Array tanh(const Array& x);
Array sigmoid(const Array& x);
Array relu(const Array& x);
Array fmod(const Array& a, const Array& b);
Array maximum(const Array& a, const Array& b);
Array lt(const Array& a, const Array& b);
Array where(const Array& condition, const Array& if_true, const Array& if_false);
Array clamp(const Array& x, const Array& low, const Array& high);
Array lerp(const Array& start, const Array& end, const Array& weight);

void copy_(const Array& target, const Array& source);
inline void fill_(const Array& target, double value) { copy_(target, value); }
inline void add_(const Array& target, const Array& other) { copy_(target, target + other); }
inline void sub_(const Array& target, const Array& other) { copy_(target, target - other); }
inline void mul_(const Array& target, const Array& other) { copy_(target, target * other); }
inline void div_(const Array& target, const Array& other) { copy_(target, target / other); }

Array sum(const Array& x, const Dims& dims = {}, bool keep_dims = false);
Array mean(const Array& x, const Dims& dims = {}, bool keep_dims = false);
Array prod(const Array& x, const Dims& dims = {}, bool keep_dims = false);
Array amax(const Array& x, const Dims& dims = {}, bool keep_dims = false);
Array amin(const Array& x, const Dims& dims = {}, bool keep_dims = false);
Array any(const Array& x, const Dims& dims = {}, bool keep_dims = false);
Array all(const Array& x, const Dims& dims = {}, bool keep_dims = false);
Array logsumexp(const Array& x, const Dims& dims = {}, bool keep_dims = false);
Array var(const Array& x, const Dims& dims = {}, bool keep_dims = false, double correction = 1);
Array stddev(const Array& x, const Dims& dims = {}, bool keep_dims = false, double correction = 1);
Array vector_norm(const Array& x, double order = 2, const Dims& dims = {}, bool keep_dims = false);
Array argmax(const Array& x, std::optional<int> dim = {}, bool keep_dims = false);
Array argmin(const Array& x, std::optional<int> dim = {}, bool keep_dims = false);
Array cumsum(const Array& x, int dim);
Array cumprod(const Array& x, int dim);
/// These return values, then indices.
Arrays sort(const Array& x, int dim = -1, bool descending = false);
Arrays topk(const Array& x, int64_t k, int dim = -1, bool largest = true);

Array matmul(const Array& a, const Array& b);

}  // namespace reference
