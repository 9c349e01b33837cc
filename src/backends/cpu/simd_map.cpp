#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <tuple>

#include "backends/cpu/simd.h"
#include "backends/cpu/simd_targets.h"
#include "core/platform_maths.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_map.cpp"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace anydnn::cpu::simd::HWY_NAMESPACE {
namespace {

using Floats = std::numeric_limits<float>;

/// The tag whose lanes fill a vector with the widest of these types.
template <typename... T>
using Widest = hn::ScalableTag<hwy::UnsignedFromSize<std::max({sizeof(T)...})>>;

template <class Function, typename Out, typename... In>
HWY_INLINE void apply(Out* out, int64_t count, const In*... in) {
  using D = Widest<Out, In...>;
  for_each_vector(D(), count, [=](int64_t i, auto lanes) INLINE_LAMBDA {
    store(Function()(load(hn::Rebind<In, D>(), in + i, lanes)...), out + i, lanes);
  });
}

template <class Function, typename Out, typename A>
void unary_loop(void* out, const void* a, const void*, const void*, int64_t count) {
  apply<Function>(static_cast<Out*>(out), count, static_cast<const A*>(a));
}

template <class Function, typename Out, typename A>
void binary_loop(void* out, const void* a, const void* b, const void*, int64_t count) {
  apply<Function>(static_cast<Out*>(out), count, static_cast<const A*>(a),
                  static_cast<const A*>(b));
}

template <class Function, typename Out, typename A>
void ternary_loop(void* out, const void* a, const void* b, const void* c, int64_t count) {
  apply<Function>(static_cast<Out*>(out), count, static_cast<const A*>(a),
                  static_cast<const Out*>(b), static_cast<const Out*>(c));
}

/// A Broadcast whose rows each hold one element if `kRepeats`, and else lie dense.
template <typename T, bool kRepeats>
struct Rows {
  /// Returns what reads a row, as load() does.
  template <class D>
  HWY_INLINE auto reader(D, int64_t row) const {
    const T* start = !kRepeats && list ? list[row] : data + row * pitch;
    const hn::Rebind<T, D> d;
    if constexpr (kRepeats) {
      T element;
      hwy::CopyBytes<sizeof element>(start, &element);
      return [value = hn::Set(d, element)](int64_t, auto) INLINE_LAMBDA { return value; };
    } else {
      return [=](int64_t i, auto lanes) INLINE_LAMBDA { return load(d, start + i, lanes); };
    }
  }

