// Vectors of floats, and the ways between them and the element types of tensors. Include it after
// simd.hpp.
//
// Every lane computes in f32 what scalar code would, so all targets give the same bits. Highway's
// Min, Max, != and conversions to integers treat NaN differently on each target, and the functions
// here take their place.
//
// A *group* is four vectors of floats, which is as many elements as one vector of bytes holds.
// Loading and storing narrow integers by groups takes about half the instructions. And a long
// formula is faster on a group, because its operations then come as four independent chains, where
// one chain would leave the CPU waiting. A parameter of type V may be Floats or a Group.
#if defined(LAMINA_KERNELS_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_KERNELS_VECTORS_INL
#undef LAMINA_KERNELS_VECTORS_INL
#else
#define LAMINA_KERNELS_VECTORS_INL
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "lamina/kernels/planes.hpp"

// Highway has no target for Helium, so there a vector has one lane. But clang can vectorize a plain
// loop of such vectors, whose counter has 32 bits, if it is told that the passes are independent.
// Helium flushes subnormal floats, so a loop from floats to floats must be kept as it is.
#ifndef LAMINA_INDEPENDENT_PASSES
#if defined(__ARM_FEATURE_MVE) && defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"  // Not every function has vector instructions.
#define LAMINA_INDEPENDENT_PASSES \
  _Pragma("clang loop vectorize(assume_safety) vectorize_predicate(enable)")
#define LAMINA_KEEP_SUBNORMALS _Pragma("clang loop vectorize(disable)")
#else
#define LAMINA_INDEPENDENT_PASSES
#define LAMINA_KEEP_SUBNORMALS
#endif
#endif

HWY_BEFORE_NAMESPACE();
namespace lamina::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's tag for as many elements of T as a vector has floats.
template <class T>
using LanesOf = hn::Rebind<T, hn::ScalableTag<float>>;
using Floats = hn::Vec<LanesOf<float>>;
using Ints = hn::Vec<LanesOf<int32_t>>;
using Shorts = hn::Vec<hn::ScalableTag<int16_t>>;
inline constexpr int lanes = HWY_LANES(float);
inline constexpr int group = 4;

HWY_INLINE Floats splat(float value) { return hn::Set(LanesOf<float>(), value); }
HWY_INLINE Ints splat_int(int32_t value) { return hn::Set(LanesOf<int32_t>(), value); }
HWY_INLINE Ints bits_of(Floats x) { return hn::BitCast(LanesOf<int32_t>(), x); }
HWY_INLINE Floats from_bits(Ints bits) { return hn::BitCast(LanesOf<float>(), bits); }
HWY_INLINE Floats to_floats(Ints values) { return hn::ConvertTo(LanesOf<float>(), values); }

struct Group {
  Floats vectors[group];
};

// Applies a function of vectors to vectors, or to each vector of groups.
template <class Function, class... More>
HWY_INLINE Floats each(Function function, Floats x, More... more) {
  return function(x, more...);
}
template <class Function, class... More>
HWY_INLINE Group each(Function function, const Group& x, const More&... more) {
  Group results;
  LAMINA_EACH(i, group) results.vectors[i] = function(x.vectors[i], more.vectors[i]...);
  return results;
}

// Groups have arithmetic too, and a float beside a vector or a group stands for itself in every
// lane.
#define LAMINA_WITH_SCALAR(op)                                             \
  HWY_INLINE auto operator op(Floats a, float b) { return a op splat(b); } \
  HWY_INLINE auto operator op(float a, Floats b) { return splat(a) op b; }
#define LAMINA_ARITHMETIC(op)                                     \
  LAMINA_WITH_SCALAR(op)                                          \
  HWY_INLINE Group operator op(const Group& a, const Group& b) {  \
    return each([](Floats p, Floats q) { return p op q; }, a, b); \
  }                                                               \
  HWY_INLINE Group operator op(const Group& a, float b) {         \
    return each([b](Floats p) { return p op b; }, a);             \
  }                                                               \
  HWY_INLINE Group operator op(float a, const Group& b) {         \
    return each([a](Floats q) { return a op q; }, b);             \
  }
