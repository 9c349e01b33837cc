// Tensor operations. Unless a comment says otherwise, each means what the PyTorch function of the
// same name means, with the same broadcasting and type promotion, and has a gradient.
#pragma once

#include <optional>
#include <vector>

#include "anydnn/tensor.h"

namespace anydnn {

// Creation.

Tensor empty(const Dims& shape, DType type = DType::Float32, Device device = {});
Tensor empty_strided(const Dims& shape, const Dims& strides, DType type, Device device = {});
Tensor zeros(const Dims& shape, DType type = DType::Float32, Device device = {});
Tensor ones(const Dims& shape, DType type = DType::Float32, Device device = {});
Tensor full(const Dims& shape, Scalar value, DType type = DType::Float32, Device device = {});
Tensor arange(Scalar start, Scalar end, Scalar step = 1, DType type = DType::Int64,
              Device device = {});
Tensor eye(int64_t size, DType type = DType::Float32, Device device = {});
/// These keep the order of `like`'s strides.
Tensor empty_like(const Tensor& like);
Tensor zeros_like(const Tensor& like);
Tensor ones_like(const Tensor& like);
Tensor full_like(const Tensor& like, Scalar value);

// Random numbers. One generator serves all devices: each call takes its next counter, and an
// element depends only on the seed, that counter and the element's row-major index.

struct RandomState {
  uint64_t seed = 0;
  uint64_t counter = 0;
};
void manual_seed(uint64_t seed);
RandomState random_state();
void set_random_state(RandomState state);

Tensor rand(const Dims& shape, DType type = DType::Float32, Device device = {});
Tensor randn(const Dims& shape, DType type = DType::Float32, Device device = {});
Tensor randint(int64_t low, int64_t high, const Dims& shape, DType type = DType::Int64,
               Device device = {});
Tensor randperm(int64_t count, Device device = {});
Tensor bernoulli(const Tensor& probabilities);

// Views, which share the storage of their input.

/// `offset` counts from the start of the storage.
Tensor as_strided(const Tensor& x, const Dims& shape, const Dims& strides, int64_t offset);
Tensor permute(const Tensor& x, const Dims& order);
Tensor transpose(const Tensor& x, int first = -2, int second = -1);
Tensor expand(const Tensor& x, const Dims& shape);
Tensor squeeze(const Tensor& x, int dim);
Tensor unsqueeze(const Tensor& x, int dim);
Tensor select(const Tensor& x, int dim, int64_t index);
/// Python's x[start:end:step] along `dim`, with a positive step.
Tensor slice(const Tensor& x, int dim, int64_t start, int64_t end, int64_t step = 1);
Tensor diagonal(const Tensor& x, int64_t offset = 0, int first = 0, int second = 1);
std::vector<Tensor> split(const Tensor& x, int64_t size, int dim = 0);
std::vector<Tensor> chunk(const Tensor& x, int64_t count, int dim = 0);
std::vector<Tensor> unbind(const Tensor& x, int dim = 0);
/// Views where the strides allow, else copies. One size may be -1.
Tensor reshape(const Tensor& x, const Dims& shape);
Tensor flatten(const Tensor& x, int first = 0, int last = -1);

// Copies and indexing. An index outside [0, size) raises at the next synchronisation.

Tensor clone(const Tensor& x);
Tensor contiguous(const Tensor& x);
/// The same shape [N, C, ...] with C innermost in memory, which convolution and pooling work in.
Tensor channels_last(const Tensor& x);
Tensor cat(const std::vector<Tensor>& parts, int dim = 0);
Tensor stack(const std::vector<Tensor>& parts, int dim = 0);
Tensor flip(const Tensor& x, const Dims& dims);
Tensor repeat(const Tensor& x, const Dims& counts);
Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);

enum class PadMode { Constant, Reflect, Replicate, Circular };
/// `amounts` holds (before, after) pairs, starting from the last dimension.
Tensor pad(const Tensor& x, const Dims& amounts, PadMode mode = PadMode::Constant,
           Scalar value = 0);

Tensor gather(const Tensor& x, int dim, const Tensor& index);
Tensor index_select(const Tensor& x, int dim, const Tensor& index);
Tensor scatter(const Tensor& x, int dim, const Tensor& index, const Tensor& source);
Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source);
Tensor index_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source);
Tensor one_hot(const Tensor& index, int64_t classes);

// Elementwise.