  const T* data;
  int64_t pitch;
  const T* const* list = nullptr;  // of the rows, in place of the above
};

/// Turns the arguments into Rows one by one, so that each way to repeat has a loop of its own.
template <class Function, typename Out, typename... In, class... Known>
HWY_INLINE void apply_to_rows(Out* out, const Broadcast* arguments, int64_t rows, int64_t columns,
                              Known... known) {
  if constexpr (sizeof...(Known) < sizeof...(In)) {
    using T = std::tuple_element_t<sizeof...(Known), std::tuple<In...>>;
    const auto* data = static_cast<const T*>(arguments->data);
    const auto go_on = [&](auto next) INLINE_LAMBDA {
      apply_to_rows<Function, Out, In...>(out, arguments + 1, rows, columns, known..., next);
    };
    if (arguments->steps.column == 0) return go_on(Rows<T, true>{data, arguments->steps.row});
    const auto* list = static_cast<const T* const*>(arguments->data);
    go_on(Rows<T, false>{data, arguments->steps.row, arguments->is_listed ? list : nullptr});
  } else {
    const Widest<Out, In...> d;
    const auto run_row = [=](Out* target, const auto&... read) INLINE_LAMBDA {
      for_each_vector(d, columns, [&](int64_t i, auto lanes) INLINE_LAMBDA {
        store(Function()(read(i, lanes)...), target + i, lanes);
      });
    };
    for (int64_t row = 0; row < rows; ++row) run_row(out + row * columns, known.reader(d, row)...);
  }
}

template <class Function, typename Out, typename... In>
void broadcast_loop(void* out, const Broadcast* arguments, int64_t rows, int64_t columns) {
  apply_to_rows<Function, Out, In...>(static_cast<Out*>(out), arguments, rows, columns);
}

template <typename A, typename Out = A, class Function>
MapKernel unary(Function) {
  return unary_loop<Function, Out, A>;
}

template <typename A, typename Out = A, class Function>
MapLoops binary(Function) {
  return {binary_loop<Function, Out, A>, broadcast_loop<Function, Out, A, A>};
}

/// Only the first argument may have another type than the result.
template <typename Out, typename A = Out, class Function>
MapLoops ternary(Function) {
  return {ternary_loop<Function, Out, A>, broadcast_loop<Function, Out, A, Out, Out>};
}

struct Select {
  template <class Bools, class V>
  V operator()(Bools condition, V a, V b) const {
    const hn::DFromV<V> d;
    return hn::IfThenElse(hn::Eq(resize<hn::TFromV<V>>(condition), hn::Zero(d)), b, a);
  }
};

struct MultiplyAdd {
  template <class V>
  V operator()(V a, V b, V c) const {
    return hn::Add(hn::Mul(a, b), c);
  }
};

template <class V, class Mask>
HWY_INLINE auto to_bools(V, Mask mask) {
  const hn::RebindToSigned<hn::DFromV<V>> di;
  return resize<int32_t>(hn::IfThenElseZero(hn::RebindMask(di, mask), hn::Set(di, 1)));
}

/// Gives `result` the special values of a logarithm of `x`.
template <class V>
HWY_INLINE V finish_log(V x, V result) {
  result = hn::IfThenElse(hn::IsFinite(x), result, x);
  result = hn::IfThenElse(hn::Eq(x, splat(x, 0)), splat(x, -Floats::infinity()), result);
  return hn::IfThenElse(hn::Lt(x, splat(x, 0)), splat(x, Floats::quiet_NaN()), result);
}

template <class V>
HWY_INLINE V log(V x) {
  return finish_log(x, hn::Log(hn::DFromV<V>(), x));
}

template <class V>
HWY_INLINE V log1p(V x) {
  // The quotient undoes the rounding of 1 + x.
  const V one = splat(x, 1);
  const V sum = hn::Add(x, one);
  const V corrected = hn::Mul(hn::Log(hn::DFromV<V>(), sum), hn::Div(x, hn::Sub(sum, one)));
  return hn::IfThenElse(hn::Eq(sum, one), x, finish_log(sum, corrected));
}

template <class V>
HWY_INLINE V expm1(V x) {
  const V series = polynomial(x, 1.0f, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720,
                              1.0f / 5040, 1.0f / 40320, 1.0f / 362880);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(x, 0.7f)), hn::Mul(x, series),
                        hn::Sub(exp(x), splat(x, 1)));
}

template <class V>
HWY_INLINE V tanh(V x) {
  const V size = least(hn::Abs(x), splat(x, 10));
  const V grown = expm1(hn::Add(size, size));
  return hn::CopySign(hn::Div(grown, hn::Add(grown, splat(x, 2))), x);
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  const V small = exp<false>(hn::Neg(hn::Abs(x)));
  const V one = splat(x, 1);
  return hn::Div(hn::IfThenElse(hn::IsNegative(x), small, one), hn::Add(one, small));
}

template <class V>
HWY_INLINE V silu(V x) {
  const auto far = hn::Lt(x, splat(x, -80));
  const V product = hn::Mul(x, sigmoid(hn::MaskedAddOr(x, far, x, splat(x, 32))));
  return hn::MaskedMulOr(product, far, product, splat(x, std::exp(-32.0f)));
}

/// Least-squares fits of erf around each multiple of kErfSpacing, by power and then by multiple.
constexpr float kErfSpacing = 17.0f / 32, kErfIsOne = 3.92f;
alignas(32) constexpr float kErfTerms[8][8] = {
    {0.0f, 0.54752845f, 0.8670583f, 0.9757977f, 0.997346f, 0.9998277f, 0.99999344f, 0.9999999f},
    {1.1283792f, 0.85091394f, 0.36490288f, 0.08898772f, 0.012340821f, 0.0009732382f, 4.3647062e-05f,
     1.1131405e-06f},
    {-2.2100043e-08f, -0.45204717f, -0.38770983f, -0.14182429f, -0.026224116f, -0.002585163f,
     -0.00013913408f, -4.140765e-06f},
    {-0.3761251f, -0.123540655f, 0.15299334f, 0.121025905f, 0.033037353f, 0.004253458f,
     0.00028109632f, 9.89274e-06f},
    {-2.7532764e-05f, 0.18343824f, 0.047994297f, -0.049160894f, -0.02636968f, -0.0047874614f,
     -0.00040099045f, -1.69257e-05f},
    {0.11311325f, -0.0018382024f, -0.06628143f, -0.004976886f, 0.012497983f, 0.0038117566f,
     0.00042750442f, 2.227625e-05f},
    {-0.0013418464f, -0.047265004f, 0.009892846f, 0.015601418f, -0.001624063f, -0.0020970409f,
     -0.00036125362f, -2.5061652e-05f},
    {-0.024124255f, 0.0068537993f, 0.012441879f, -0.005742966f, -0.0019152118f, 0.000663148f,
     0.00021874675f, 2.042396e-05f}};