LAMINA_ARITHMETIC(+)
LAMINA_ARITHMETIC(-)
LAMINA_ARITHMETIC(*)
LAMINA_ARITHMETIC(/)
LAMINA_WITH_SCALAR(<)
LAMINA_WITH_SCALAR(>)
#undef LAMINA_ARITHMETIC
#undef LAMINA_WITH_SCALAR

// These are a > b ? a : b and a < b ? a : b. So both give `b` where either is NaN, and of two
// zeros.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
HWY_INLINE Floats greater(Floats a, Floats b) { return hn::Max(a, b); }
HWY_INLINE Floats lesser(Floats a, Floats b) { return hn::Min(a, b); }
#elif HWY_TARGET == HWY_SCALAR
HWY_INLINE Floats greater(Floats a, Floats b) { return Floats(a.raw > b.raw ? a.raw : b.raw); }
HWY_INLINE Floats lesser(Floats a, Floats b) { return Floats(a.raw < b.raw ? a.raw : b.raw); }
#else
HWY_INLINE Floats greater(Floats a, Floats b) { return hn::IfThenElse(a > b, a, b); }
HWY_INLINE Floats lesser(Floats a, Floats b) { return hn::IfThenElse(a < b, a, b); }
#endif

// NaN stays NaN.
template <class V>
HWY_INLINE V clamp(V x, float low, float high) {
  return each([=](Floats v) { return lesser(splat(high), greater(splat(low), v)); }, x);
}

// As clamp(), in half the instructions on Arm. There, -0 becomes +0 if that is the lower bound, and
// a signalling NaN becomes quiet. So use it only where neither can reach a result.
template <class V>
HWY_INLINE V confine(V x, float low, float high) {
#if HWY_TARGET == HWY_NEON
  const auto between = [=](Floats v) {
    return Floats(vminq_f32(vmaxq_f32(v.raw, splat(low).raw), splat(high).raw));
  };
  return each(between, x);
#else
  return clamp(x, low, high);
#endif
}

// As greater(x, low), in one instruction on Arm too. There it may give the other of two zeros, and
// `x` must not be a signalling NaN, which no arithmetic produces.
HWY_INLINE Floats at_least(Floats x, Floats low) {
  return HWY_TARGET == HWY_NEON ? hn::Max(x, low) : greater(x, low);
}

// Drops the fractions of floats that lie in the range of int32.
HWY_INLINE Ints truncate(Floats x) {
#if HWY_TARGET == HWY_AVX3
  return Ints{_mm512_cvttps_epi32(x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return Ints{_mm256_cvttps_epi32(x.raw)};
#elif HWY_TARGET == HWY_SCALAR
  return Ints(static_cast<int32_t>(x.raw));
#else
  return hn::ConvertTo(LanesOf<int32_t>(), x);
#endif
}

// Loads integers of up to 32 bits.
template <class T>
HWY_INLINE Ints load_ints(const T* from) {
  if constexpr (std::is_same_v<T, int32_t>) {
    return hn::LoadU(LanesOf<T>(), from);
  } else {
    return hn::PromoteTo(LanesOf<int32_t>(), hn::LoadU(LanesOf<T>(), from));
  }
}

// Loads floats, or integers as floats.
template <class T>
HWY_INLINE Floats load(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(LanesOf<float>(), from);
  } else {
    return to_floats(load_ints(from));
  }
}

template <class T>
HWY_INLINE Group load_group(const T* from) {
  Group loaded;
#if HWY_TARGET == HWY_NEON  // x86 widens as it loads, and Arm does not.
  if constexpr (sizeof(T) < 4) {
    using Word = std::conditional_t<sizeof(T) == 1, int16_t, T>;
    const hn::Full128<Word> words;
    const hn::Half<decltype(words)> half;
    hn::Vec128<Word> pairs[2];
    if constexpr (sizeof(T) == 1) {
      const hn::Vec128<T> bytes = hn::LoadU(hn::Full128<T>(), from);
      pairs[0] = hn::PromoteTo(words, hn::LowerHalf(bytes));
      pairs[1] = hn::PromoteTo(words, hn::UpperHalf(hn::Full64<T>(), bytes));
    } else {
      LAMINA_EACH(i, 2) pairs[i] = hn::LoadU(words, from + 2 * lanes * i);
    }
    LAMINA_EACH(i, group) {
      const auto part =
          i % 2 == 0 ? hn::LowerHalf(pairs[i / 2]) : hn::UpperHalf(half, pairs[i / 2]);
      loaded.vectors[i] = to_floats(hn::PromoteTo(LanesOf<int32_t>(), part));
    }
    return loaded;
  }
#endif
  LAMINA_EACH(i, group) loaded.vectors[i] = load(from + i * lanes);
  return loaded;
}

// Copies elements that are too few to fill a vector, or not adjacent, and touches no others.
template <class T>
HWY_NOINLINE void copy_some(T* to, int64_t to_stride, const T* from, int64_t from_stride,
                            int64_t count) {
  if (to_stride == 1 && from_stride == 1) return void(std::memcpy(to, from, count * sizeof(T)));
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride, from + i * from_stride, sizeof(T));
  }
}