Tensor neg(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor round(const Tensor& x);
Tensor trunc(const Tensor& x);
Tensor square(const Tensor& x);
Tensor reciprocal(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor exp2(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);
Tensor logical_not(const Tensor& x);
Tensor bitwise_not(const Tensor& x);

Tensor add(TensorOrScalar a, TensorOrScalar b);
Tensor sub(TensorOrScalar a, TensorOrScalar b);
Tensor mul(TensorOrScalar a, TensorOrScalar b);
Tensor div(TensorOrScalar a, TensorOrScalar b);
/// Integer division or remainder by zero gives 0.
Tensor floor_divide(TensorOrScalar a, TensorOrScalar b);
Tensor remainder(TensorOrScalar a, TensorOrScalar b);
Tensor fmod(TensorOrScalar a, TensorOrScalar b);
Tensor pow(TensorOrScalar base, TensorOrScalar exponent);
Tensor atan2(TensorOrScalar y, TensorOrScalar x);
Tensor minimum(TensorOrScalar a, TensorOrScalar b);
Tensor maximum(TensorOrScalar a, TensorOrScalar b);
Tensor eq(TensorOrScalar a, TensorOrScalar b);
Tensor ne(TensorOrScalar a, TensorOrScalar b);
Tensor lt(TensorOrScalar a, TensorOrScalar b);
Tensor le(TensorOrScalar a, TensorOrScalar b);
Tensor gt(TensorOrScalar a, TensorOrScalar b);
Tensor ge(TensorOrScalar a, TensorOrScalar b);
Tensor logical_and(TensorOrScalar a, TensorOrScalar b);
Tensor logical_or(TensorOrScalar a, TensorOrScalar b);
Tensor logical_xor(TensorOrScalar a, TensorOrScalar b);
Tensor bitwise_and(TensorOrScalar a, TensorOrScalar b);
Tensor bitwise_or(TensorOrScalar a, TensorOrScalar b);
Tensor bitwise_xor(TensorOrScalar a, TensorOrScalar b);
Tensor shift_left(TensorOrScalar a, TensorOrScalar bits);
Tensor shift_right(TensorOrScalar a, TensorOrScalar bits);
Tensor where(const Tensor& condition, TensorOrScalar if_true, TensorOrScalar if_false);
Tensor clamp(const Tensor& x, TensorOrScalar low, TensorOrScalar high);
Tensor lerp(const Tensor& start, const Tensor& end, TensorOrScalar weight);

inline Tensor operator-(const Tensor& x) { return neg(x); }
inline Tensor operator+(TensorOrScalar a, TensorOrScalar b) { return add(a, b); }
inline Tensor operator-(TensorOrScalar a, TensorOrScalar b) { return sub(a, b); }
inline Tensor operator*(TensorOrScalar a, TensorOrScalar b) { return mul(a, b); }
inline Tensor operator/(TensorOrScalar a, TensorOrScalar b) { return div(a, b); }

// In-place writes, seen through every view. A source that overlaps the target is read first.
// Any other operation works in place as copy_(x, op(x)), which fuses into one kernel.

void copy_(const Tensor& target, const Tensor& source);  // broadcasts, casts, crosses devices
void fill_(const Tensor& target, Scalar value);
void add_(const Tensor& target, TensorOrScalar other);
void sub_(const Tensor& target, TensorOrScalar other);
void mul_(const Tensor& target, TensorOrScalar other);
void div_(const Tensor& target, TensorOrScalar other);

// Reductions. An empty `dims` means all dimensions.

Tensor sum(const Tensor& x, const Dims& dims = {}, bool keep_dims = false);
Tensor mean(const Tensor& x, const Dims& dims = {}, bool keep_dims = false);
Tensor prod(const Tensor& x, const Dims& dims = {}, bool keep_dims = false);
Tensor amax(const Tensor& x, const Dims& dims = {}, bool keep_dims = false);
Tensor amin(const Tensor& x, const Dims& dims = {}, bool keep_dims = false);
Tensor any(const Tensor& x, const Dims& dims = {}, bool keep_dims = false);
Tensor all(const Tensor& x, const Dims& dims = {}, bool keep_dims = false);
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, bool keep_dims = false);
Tensor var(const Tensor& x, const Dims& dims = {}, bool keep_dims = false, double correction = 1);
Tensor stddev(const Tensor& x, const Dims& dims = {}, bool keep_dims = false,
              double correction = 1);
Tensor vector_norm(const Tensor& x, double order = 2, const Dims& dims = {},
                   bool keep_dims = false);
/// The first of equal extremes wins, and NaN beats every number. No `dim` means the flat index.
Tensor argmax(const Tensor& x, std::optional<int> dim = {}, bool keep_dims = false);
Tensor argmin(const Tensor& x, std::optional<int> dim = {}, bool keep_dims = false);

Tensor cumsum(const Tensor& x, int dim);
Tensor cumprod(const Tensor& x, int dim);

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};
/// Stable, with NaN greater than every number.
ValuesAndIndices sort(const Tensor& x, int dim = -1, bool descending = false);
ValuesAndIndices topk(const Tensor& x, int64_t k, int dim = -1, bool largest = true);

Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace anydnn