/// kErfTerms[power][piece], in each lane.
template <class D, class Pieces>
HWY_INLINE auto erf_term(D d, int power, Pieces piece) {
  const float* row = kErfTerms[power];
  const auto lanes = hn::IndicesFromVec(d, piece);
  if constexpr (hn::MaxLanes(D()) < 8) {
    return hn::TwoTablesLookupLanes(d, hn::Load(d, row), hn::Load(d, row + 4), lanes);
  } else {
    const auto eight = hn::Load(hn::FixedTag<hn::TFromD<D>, 8>(), row);
    return hn::TableLookupLanes(hn::ResizeBitCast(d, eight), lanes);
  }
}

template <class V>
HWY_INLINE V erf(V x) {
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> di;
  const V size = hn::Abs(x), rounder = splat(x, kRounder);
  const V shifted = hn::MulAdd(size, splat(x, 1 / kErfSpacing), rounder);
  const auto piece = hn::And(hn::BitCast(di, shifted), hn::Set(di, 7));
  const V distance = hn::NegMulAdd(hn::Sub(shifted, rounder), splat(x, kErfSpacing), size);
  V sum = erf_term(d, 7, piece);
  HWY_UNROLL(7)
  for (int power = 6; power >= 0; --power) {
    sum = hn::MulAdd(sum, distance, erf_term(d, power, piece));
  }
  return hn::CopySign(hn::IfThenElse(hn::Gt(size, splat(x, kErfIsOne)), splat(x, 1), sum), x);
}

/// exp(b log|a|) in float64, which has the digits that the product needs.
void power_loop(void* out, const void* bases, const void* exponents, const void*, int64_t count) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> d;
  for_each_vector(d, count, [=](int64_t i, auto lanes) INLINE_LAMBDA {
    const auto a = load(d, static_cast<const float*>(bases) + i, lanes);
    const auto b = load(d, static_cast<const float*>(exponents) + i, lanes);
    const auto logarithm = hn::Mul(resize<double>(b), hn::Log(wide, resize<double>(hn::Abs(a))));
    const auto bounded = hn::Clamp(logarithm, hn::Set(wide, -200), hn::Set(wide, 200));
    auto result = resize<float>(hn::Exp(wide, bounded));
    const auto half = hn::Mul(b, splat(b, 0.5f));
    const auto signed_result =
        hn::IfThenElse(hn::Eq(hn::Trunc(half), half), result, hn::Neg(result));
    result = hn::IfThenElse(
        hn::IsNegative(a),
        hn::IfThenElse(hn::Eq(hn::Trunc(b), b), signed_result, splat(a, Floats::quiet_NaN())),
        result);
    const auto plain =
        hn::AndNot(hn::Eq(a, splat(a, 0)), hn::And(hn::IsFinite(a), hn::IsFinite(b)));
    if (!hn::AllTrue(d, plain)) {
      constexpr size_t kLanes = hn::MaxLanes(d);
      float x[kLanes], y[kLanes], special[kLanes];
      hn::StoreU(a, d, x);
      hn::StoreU(b, d, y);
      for (size_t lane = 0; lane < kLanes; ++lane)
        special[lane] = std::pow(double{x[lane]}, y[lane]);
      result = hn::IfThenElse(plain, result, hn::LoadU(d, special));
    }
    store(hn::IfThenElse(hn::Eq(b, splat(b, 2)), hn::Mul(a, a), result),
          static_cast<float*>(out) + i, lanes);
  });
}