// Loads the first `count` lanes, and reads nothing else. The other lanes hold zero.
template <class T>
HWY_INLINE Floats load_some(const T* from, int64_t stride, int64_t count) {
  if (lanes == 1 || (stride == 1 && count >= lanes)) return load(from);
  T gathered[lanes] = {};
  copy_some(gathered, 1, from, stride, std::min<int64_t>(count, lanes));
  return load(gathered);
}

// Stores the first `count` lanes of any vector, and writes nothing else.
template <class Vector, class T>
HWY_INLINE void store_some(Vector values, T* to, int64_t stride, int64_t count) {
  constexpr hn::DFromV<Vector> tag;
  constexpr int64_t width = hn::MaxLanes(tag);
  if (width == 1 || (stride == 1 && count >= width)) return hn::StoreU(values, tag, to);
#if HWY_TARGET == HWY_AVX3
  if (stride == 1) return hn::BlendedStore(values, hn::FirstN(tag, count), tag, to);
#endif
  T spilled[width];
  hn::StoreU(values, tag, spilled);
  copy_some(to, stride, spilled, 1, std::min(count, width));
}

// Narrows to integers of 8 or 16 bits. The values must lie in the range of T.
template <class T>
HWY_INLINE hn::Vec<LanesOf<T>> narrow(Ints values) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (sizeof(T) == 1) {
    return {_mm512_cvtepi32_epi8(values.raw)};
  } else {
    return {_mm512_cvtepi32_epi16(values.raw)};
  }
#elif HWY_TARGET == HWY_SCALAR
  return hn::Set(LanesOf<T>(), values.raw);
#else
  if constexpr (HWY_TARGET == HWY_AVX2 && sizeof(T) == 1) {
    return hn::DemoteTo(LanesOf<T>(), hn::DemoteTo(LanesOf<int16_t>(), values));
  } else {
    return hn::DemoteTo(LanesOf<T>(), values);
  }
#endif
}

// Floats near 1.5 * 2^23 have no fraction, so adding that number rounds to an integer, which can
// then be read from the low bits.
inline constexpr float no_fraction = 12582912.0F;
inline constexpr int32_t no_fraction_bits = std::bit_cast<int32_t>(no_fraction);

#if HWY_TARGET != HWY_SCALAR
#if HWY_TARGET == HWY_AVX3
#define LAMINA_X86(name) _mm512_##name
#else
#define LAMINA_X86(name) _mm256_##name
#endif

// Rounds values of up to 2^30 to nearest, ties to even. Beyond 16 bits the result need only stay
// beyond them.
HWY_INLINE Ints nearest(Floats x) {
#if HWY_ARCH_X86
  return Ints{LAMINA_X86(cvtps_epi32)(x.raw)};
#elif HWY_ARCH_ARM_A64
  return hn::NearestInt(x);
#else
  return bits_of(hn::Max(x + no_fraction, splat(0))) - splat_int(no_fraction_bits);
#endif
}

