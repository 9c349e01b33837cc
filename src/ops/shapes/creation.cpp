// New tensors, casts and copies.
#include <algorithm>
#include <cmath>

#include "ops/common/lowering.h"

namespace anydnn {
namespace ops {
namespace {

Array arange(Forward& call) {
  const Scalar start = call.number(0), end = call.number(1), step = call.number(2);
  const bool whole = !is_floating(std::max({start.dtype(), end.dtype(), step.dtype()}));
  const double steps = std::ceil((end.as<double>() - start.as<double>()) / step.as<double>());
  require(steps >= 0 && steps < 0x1p56 && std::isfinite(step.as<double>()),
          "steps of {} do not lead from {} to {}", step.as<double>(), start.as<double>(),
          end.as<double>());
  auto count = static_cast<int64_t>(steps);
  if (whole) {
    // Unsigned, since the distance between two integers may take all 64 bits.
    const int64_t first = start.as<int64_t>(), last = end.as<int64_t>(), by = step.as<int64_t>();
    const uint64_t sign = by > 0 ? 1 : -1, span = sign * last - sign * first;
    count = (by > 0 ? first < last : first > last) ? (span - 1) / (sign * by) + 1 : 0;
  }
  Array result = allocate(Layout::contiguous({count}), call.type(3), call.device(4));
  const bool wide = call.device(4).capabilities().fp64;
  const DType type = whole ? DType::Int64 : wide ? DType::Float64 : DType::Float32;
  const Array offsets = map(MapOp::Mul, type, type, {counting(result, count), step});
  map_into(result, MapOp::Add, type, {offsets, start});
  return result;
}

void pass_gradient(Backward& call) { call.give(0, call.gradient()); }

Definition define_filled(std::string_view name, std::optional<int> value) {
  return {.name = name,
          .signature = "ints shape, dtype type, device device -> y",
          .forward = [value](Forward& call) {
            Array result = allocate_shape(call.list(0), call.type(1), call.device(2));
            if (value) assign(result, *value);
            return result;
          }};
}

const Operation kEmpty(define_filled("empty", std::nullopt));
const Operation kZeros(define_filled("zeros", 0));
const Operation kOnes(define_filled("ones", 1));

const Operation kEmptyStrided({
    .name = "empty_strided",
    .signature = "ints shape, ints strides, dtype type, device device -> y",
    .forward =
        [](Forward& call) {
          const Layout layout{call.list(0), call.list(1)};
          check_layout(layout);
          return allocate(layout, call.type(2), call.device(3));
        },
});

/// Refuses a number that would wrap. As in PyTorch, uint8 takes -1 for all bits set.
void check_fits(Scalar value, DType type) {
  const bool saturates = type == DType::Int32 && is_floating(value.dtype());
  if (type == DType::Bool || type >= DType::Int64 || saturates) return;
  const double end = std::exp2(8 * size_of(type) - (type != DType::UInt8));
  const auto number = value.as<double>();
  require(std::isnan(number) || (number >= -end && number < end), "the value {} does not fit {}",
          number, type);
}

const Operation kFull({
    .name = "full",
    .signature = "ints shape, number value, dtype type, device device -> y",
    .forward =
        [](Forward& call) {
          Array result = allocate_shape(call.list(0), call.type(2), call.device(3));
          // number() refuses a tensor, but would have each real number lowered by itself.
          if (call.term(1).array || !is_floating(result.dtype))
            check_fits(call.number(1), result.dtype);
          assign(result, call.term(1));
          return result;
        },
    .open_numbers = in(1),
});

const Operation kArange({
    .name = "arange",
    .signature = "number start, number end, number step, dtype type, device device -> y",
    .forward = arange,
});

const Operation kEye({
    .name = "eye",
    .signature = "int size, dtype type, device device -> y",
    .forward =
        [](Forward& call) {
          const int64_t size = call.integer(0);
          Array result = allocate_shape({size, size}, call.type(1), call.device(2));
          assign(result, equal(coordinates(result, 0), coordinates(result, 1)));
          return result;
        },
});

const Operation kEmptyLike({
    .name = "empty_like",
    .signature = "tensor like -> y",
    .forward = [](Forward& call) { return allocate_like(call.array(0), call.array(0).dtype); },
});

const Operation kFullLike({
    .name = "full_like",
    .signature = "tensor like, number value -> y",
    .forward =
        [](Forward& call) { return spread(call.number(1), call.array(0), call.array(0).dtype); },
    .is_elementwise = true,
});

const Operation kCast({
    .name = "cast",
    .signature = "tensor x, dtype type -> y",
    .forward = [](Forward& call) { return cast(call.array(0), call.type(1)); },
    .backward = pass_gradient,
    .is_elementwise = true,
});

const Operation kTransfer({
    .name = "transfer",
    .signature = "tensor x, device device -> y",
    .forward = [](Forward& call) { return transfer(call.array(0), call.device(1)); },
    .backward =
        [](Backward& call) { call.give(0, transfer(call.gradient(), *call.array(0).device)); },
});

const Operation kClone({
    .name = "clone",
    .signature = "tensor x -> y",
    .forward = [](Forward& call) { return clone(call.array(0)); },
    .backward = pass_gradient,
    .is_elementwise = true,
});

const Operation kContiguous({
    .name = "contiguous",
    .signature = "tensor x -> y",
    .forward = [](Forward& call) { return contiguous(call.array(0)); },
    .backward = pass_gradient,
    .is_view = true,
});

const Operation kChannelsLast({
    .name = "channels_last",
    .signature = "tensor x, dtype type -> y",
    .forward =
        [](Forward& call) {
          const Array& x = call.array(0);
          require(x.rank() >= 2, "expected a shape [N, C, ...], got {}", x.shape());
          return arrange(x, channels_last_layout(x.shape()), call.type(1));
        },
    .backward = pass_gradient,
    .is_view = true,
});

}  // namespace

Array allocate_shape(const Dims& shape, DType type, runtime::Device& device) {
  check_shape(shape);
  return allocate(Layout::contiguous(shape), type, device);
}

Array counting(const Array& model, int64_t count) {
  return positions(Layout::contiguous({count}), *model.device);
}

Tensor channels_last_as(const Tensor& x, DType type) {
  const bool ready = x.rank() >= 2 && x.dtype() == type &&
                     same_strides({x.shape(), x.strides()}, channels_last_layout(x.shape()));
  return ready ? x : kChannelsLast(x, type);
}

}  // namespace ops

Tensor empty(const Dims& shape, DType type, Device device) {
  return ops::kEmpty(shape, type, device);
}
Tensor empty_strided(const Dims& shape, const Dims& strides, DType type, Device device) {
  return ops::kEmptyStrided(shape, strides, type, device);
}
Tensor zeros(const Dims& shape, DType type, Device device) {
  return ops::kZeros(shape, type, device);
}
Tensor ones(const Dims& shape, DType type, Device device) {
  return ops::kOnes(shape, type, device);
}
Tensor full(const Dims& shape, Scalar value, DType type, Device device) {
  return ops::kFull(shape, value, type, device);
}
Tensor arange(Scalar start, Scalar end, Scalar step, DType type, Device device) {
  return ops::kArange(start, end, step, type, device);
}
Tensor eye(int64_t size, DType type, Device device) { return ops::kEye(size, type, device); }
Tensor empty_like(const Tensor& like) { return ops::kEmptyLike(like); }
Tensor zeros_like(const Tensor& like) { return full_like(like, 0); }
Tensor ones_like(const Tensor& like) { return full_like(like, 1); }
Tensor full_like(const Tensor& like, Scalar value) { return ops::kFullLike(like, value); }

Tensor Tensor::to(DType type) const { return dtype() == type ? *this : ops::kCast(*this, type); }
Tensor Tensor::to(Device target) const {
  return device() == target ? *this : ops::kTransfer(*this, target);
}
Tensor clone(const Tensor& x) { return ops::kClone(x); }
Tensor contiguous(const Tensor& x) { return x.is_contiguous() ? x : ops::kContiguous(x); }
Tensor channels_last(const Tensor& x) { return ops::channels_last_as(x, x.dtype()); }

}  // namespace anydnn