/// Computes in float64, which keeps the relative error small near the zeros of the function.
template <bool kCosine>
void sine_loop(void* out, const void* in, const void*, const void*, int64_t count) {
  constexpr float kLimit = 39000;  // of Highway's reduction of the angle
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> d;
  for_each_vector(d, count, [=](int64_t i, auto lanes) INLINE_LAMBDA {
    const auto x = load(d, static_cast<const float*>(in) + i, lanes);
    const auto angle = resize<double>(x);
    float* results = static_cast<float*>(out) + i;
    const auto result = resize<float>(kCosine ? hn::Cos(wide, angle) : hn::Sin(wide, angle));
    store(kCosine ? result : hn::IfThenElse(hn::Eq(x, splat(x, 0)), x, result), results, lanes);
    if (hn::AllTrue(d, hn::Lt(hn::Abs(x), splat(x, kLimit)))) return;
    float angles[hn::MaxLanes(d)];
    hn::StoreU(x, d, angles);
    for (size_t lane = 0; lane < std::size(angles); ++lane) {
      if (std::abs(angles[lane]) < kLimit) continue;
      results[lane] = kCosine ? platform::cos(angles[lane]) : platform::sin(angles[lane]);
    }
  });
}

template <class V>
HWY_INLINE V shift(V value, V count, bool left) {
  const hn::DFromV<V> d;
  const V largest = hn::Set(d, 8 * sizeof(hn::TFromV<V>) - 1);
  const auto valid = hn::Eq(hn::And(count, largest), count);
  count = hn::IfThenElse(valid, count, largest);
  return left ? hn::IfThenElseZero(valid, hn::Shl(value, count)) : hn::Shr(value, count);
}

/// Philox-2x32-10. Each word lies in the low half of a 64-bit lane, whose other half is ignored.
template <class V>
HWY_INLINE V random_bits(V counter, V key) {
  const hn::DFromV<V> d;
  const hn::Repartition<uint32_t, decltype(d)> words;
  V low = counter, high = hn::ShiftRight<32>(hn::Xor(counter, key));
  HWY_UNROLL(10)
  for (int round = 0; round < 10; ++round) {
    const V product = hn::MulEven(hn::BitCast(words, low), hn::Set(words, 0xD256D193));
    low = hn::Xor(hn::ShiftRight<32>(product), hn::Xor(key, high));
    high = product;
    key = hn::Add(key, hn::Set(d, 0x9E3779B9));
  }
  return hn::Or(hn::And(low, hn::Set(d, UINT32_MAX)), hn::ShiftLeft<32>(high));
}

/// The top 24 bits of the low word, as a number in [0, 1).
template <class V>
HWY_INLINE auto fraction(V bits) {
  const hn::Rebind<float, hn::DFromV<V>> d;
  const auto low = hn::TruncateTo(hn::RebindToUnsigned<decltype(d)>(), bits);
  const auto top = hn::BitCast(hn::RebindToSigned<decltype(d)>(), hn::ShiftRight<8>(low));
  return hn::Mul(hn::ConvertTo(d, top), hn::Set(d, 0x1p-24f));
}

template <class V>
HWY_INLINE auto normal(V bits) {
  const auto turns = fraction(hn::ShiftRight<32>(bits));
  const hn::DFromV<decltype(turns)> d;
  const auto logarithm = hn::Log(d, hn::Sub(splat(turns, 1), fraction(bits)));
  // The cosine is the sine of this angle, whose series needs no reduction and errs by under 3e-7.
  const auto angle = hn::Mul(hn::Sub(hn::AbsDiff(turns, splat(turns, 0.5f)), splat(turns, 0.25f)),
                             splat(turns, 2 * std::numbers::pi_v<float>));
  const auto series = polynomial(hn::Mul(angle, angle), 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040,
                                 1.0f / 362880, -1.0f / 39916800);
  return hn::Mul(hn::Sqrt(hn::Mul(logarithm, splat(turns, -2))), hn::Mul(angle, series));
}

#define OF_A(expression) [](auto a) INLINE_LAMBDA { return expression; }
#define OF_A_B(expression) [](auto a, auto b) INLINE_LAMBDA { return expression; }

template <typename T>
MapLoops number_kernel(MapOp op) {
  using Bits = hwy::MakeSigned<T>;
  switch (op) {
    case MapOp::Neg: return unary<T>(OF_A(hn::Neg(a)));
    case MapOp::Abs: return unary<T>(OF_A(hn::Abs(a)));
    case MapOp::Add: return binary<T>(OF_A_B(hn::Add(a, b)));
    case MapOp::Sub: return binary<T>(OF_A_B(hn::Sub(a, b)));
    case MapOp::Mul: return binary<T>(OF_A_B(hn::Mul(a, b)));
    case MapOp::Min: return binary<T>(OF_A_B(least(a, b)));
    case MapOp::Max: return binary<T>(OF_A_B(greatest(a, b)));
    case MapOp::Equal: return binary<T, int32_t>(OF_A_B(to_bools(a, hn::Eq(a, b))));
    case MapOp::NotEqual: return binary<T, int32_t>(OF_A_B(to_bools(a, hn::Not(hn::Eq(a, b)))));
    case MapOp::Less: return binary<T, int32_t>(OF_A_B(to_bools(a, hn::Lt(a, b))));
    case MapOp::LessEqual: return binary<T, int32_t>(OF_A_B(to_bools(a, hn::Le(a, b))));
    case MapOp::Where: return ternary<Bits, int32_t>(Select());
    default: return {};
  }
}