// Narrows two vectors of int32 or int16 into one of T, with saturation. On x86 each 128 bits stay
// among themselves, until in_order() sorts them. On Arm, T must be int16 or uint8.
template <class T, class V>
HWY_INLINE hn::Vec<hn::ScalableTag<T>> narrow_in_blocks(V first, V second) {
  using Narrow = hn::Vec<hn::ScalableTag<T>>;
#if HWY_ARCH_X86
  if constexpr (sizeof(T) == 2) {
    return Narrow{std::is_signed_v<T> ? LAMINA_X86(packs_epi32)(first.raw, second.raw)
                                      : LAMINA_X86(packus_epi32)(first.raw, second.raw)};
  } else {
    return Narrow{std::is_signed_v<T> ? LAMINA_X86(packs_epi16)(first.raw, second.raw)
                                      : LAMINA_X86(packus_epi16)(first.raw, second.raw)};
  }
#else
  if constexpr (sizeof(T) == 2) {
    return Narrow(vcombine_s16(vqmovn_s32(first.raw), vqmovn_s32(second.raw)));
  } else {
    return Narrow(vcombine_u8(vqmovun_s16(first.raw), vqmovun_s16(second.raw)));
  }
#endif
}
#undef LAMINA_X86

// Sorts a vector that narrow_in_blocks() has made from vectors of int32, in one step or two.
template <class V>
HWY_INLINE V in_order(V mixed) {
  if constexpr (lanes == 4) return mixed;
  static constexpr std::array<int32_t, lanes> order = [] {
    constexpr int blocks = lanes / 4, size = sizeof(hn::TFromV<V>);
    std::array<int32_t, lanes> from{};
    for (int i = 0; i < lanes; ++i) {
      from[i] = i / size % blocks * 4 + i / size / blocks * size + i % size;
    }
    return from;
  }();
  const LanesOf<int32_t> ints;
  return hn::BitCast(
      hn::DFromV<V>(),
      hn::TableLookupLanes(hn::BitCast(ints, mixed), hn::SetTableIndices(ints, order.data())));
}

// Adds a zero point to four vectors and narrows them into one of bytes, in order and with
// saturation.
template <class T>
HWY_INLINE hn::Vec<hn::ScalableTag<T>> narrow_group(const Ints (&values)[group],
                                                    Shorts zero_point) {
  return in_order(narrow_in_blocks<T>(
      hn::SaturatedAdd(narrow_in_blocks<int16_t>(values[0], values[1]), zero_point),
      hn::SaturatedAdd(narrow_in_blocks<int16_t>(values[2], values[3]), zero_point)));
}
#endif

// Gives values that round to the same integers as real / divisor, which lamina_quantize() needs.
class Division {
 public:
  HWY_INLINE explicit Division(float divisor)
      : divisor_(divisor),
        below_(std::nextafter(1 / divisor, 0.0F)),
        above_(std::nextafter(1 / divisor, infinity)) {}

  HWY_INLINE Floats operator()(Floats real) const { return real / divisor_; }

  // Arm divides slowly. The quotient lies between the products with the two floats around the
  // reciprocal, so where those round alike, which is nearly always, either can stand for it.
  HWY_INLINE Group operator()(const Group& real) const {
    if constexpr (HWY_TARGET == HWY_NEON) {
      const Group product = real * below_;
      const Group low = product + no_fraction, high = real * above_ + no_fraction;
      Ints differences = splat_int(0);
      LAMINA_EACH(i, group) {
        differences = differences | (bits_of(low.vectors[i]) ^ bits_of(high.vectors[i]));
      }
      if (hn::AllTrue(LanesOf<int32_t>(), differences == splat_int(0))) [[likely]] {
        return product;
      }
    }
    return real / divisor_;
  }

 private:
  float divisor_, below_, above_;
};

// Turns results into elements of type T. Floats are clamped. For an integer T the results count
// quantization steps, and get the bits of lamina_round().
template <class T>
class Rounding {
 public:
  HWY_INLINE explicit Rounding(const Limits& limits) : limits_(limits) {
    if constexpr (std::is_integral_v<T>) {
      const float zero = static_cast<float>(limits.zero_point);
      const float least = std::numeric_limits<T>::min() - zero;
      limits_.high = std::clamp(limits.high, least, std::numeric_limits<T>::max() - zero);
      limits_.low = std::clamp(limits.low, least, limits_.high);
    }
  }

