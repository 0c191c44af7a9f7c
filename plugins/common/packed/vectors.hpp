// Highway for the instruction set that the including file is compiled for, and the vector form of
// Finish. Include it only from a file that has such a suffix.
#pragma once

#include <cstring>

#include "common/packed/finish.hpp"

#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
#define HWY_IS_DEBUG_BUILD 0  // Its assertions would need its library.
#include <hwy/detect_targets.h>
// Or Highway marks its NEON functions "+crypto", and GCC refuses to inline them into ours.
#undef HWY_HAVE_RUNTIME_DISPATCH
#define HWY_HAVE_RUNTIME_DISPATCH 0
#include <hwy/highway.h>

// A loop that is sure to be unrolled, so that the arrays it indexes become registers.
#define LAMINA_EACH(index, count) \
  _Pragma("GCC unroll 16") for (int index = 0; index < (count); ++index)

namespace lamina::packed {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> f32;
constexpr hn::ScalableTag<int32_t> i32;
constexpr hn::ScalableTag<double> f64;
using Floats = hn::Vec<decltype(f32)>;
using Ints = hn::Vec<decltype(i32)>;
using Doubles = hn::Vec<decltype(f64)>;
constexpr int lanes = sizeof(Floats) / sizeof(float);

// Keeps NaN, as the portable kernels do.
HWY_INLINE Floats limit(Floats x, Floats low, Floats high) {
#if HWY_TARGET == HWY_NEON
  return Floats(vminq_f32(high.raw, vmaxq_f32(low.raw, x.raw)));
#else
  return hn::Min(high, hn::Max(low, x));
#endif
}

template <class T>
HWY_INLINE Ints load_widened(const T* from) {
  return hn::PromoteTo(i32, hn::LoadU(hn::Rebind<T, decltype(i32)>(), from));
}

// Stores the first `count` lanes, or all if there are fewer.
template <class Vector, class T>
HWY_INLINE void store_some(Vector values, T* to, int64_t count) {
  const hn::DFromV<Vector> tag;
  if (count >= lanes) [[likely]] {
    return hn::StoreU(values, tag, to);
  }
  T all[lanes];
  hn::StoreU(values, tag, all);
  const T* from = all;
#pragma GCC unroll 4
  for (int part = lanes / 2; part > 0; part /= 2) {
    if ((count & part) == 0) continue;
    std::memcpy(to, from, part * sizeof(T));
    to += part;
    from += part;
  }
}

// Sums too large for int32 are kept in doubles, which hold them exactly.
struct WideSums {
  static HWY_INLINE WideSums load(const double* from) {
    return {hn::LoadU(f64, from), hn::LoadU(f64, from + lanes / 2)};
  }
  HWY_INLINE WideSums plus(Ints sums, Doubles factor) const {
    const hn::Half<decltype(i32)> half;
    return {hn::MulAdd(hn::PromoteTo(f64, hn::LowerHalf(half, sums)), factor, lower),
            hn::MulAdd(hn::PromoteTo(f64, hn::UpperHalf(half, sums)), factor, upper)};
  }
  HWY_INLINE Floats rounded() const {
    const hn::Half<decltype(f32)> half;
    return hn::Combine(f32, hn::DemoteTo(half, upper), hn::DemoteTo(half, lower));
  }

  Doubles lower, upper;
};

// store_floats() and store_steps() finish and store up to `count` results from `column` on.
HWY_INLINE void store_floats(const Finish& finish, Floats sums, const Place& place, int64_t column,
                             int64_t count) {
  sums = limit(sums, hn::Set(f32, finish.low), hn::Set(f32, finish.high));
  if (place.residual != nullptr) {
    sums = limit(sums + hn::LoadU(f32, reinterpret_cast<const float*>(place.residual) + column),
                 hn::Set(f32, finish.sum_low), hn::Set(f32, finish.sum_high));
  }
  store_some(sums, reinterpret_cast<float*>(place.y) + column, count);
}

HWY_INLINE Ints round_to(Floats steps, float low, float high, int32_t zero_point) {
  // Floats near 1.5 * 2^23 are integers, and their low bits count from there.
  const Floats no_fraction = hn::Set(f32, 12582912.0F);
  const Floats limited = hn::Min(hn::Max(steps, hn::Set(f32, low)), hn::Set(f32, high));
  return hn::BitCast(i32, limited + no_fraction) +
         (hn::Set(i32, zero_point) - hn::BitCast(i32, no_fraction));
}

template <class T>
HWY_INLINE auto narrowed(Ints q) {
  return hn::DemoteTo(hn::Rebind<T, decltype(i32)>(), q);
}

// Adds the residual, if there is one.
template <class T>
HWY_INLINE void store_rounded(const Finish& finish, Ints q, const Place& place, int64_t column,
                              int64_t count) {
  const auto rescale = [](Ints stored, int32_t zero_point, float multiplier) {
    return hn::ConvertTo(f32, stored - hn::Set(i32, zero_point)) * hn::Set(f32, multiplier);
  };
  if (place.residual != nullptr) {
    const Ints residual = load_widened(reinterpret_cast<const T*>(place.residual) + column);
    q = round_to(rescale(q, finish.addend_zero_point, finish.addend_multiplier) +
                     rescale(residual, finish.residual_zero_point, finish.residual_multiplier),
                 finish.sum_low, finish.sum_high, finish.sum_zero_point);
  }
  store_some(narrowed<T>(q), reinterpret_cast<T*>(place.y) + column, count);
}

template <class T>
HWY_INLINE void store_steps(const Finish& finish, const uint8_t* table, Floats steps,
                            const Place& place, int64_t column, int64_t count) {
  Ints q = round_to(steps, finish.low, finish.high, finish.zero_point);
  if (sizeof(T) == 1 && table != nullptr) {
    // The word that begins at an entry ends at most three bytes past the table.
    q = hn::GatherOffset(i32, reinterpret_cast<const int32_t*>(table), q) & hn::Set(i32, 0xFF);
  }
  store_rounded<T>(finish, q, place, column, count);
}

}  // namespace
}  // namespace lamina::packed