template <typename T>
MapLoops integer_kernel(MapOp op) {
  switch (op) {
    case MapOp::Not: return unary<T>(OF_A(hn::Not(a)));
    case MapOp::And: return binary<T>(OF_A_B(hn::And(a, b)));
    case MapOp::Or: return binary<T>(OF_A_B(hn::Or(a, b)));
    case MapOp::Xor: return binary<T>(OF_A_B(hn::Xor(a, b)));
    case MapOp::ShiftLeft: return binary<T>(OF_A_B(shift(a, b, true)));
    case MapOp::ShiftRight: return binary<T>(OF_A_B(shift(a, b, false)));
    case MapOp::RandomBits: return binary<uint64_t>(OF_A_B(random_bits(a, b)));
    case MapOp::RandomUniform: return binary<uint64_t, float>(OF_A_B(fraction(random_bits(a, b))));
    case MapOp::RandomNormal: return binary<uint64_t, float>(OF_A_B(normal(random_bits(a, b))));
    default: return number_kernel<T>(op);
  }
}

template <typename T>
MapLoops real_kernel(MapOp op) {
  switch (op) {
    case MapOp::Floor: return unary<T>(OF_A(hn::CopySign(hn::Floor(a), a)));
    case MapOp::Ceil: return unary<T>(OF_A(hn::CopySign(hn::Ceil(a), a)));
    case MapOp::Round: return unary<T>(OF_A(hn::CopySign(hn::Round(a), a)));
    case MapOp::Trunc: return unary<T>(OF_A(hn::CopySign(hn::Trunc(a), a)));
    case MapOp::Sqrt: return unary<T>(OF_A(hn::Sqrt(a)));
    case MapOp::Rsqrt: return unary<T>(OF_A(hn::Div(splat(a, 1), hn::Sqrt(a))));
    case MapOp::Div: return binary<T>(OF_A_B(hn::Div(a, b)));
    default: return number_kernel<T>(op);
  }
}

MapLoops float32_kernel(MapOp op) {
  switch (op) {
    case MapOp::Exp: return unary<float>(OF_A(exp(a)));
    case MapOp::Expm1: return unary<float>(OF_A(expm1(a)));
    case MapOp::Log: return unary<float>(OF_A(log(a)));
    case MapOp::Log1p: return unary<float>(OF_A(log1p(a)));
    case MapOp::Sin: return {sine_loop<false>};
    case MapOp::Cos: return {sine_loop<true>};
    case MapOp::Tanh: return unary<float>(OF_A(tanh(a)));
    case MapOp::Sigmoid: return unary<float>(OF_A(sigmoid(a)));
    case MapOp::Silu: return unary<float>(OF_A(silu(a)));
    case MapOp::Erf: return unary<float>(OF_A(erf(a)));
    case MapOp::Pow: return {power_loop};
    default: return real_kernel<float>(op);
  }
}

/// The tag of a vector of T with as many lanes as `V`.
template <typename T, class V>
hn::Rebind<T, hn::DFromV<V>> like(V) {
  return {};
}

template <class V>
HWY_INLINE auto from_float16(V bits) {
  // Without F16C, Highway would take the exponent of infinities and NaN for an ordinary one.
  const auto d = like<float>(bits);
  const auto du = like<uint32_t>(bits);
  const auto value = hn::PromoteTo(d, hn::BitCast(like<hwy::float16_t>(bits), bits));
  const auto exponent = hn::Set(du, 0x7C00);
  const auto special = hn::Eq(hn::And(hn::PromoteTo(du, bits), exponent), exponent);
  return hn::Or(value, hn::BitCast(d, hn::IfThenElseZero(special, hn::Set(du, 0x7F800000))));
}