  HWY_INLINE hn::Vec<LanesOf<T>> operator()(Floats x) const {
    if constexpr (std::is_same_v<T, float>) {
      return clamp(x, limits_.low, limits_.high);
    } else {
      return narrow<T>(on_grid(x));
    }
  }

  HWY_INLINE void store_group(const Group& x, T* to) const {
    if constexpr (std::is_same_v<T, float> && HWY_TARGET == HWY_NEON) {
      // Most results have no limits, and on Arm a clamp takes four instructions.
      if (is_open_) {
        LAMINA_EACH(i, group) hn::StoreU(x.vectors[i], LanesOf<T>(), to + i * lanes);
        return;
      }
    }
#if HWY_TARGET != HWY_SCALAR
    if constexpr (std::is_integral_v<T>) return store_narrowed(x.vectors, to);
#endif
    LAMINA_EACH(i, group) hn::StoreU((*this)(x.vectors[i]), LanesOf<T>(), to + i * lanes);
  }

 private:
  // The low 22 bits of the result hold the rounded steps.
  HWY_INLINE Ints rounded_bits(Floats x) const {
#ifdef __ARM_FEATURE_MVE  // Each of these two is one instruction there, and turns NaN into a limit.
    return bits_of(splat(__builtin_fminf(__builtin_fmaxf(x.raw, limits_.low), limits_.high)) +
                   no_fraction);
#else
    const Floats raised = at_least(x, splat(limits_.low)), high = splat(limits_.high);
    return bits_of((lanes == 1 ? lesser(raised, high) : hn::Min(raised, high)) + no_fraction);
#endif
  }
  HWY_INLINE Ints on_grid(Floats x) const {
    return rounded_bits(x) + (splat_int(limits_.zero_point) - splat_int(no_fraction_bits));
  }

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  HWY_INLINE void store_narrowed(const Floats (&x)[group], T* to) const {
    const hn::ScalableTag<T> tag;
    if constexpr (sizeof(T) == 1) {
      // NaN and whatever is too low saturate downwards, so the lower limit can wait for the bytes.
      const Shorts zero =
          hn::Set(hn::ScalableTag<int16_t>(), static_cast<int16_t>(limits_.zero_point));
      const auto low = static_cast<T>(static_cast<int64_t>(limits_.low) + limits_.zero_point);
      Ints steps[group];
      LAMINA_EACH(i, group) steps[i] = nearest(lesser(splat(limits_.high), x[i]));
      hn::StoreU(hn::Max(narrow_group<T>(steps, zero), hn::Set(tag, low)), tag, to);
    } else {
      LAMINA_EACH(i, 2) {
        hn::StoreU(in_order(narrow_in_blocks<T>(on_grid(x[2 * i]), on_grid(x[2 * i + 1]))), tag,
                   to + 2 * lanes * i);
      }
    }
  }
#elif HWY_TARGET != HWY_SCALAR
  // The low bits are right whatever lies above them, so the zero point is added after narrowing.
  HWY_INLINE void store_narrowed(const Floats (&x)[group], T* to) const {
    const hn::ScalableTag<uint16_t> u16;
    const hn::ScalableTag<T> tag;
    const auto zero = hn::Set(tag, static_cast<T>(limits_.zero_point));
    hn::Vec<decltype(u16)> words[2];
    LAMINA_EACH(i, 2) {
      words[i] = hn::ConcatEven(u16, hn::BitCast(u16, rounded_bits(x[2 * i + 1])),
                                hn::BitCast(u16, rounded_bits(x[2 * i])));
    }
    if constexpr (sizeof(T) == 1) {
      const auto bytes =
          hn::ConcatEven(tag, hn::BitCast(tag, words[1]), hn::BitCast(tag, words[0]));
      hn::StoreU(bytes + zero, tag, to);
    } else {
      LAMINA_EACH(i, 2) hn::StoreU(hn::BitCast(tag, words[i]) + zero, tag, to + 2 * lanes * i);
    }
  }
#endif

  Limits limits_;
  bool is_open_ = limits_.low == -infinity && limits_.high == infinity;
};

}  // namespace lamina::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
