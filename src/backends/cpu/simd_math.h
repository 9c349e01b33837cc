// Functions of vectors. Highway includes this once per target, hence the guard that toggles.
#if defined(ANYDNN_CPU_SIMD_MATH_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANYDNN_CPU_SIMD_MATH_H
#undef ANYDNN_CPU_SIMD_MATH_H
#else
#define ANYDNN_CPU_SIMD_MATH_H
#endif

#include <hwy/highway.h>

#include <cstdint>

/// Follows the parameters of a lambda: vectors that cross a call go through memory.
#if HWY_COMPILER_MSVC
#define INLINE_LAMBDA [[msvc::forceinline]]
#else
#define INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))
#endif

HWY_BEFORE_NAMESPACE();
namespace anydnn::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Stands for a count of lanes that fills the vector.
struct Whole {};

template <class D>
HWY_INLINE auto load(D d, const hn::TFromD<D>* source, Whole) {
  return hn::LoadU(d, source);
}

template <class D>
HWY_INLINE auto load(D d, const hn::TFromD<D>* source, int64_t lanes) {
  return hn::LoadN(d, source, lanes);
}

template <class V>
HWY_INLINE void store(V value, hn::TFromV<V>* target, Whole) {
  hn::StoreU(value, hn::DFromV<V>(), target);
}

/// Fewer `lanes` than the vector has.
template <class V>
HWY_INLINE void store(V value, hn::TFromV<V>* target, int64_t lanes) {
  const hn::DFromV<V> d;
  if constexpr (HWY_TARGET != HWY_AVX2 || sizeof *target < 4) {
    hn::StoreN(value, d, target, lanes);
  } else if constexpr (hn::MaxLanes(d) > 1) {
    // On AMD's processors, AVX2's masked store takes several times as long as these plain ones.
    const hn::Half<decltype(d)> half;
    constexpr int64_t kHalf = hn::MaxLanes(half);
    auto rest = hn::LowerHalf(half, value);
    if (lanes & kHalf) {
      hn::StoreU(rest, half, target);
      rest = hn::UpperHalf(half, value);
      target += kHalf;
    }
    store(rest, target, lanes);
  }
}

/// Calls body(first, lanes) for each vector of [0, count); `lanes` is for load() and store().
template <class D, class Body>
HWY_INLINE void for_each_vector(D d, int64_t count, const Body& body) {
  constexpr int64_t kLanes = hn::MaxLanes(d);
  int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) body(first, Whole{});
  if (first < count) body(first, count - first);
}

/// Converts between signed integers, or floats, of the same or another width.
template <typename To, class V>
HWY_INLINE auto resize(V value) {
  const hn::Rebind<To, hn::DFromV<V>> d;
  if constexpr (sizeof(To) > sizeof(hn::TFromV<V>)) {
    return hn::PromoteTo(d, value);
  } else if constexpr (sizeof(To) < sizeof(hn::TFromV<V>)) {
    return hn::DemoteTo(d, value);
  } else {
    return value;
  }
}

template <class V>
HWY_INLINE V least(V a, V b) {
  if constexpr (!hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::Min(a, b);
  } else {
    return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
  }
}

template <class V>
HWY_INLINE V greatest(V a, V b) {
  if constexpr (!hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::Max(a, b);
  } else {
    return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
  }
}

// The rest is for float32.

/// Adding 1.5 * 2^23 to a small number rounds it, and leaves it in the low bits.
inline constexpr float kRounder = 12582912.0f;

template <class V>
HWY_INLINE V splat(V, float value) {
  return hn::Set(hn::DFromV<V>(), value);
}

/// The coefficients start with the constant term.
template <class V, class... Rest>
HWY_INLINE V polynomial(V x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(x, first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(x, first));
  }
}

template <bool kMayOverflow = true, class V>
HWY_INLINE V exp(V x) {
  // Lanes that underflow to 0 are kept out of the arithmetic: denormals are slow on some chips.
  const auto vanishes = hn::Lt(x, splat(x, -104.0f));
  if constexpr (kMayOverflow) x = hn::IfThenElse(hn::Gt(x, splat(x, 89.0f)), splat(x, 89.0f), x);
  x = hn::IfThenZeroElse(vanishes, x);
  // x = n ln 2 + r.
  const V rounder = splat(x, kRounder);
  const V shifted = hn::MulAdd(x, splat(x, 1.44269504f), rounder);
  const V n = hn::Sub(shifted, rounder);
  const V r =
      hn::NegMulAdd(n, splat(x, -2.12194440e-4f), hn::NegMulAdd(n, splat(x, 0.693359375f), x));
  const V series =
      polynomial(r, 1.0f, 1.0f, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120, 1.0f / 720, 1.0f / 5040);
#if HWY_TARGET == HWY_AVX3 && HWY_VERSION_GE(1, 4)
  return hn::IfThenZeroElse(vanishes, hn::MulByFloorPow2(series, n));
#else
  // 2^n may not be a normal number, so it is applied in two halves.
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> di;
  const auto power = hn::Sub(hn::BitCast(di, shifted), hn::BitCast(di, rounder));
  const auto half = hn::ShiftRight<1>(power);
  const auto two_to = [&](auto exponent) INLINE_LAMBDA {
    return hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(di, 127))));
  };
  return hn::IfThenZeroElse(vanishes,
                            hn::Mul(hn::Mul(series, two_to(half)), two_to(hn::Sub(power, half))));
#endif
}

}  // namespace anydnn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