template <class V>
HWY_INLINE auto to_bfloat16(V value) {
  const auto du = like<uint32_t>(value);
  const auto bits = hn::BitCast(du, value);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
  const auto rounded = hn::ShiftRight<16>(hn::Add(bits, hn::Add(odd, hn::Set(du, 0x7FFF))));
  const auto is_nan = hn::RebindMask(du, hn::IsNaN(value));
  return hn::TruncateTo(like<uint16_t>(value),
                        hn::IfThenElse(is_nan, hn::Set(du, 0x7FC0), rounded));
}

}  // namespace

MapLoops find_multiply_add() { return ternary<float>(MultiplyAdd()); }

MapLoops find_map(MapOp op, DType type) {
  if (type == DType::Bool && op == MapOp::Not) {
    return unary<int32_t>(OF_A(hn::Xor(a, hn::Set(like<int32_t>(a), 1))));
  }
  switch (type) {
    case DType::Float32: return float32_kernel(op);
    case DType::Float64: return real_kernel<double>(op);
    case DType::Int64: return integer_kernel<int64_t>(op);
    default: return integer_kernel<int32_t>(op);
  }
}

MapKernel find_cast(DType from, DType to) {
  using enum DType;
  const auto is = [=](DType source, DType target) { return from == source && to == target; };
  if (is(Int32, Float32)) return unary<int32_t, float>(OF_A(hn::ConvertTo(like<float>(a), a)));
  if (is(Float32, Int32)) {
    return unary<float, int32_t>(
        OF_A(hn::ConvertTo(like<int32_t>(a), hn::IfThenZeroElse(hn::IsNaN(a), a))));
  }
  if (is(Int32, Int64)) return unary<int32_t, int64_t>(OF_A(resize<int64_t>(a)));
  if (is(Int64, Int32)) {
    return unary<uint64_t, uint32_t>(OF_A(hn::TruncateTo(like<uint32_t>(a), a)));
  }
  if (is(Float32, Float64)) return unary<float, double>(OF_A(resize<double>(a)));
  if (is(Float64, Float32)) return unary<double, float>(OF_A(resize<float>(a)));
  return nullptr;
}

MapKernel find_widen(DType type) {
  switch (type) {
    case DType::Bool:
      return unary<uint8_t, int32_t>(
          OF_A(resize<int32_t>(hn::Min(a, hn::Set(like<uint8_t>(a), 1)))));
    case DType::UInt8: return unary<uint8_t, int32_t>(OF_A(resize<int32_t>(a)));
    case DType::Int8: return unary<int8_t, int32_t>(OF_A(resize<int32_t>(a)));
    case DType::Int16: return unary<int16_t, int32_t>(OF_A(resize<int32_t>(a)));
    case DType::Float16: return unary<uint16_t, float>(OF_A(from_float16(a)));
    case DType::BFloat16:
      return unary<uint16_t, uint32_t>(OF_A(hn::ShiftLeft<16>(resize<uint32_t>(a))));
    default: return nullptr;
  }
}

MapKernel find_narrow(DType type) {
  switch (type) {
    case DType::Bool:
    case DType::UInt8:
    case DType::Int8: return unary<uint32_t, uint8_t>(OF_A(hn::TruncateTo(like<uint8_t>(a), a)));
    case DType::Int16: return unary<uint32_t, uint16_t>(OF_A(hn::TruncateTo(like<uint16_t>(a), a)));
    case DType::Float16:
      return unary<float, uint16_t>(
          OF_A(hn::BitCast(like<uint16_t>(a), hn::DemoteTo(like<hwy::float16_t>(a), a))));
    case DType::BFloat16: return unary<float, uint16_t>(OF_A(to_bfloat16(a)));
    default: return nullptr;
  }
}

}  // namespace anydnn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anydnn::cpu::simd {

HWY_EXPORT(find_map);
HWY_EXPORT(find_multiply_add);
HWY_EXPORT(find_cast);
HWY_EXPORT(find_widen);
HWY_EXPORT(find_narrow);

MapLoops map_loops(MapOp op, DType type) { return HWY_DYNAMIC_DISPATCH(find_map)(op, type); }
MapLoops multiply_add_loops() { return HWY_DYNAMIC_DISPATCH(find_multiply_add)(); }
MapKernel cast_kernel(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(find_cast)(from, to); }
MapKernel widen_kernel(DType type) { return HWY_DYNAMIC_DISPATCH(find_widen)(type); }
MapKernel narrow_kernel(DType type) { return HWY_DYNAMIC_DISPATCH(find_narrow)(type); }

}  // namespace anydnn::cpu::simd
#endif
