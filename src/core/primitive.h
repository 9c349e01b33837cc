// The few operations that devices execute. Everything else is composed from them.
// No operand of a primitive is empty.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "anydnn/dtype.h"

namespace anydnn {

/// The type that values of `type` are computed in: Bool, Int32, Int64, Float32 or Float64.
constexpr DType compute_type(DType type) {
  if (type == DType::Float16 || type == DType::BFloat16) return DType::Float32;
  return type > DType::Bool && type < DType::Int32 ? DType::Int32 : type;
}

/// Functions of one element. Arguments and result have one compute type, unless noted.
/// Floating-point functions treat NaN, infinity and signed zero as C does; integers wrap.
enum class MapOp : uint8_t {
  // Any type. Casts round to nearest even; float to integer truncates and saturates at the
  // bounds of the compute type (NaN gives 0), then wraps like integer to integer; nonzero is true.
  Copy,
  // Integers and floats.
  Neg,
  Abs,
  // Floats.
  Floor,
  Ceil,
  Round,  // halves go to even
  Trunc,
  Sqrt,
  Rsqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tanh,
  Sigmoid,
  // x * sigmoid(x). Below -80 it is x * sigmoid(x + 32) * exp(-32), since the sigmoid alone becomes
  // a denormal before the product does.
  Silu,
  Erf,
  // Bool and integers.
  Not,
  // Two arguments from here on. Integers and floats.
  Add,
  Sub,
  Mul,
  Div,   // integers truncate, and give 0 for a divisor of 0
  Fmod,  // exact, with the sign of the dividend; integers give 0 for a divisor of 0
  Pow,   // a negative integer exponent gives 0, except for the bases 1 and -1
  Min,   // NaN wins
  Max,
  // Floats.
  Atan2,
  // Bool and integers.
  And,
  Or,
  Xor,
  // Integers. A count outside [0, bits) shifts everything out.
  ShiftLeft,
  ShiftRight,
  // Any type; the result is Bool.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  // (Int64 counter, Int64 key): Philox-2x32 with 10 rounds, low words first. Its key is the low
  // word of `key`, whose high word is xored into that of the counter.
  RandomBits,     // Int64: both words
  RandomUniform,  // Float32 in [0, 1): the top 24 bits of the low word
  // Float32: sqrt(-2 log(1 - u)) cos(2 pi v), where u is RandomUniform and v the same of the high
  // word. This is the Box-Muller transform.
  RandomNormal,
  // Three arguments: (Bool condition, a, b).
  Where,
};

constexpr int arity(MapOp op) { return op < MapOp::Add ? 1 : op < MapOp::Where ? 2 : 3; }

constexpr bool is_random(MapOp op) { return op >= MapOp::RandomBits && op <= MapOp::RandomNormal; }

/// The type of op's result when it computes in `type`.
constexpr DType result_type(MapOp op, DType type) {
  if (op >= MapOp::Equal && op <= MapOp::LessEqual) return DType::Bool;
  return is_random(op) && op != MapOp::RandomBits ? DType::Float32 : type;
}

/// Reductions compute in Int32, Int64, Float32 or Float64.
enum class ReduceOp : uint8_t {
  Sum,
  Prod,
  Min,  // NaN wins
  Max,
  // These take Int64 positions as a second input, and give the least one that holds the extreme.
  ArgMin,
  ArgMax,
  SquaredDeviation,  // the sum of (x - mean)^2, without cancellation
};

enum class PrimitiveKind : uint8_t {
  // out = map(inputs...), all of one shape. Inputs are cast to `type`, the result to out's type.
  Map,
  // out = reduce(in[, positions]) in `type`. Out has in's rank, with size 1 where it is reduced.
  Reduce,
  // out = table[index along `axis`]; inputs (table, index). Index is Int32 or Int64 and has out's
  // shape, as has table but for `axis`. A bad index gives 0 and a fault.
  Gather,
  // out[index along `axis`] = source; inputs (index, source), shaped as for Gather. Source has
  // out's type, and out keeps its other elements. A bad index is skipped and gives a fault.
  Scatter,
  // The same, combining by `reduce`: Sum, Prod, Min or Max. Out is Int32, Int64, Float32 or
  // Float64.
  ScatterAdd,
  // A ScatterAdd whose third input, an Int64 vector, picks the source's slice for each index. Only
  // the cpu device has it: a GPU's kernels take a Gather's result.
  PickedScatterAdd,
  // out = the running Sum, Prod, Min or Max (`reduce`) of in along the last dimension, in `type`.
  Scan,
  // (values, Int64 positions) = in, sorted stably along the last dimension; NaN is greatest.
  Sort,
  // out [..., M, N] = a [..., M, K] times b [..., K, N], with equal leading sizes. Here and in
  // convolutions the inputs share one floating type, and out has that type or its compute type.
  Matmul,
  // Convolution and pooling operands are contiguous: x and y [N, D, H, W, channels], and
  // w [y's channels, kernel D, H, W, x's channels / groups]. The kernel is not flipped.
  Conv,            // y from (x, w)
  ConvInputGrad,   // dx from (dy, w)
  ConvWeightGrad,  // dw from (dy, x)
  // Pooling takes floating types.
  MaxPool,      // (y, Int32 positions in x's D * H * W) from x; NaN wins, then the first
  MaxPoolGrad,  // dx from (dy, positions)
  AvgPool,      // y from x
  AvgPoolGrad,  // dx from dy
  // (out [B, H, Lq, Dv], Float32 log-sum-exp [B, H, Lq], and what its rounding left out) from
  // (q [B, H, Lq, D], k [B, G, Lk, D], v [B, G, Lk, Dv], Float32 scalar scale, Float32 scalar
  // dropout, Int64 scalar random key, and optionally a Bool or floating mask [B, H, Lq, Lk]).
  // The remainder matters where a mask of -1e9 swamps a whole row. q, k, v and out share a type
  // other than Float64, and their last stride is 1. A fully masked row gives zeros, a log-sum-exp
  // of +infinity and no remainder. With `dropout`, a weight is kept if RandomUniform(its row-major
  // index in [B, H, Lq, Lk], key) >= the scalar.
  Attention,
  // (dq, dk, dv) from (dout, log-sum-exp, its remainder, Float32 sum(dout * out) [B, H, Lq], then
  // Attention's inputs). The three Float32 operands are contiguous.
  AttentionGrad,
};

/// These keep the elements of their output that they do not write.
constexpr bool is_scatter(PrimitiveKind kind) {
  return kind >= PrimitiveKind::Scatter && kind <= PrimitiveKind::PickedScatterAdd;
}

/// How many of AttentionGrad's inputs come before Attention's.
inline constexpr int kAttentionGradInputs = 4;

/// The sliding window of a convolution or pooling, over (D, H, W).
struct Window {
  using Triple = std::array<int32_t, 3>;
  Triple size = {1, 1, 1};  // pooling only
  Triple stride = {1, 1, 1};
  Triple padding = {0, 0, 0};  // on both sides
  Triple dilation = {1, 1, 1};
  int32_t groups = 1;
};

/// An operation without its operands. Plan keys hash its bytes, so it has no padding.
struct Primitive {
  PrimitiveKind kind = PrimitiveKind::Map;
  MapOp map = MapOp::Copy;
  ReduceOp reduce = ReduceOp::Sum;
  DType type = DType::Float32;  // a compute type
  uint8_t axis = 0;
  bool deterministic = false;  // it is not tuned, and colliding writes go in order
  bool descending = false;
  bool causal = false;
  bool dropout = false;
  bool adaptive = false;  // pooling: output i spans [floor(i * in / out), ceil((i + 1) * in / out))
  bool count_padding = false;  // AvgPool: padding counts in the divisor
  std::array<uint8_t, 7> unused = {};
  uint16_t label = 0;  // gather and scatter: the operation to name in a fault
  Window window;
};

std::string_view name_of(PrimitiveKind kind);
std::string_view name_of(MapOp op);
std::string_view name_of(ReduceOp op);

/// The number that stands for an operation's name in Primitive::label, and back.
uint16_t label_for(std::string_view name);
std::string_view label_name(uint16_t label);
/// The label of indices that cannot be bad. It spares the next wait a second read from the device.
inline constexpr uint16_t kInRange = 1;

/// What a device writes when it meets a bad index. All zero until then.
struct IndexFault {
  int64_t index;
  uint32_t extent;
  uint32_t label_plus_one;
};

}  // namespace anydnn
