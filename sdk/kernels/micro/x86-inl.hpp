// The step types and tables of AVX2 and AVX-512, each with and without VNNI.
//
// Without VNNI, the only instruction that multiplies bytes is vpmaddubsw, which adds pairs of
// products and saturates at 16 bits. It is the fastest way, and it is exact for weights whose
// bundles cannot reach that limit. All other weights are multiplied as int16.
//
// The multiplications are in assembly. Highway has no target for VNNI alone, and with intrinsics
// GCC copies every sum to another register and back in each step.
#if defined(LAMINA_MICRO_X86_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_MICRO_X86_INL
#undef LAMINA_MICRO_X86_INL
#else
#define LAMINA_MICRO_X86_INL
#endif

#include "kernels/micro/rows-inl.hpp"
#include "kernels/micro/sliding-inl.hpp"
#include "kernels/micro/winograd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {

constexpr bool is_avx512 = HWY_TARGET == HWY_AVX3;

// Each of these multiplies x by w, and returns the sum plus the products within each 32-bit lane.

// int16, in 4 instructions for 32 products.
struct ShortProducts {
  static HWY_INLINE Ints add(Ints sum, Ints x, Ints w) {
    Ints products;
    asm("vpmaddwd %2, %1, %0" : "=v"(products.raw) : "%v"(w.raw), "vm"(x.raw));
    asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(products.raw));
    return sum;
  }
};

HWY_INLINE Shorts sums_of_pairs(Ints x, Ints w) {
  Shorts pairs;
  asm("vpmaddubsw %2, %1, %0" : "=v"(pairs.raw) : "v"(x.raw), "vm"(w.raw));
  return pairs;
}

HWY_INLINE Ints add_widened(Ints sum, Shorts bundles) {
  return ShortProducts::add(sum, hn::BitCast(i32, hn::Set(i16, 1)), hn::BitCast(i32, bundles));
}

// Bytes in bundles of two, in 3 instructions for 32 products.
struct PairProducts {
  static HWY_INLINE Ints add(Ints sum, Ints x, Ints w) {
    return add_widened(sum, sums_of_pairs(x, w));
  }
};

// AVX-VNNI has these instructions in the shorter VEX encoding only.
struct VnniByteProducts {
  static HWY_INLINE Ints add(Ints sum, Ints x, Ints w) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(w.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(x.raw), "x"(w.raw));
#endif
    return sum;
  }
};

struct VnniShortProducts {
  static HWY_INLINE Ints add(Ints sum, Ints x, Ints w) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(w.raw), "v"(x.raw));
#else
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(w.raw), "x"(x.raw));
#endif
    return sum;
  }
};

// A step in parts, each of which broadcasts 32 bits of every pixel's input.
template <class Products, class Input, class Weight, int Rows, int Parts = 2>
struct BroadcastStep : Step<Input, Weight, Rows, 4 / sizeof(Input), 4 * Parts / sizeof(Input)> {
  template <int MR, int V>
  static HWY_INLINE void add(Ints (&sums)[MR * V], const uint8_t* const (&starts)[MR], ptrdiff_t at,
                             const uint8_t* weights) {
    LAMINA_EACH(part, Parts) {
      Ints w[V];
      LAMINA_EACH(v, V) w[v] = load_weights(weights, part * V + v);
      LAMINA_EACH(r, MR) {
        const Ints x = repeated<int32_t>(starts[r] + at + 4 * part);
        LAMINA_EACH(v, V) sums[r * V + v] = Products::add(sums[r * V + v], x, w[v]);
      }
    }
  }

  static HWY_INLINE Ints load_weights(const uint8_t* weights, int index) {
    if constexpr (sizeof(Weight) == sizeof(Input)) {
      return load<int32_t>(weights + index * vector_bytes);
    } else {
      return hn::BitCast(i32, load_widened<int16_t, int8_t>(weights + index * vector_bytes / 2));
    }
  }
};

// Bytes in bundles of four, in 2.5 instructions for 32 products: the two halves of a step are added
// in 16 bits before they are widened.
template <int Rows>
struct FoursStep : Step<uint8_t, int8_t, Rows, 4, 8> {
  template <int MR, int V>
  static HWY_INLINE void add(Ints (&sums)[MR * V], const uint8_t* const (&starts)[MR], ptrdiff_t at,
                             const uint8_t* weights) {
    Ints w[2 * V];
    LAMINA_EACH(i, 2 * V) w[i] = load<int32_t>(weights + i * vector_bytes);
    LAMINA_EACH(r, MR) {
      const Ints first = repeated<int32_t>(starts[r] + at);
      const Ints second = repeated<int32_t>(starts[r] + at + 4);
      if constexpr (V == 2 && !is_avx512) {
        add_pixel(sums[2 * r], sums[2 * r + 1], first, second, w, weights + 3 * vector_bytes);
      } else {
        LAMINA_EACH(v, V) {
          sums[r * V + v] = add_widened(
              sums[r * V + v], sums_of_pairs(first, w[v]) + sums_of_pairs(second, w[V + v]));
        }
      }
    }
  }

  // This needs all of AVX2's 16 registers even with one vector of weights left in memory. It is one
  // block because GCC would spill the sums instead.
  static HWY_INLINE void add_pixel(Ints& sum0, Ints& sum1, Ints first, Ints second, const Ints* w,
                                   const uint8_t* last) {
    Ints a, b, first_sum = sum0, second_sum = sum1;
    asm("vpmaddubsw %[w0], %[first], %[a]\n\t"
        "vpmaddubsw %[w2], %[second], %[b]\n\t"
        "vpmaddubsw %[w1], %[first], %[first]\n\t"
        "vpmaddubsw %[w3], %[second], %[second]\n\t"
        "vpaddw %[b], %[a], %[a]\n\t"
        "vpaddw %[second], %[first], %[b]\n\t"
        "vpmaddwd %[ones], %[a], %[a]\n\t"
        "vpmaddwd %[ones], %[b], %[b]\n\t"
        "vpaddd %[a], %[sum0], %[sum0]\n\t"
        "vpaddd %[b], %[sum1], %[sum1]"
        : [sum0] "+v"(first_sum.raw), [sum1] "+v"(second_sum.raw), [first] "+&v"(first.raw),
          [second] "+&v"(second.raw), [a] "=&v"(a.raw), [b] "=&v"(b.raw)
        : [w0] "v"(w[0].raw), [w1] "v"(w[1].raw), [w2] "v"(w[2].raw),
          [w3] "m"(*reinterpret_cast<const uint8_t(*)[vector_bytes]>(last)),
          [ones] "v"(hn::Set(i16, 1).raw));
    sum0 = first_sum;
    sum1 = second_sum;
  }
};

// A depthwise step that takes two taps at once, one above the other.
template <class Products, int Rows>
struct TwoRowsStep : Step<int16_t, int16_t, Rows, 2, 2> {
  static constexpr bool is_depthwise = true;

  template <class T, int V>
  static HWY_INLINE void fill(uint8_t* cell, const uint8_t* const (&sources)[2]) {
    if constexpr (sizeof(T) == 1 && !is_avx512) {
      // Interleaving before widening takes half as many instructions.
      const hn::FixedTag<uint8_t, 16> bytes;
      const auto upper = hn::LoadU(bytes, sources[0]), lower = hn::LoadU(bytes, sources[1]);
      const hn::Rebind<int16_t, decltype(bytes)> wide;
      auto* to = reinterpret_cast<int16_t*>(cell);
      hn::StoreU(hn::PromoteTo(wide, hn::InterleaveLower(bytes, upper, lower)), wide, to);
      hn::StoreU(hn::PromoteTo(wide, hn::InterleaveUpper(bytes, upper, lower)), wide, to + 16);
    } else {
      using Bits = std::make_unsigned_t<T>;
      LAMINA_EACH(v, panel_vectors) {
        const Ints upper = load_widened<int32_t, Bits>(sources[0] + v * lanes * sizeof(T));
        const Ints lower = load_widened<int32_t, Bits>(sources[1] + v * lanes * sizeof(T));
        store(cell + v * vector_bytes, upper | hn::ShiftLeft<16>(lower));
      }
    }
  }

  template <int MR, int V>
  static HWY_INLINE void add(Ints (&sums)[MR * V], const uint8_t* const (&starts)[MR], ptrdiff_t at,
                             const uint8_t* weights) {
    LAMINA_EACH(v, V) {
      const Ints w = load<int32_t>(weights + v * vector_bytes);
      LAMINA_EACH(r, MR) {
        sums[r * V + v] =
            Products::add(sums[r * V + v], load<int32_t>(starts[r] + at + v * vector_bytes), w);
      }
    }
  }
};

// A fused multiply-add has a longer latency than an addition, so in 16 registers floats and VNNI
// keep twelve independent sums, and the others eight.
constexpr int plain_mr = is_avx512 ? 8 : 4, fused_mr = is_avx512 ? 8 : 6;

// The shortest step of VNNI, which also serves the sliding depthwise micro-kernel.
struct VnniQuadStep : BroadcastStep<VnniByteProducts, uint8_t, int8_t, fused_mr, 1> {
  static HWY_INLINE Ints multiply_add(Ints sum, Ints column, Ints weights) {
    return VnniByteProducts::add(sum, column, weights);
  }

  // The bytes of the rows that are missing may be anything, since their weights are zero.
  template <int Rows>
  static HWY_INLINE void interleave(const uint8_t* const (&rows)[Rows], Ints (&columns)[2]) {
    if constexpr (Rows == 1) {
      LAMINA_EACH(v, 2) columns[v] = load_widened<int32_t, uint8_t>(rows[0] + v * lanes);
    } else {
      const hn::Half<decltype(u8)> half;
      const auto pair = [&](int k) __attribute__((always_inline)) {
        const auto row = hn::LoadU(half, rows[k]);
        return k + 1 < Rows ? hn::Combine(u8, hn::LoadU(half, rows[k + 1]), row)
                            : hn::ZeroExtendVector(u8, row);
      };
      const Bytes upper = pair(0), lower = pair(2);
      // Each 128 bits first get four channels of rows 0, 2, 1 and 3, and are then transposed.
      Bytes blocks[2];
#if HWY_TARGET == HWY_AVX3
      alignas(64) static constexpr int32_t order[2][16] = {
          {0, 16, 8, 24, 1, 17, 9, 25, 2, 18, 10, 26, 3, 19, 11, 27},
          { 4,
            20,
            12,
            28,
            5,
            21,
            13,
            29,
            6,
            22,
            14,
            30,
            7,
            23,
            15,
            31 }};
      LAMINA_EACH(v, 2) {
        blocks[v].raw =
            _mm512_permutex2var_epi32(upper.raw, load<int32_t>(order[v]).raw, lower.raw);
      }
#else
      blocks[0].raw = _mm256_permute4x64_epi64(_mm256_unpacklo_epi32(upper.raw, lower.raw), 0xD8);
      blocks[1].raw = _mm256_permute4x64_epi64(_mm256_unpackhi_epi32(upper.raw, lower.raw), 0xD8);
#endif
      alignas(64) static constexpr auto transposed = [] {
        std::array<uint8_t, vector_bytes> bytes{};
        constexpr int rows_at[4] = {0, 8, 4, 12};
        for (int i = 0; i < vector_bytes; ++i) bytes[i] = rows_at[i % 4] + i / 4 % 4;
        return bytes;
      }();
      LAMINA_EACH(v, 2) {
        columns[v] =
            hn::BitCast(i32, hn::TableLookupBytes(blocks[v], load<uint8_t>(transposed.data())));
      }
    }
  }
};

using ShortStep = BroadcastStep<ShortProducts, int16_t, int16_t, plain_mr>;
using VnniShortStep = BroadcastStep<VnniShortProducts, int16_t, int16_t, fused_mr>;
constexpr MicroKernel float_gemm = entry<FloatStep<fused_mr>>();
constexpr MicroKernel unfused_gemm = entry<FloatStep<plain_mr, false>>({.is_unfused = true});
constexpr MicroKernel float_depthwise = entry<FloatDepthwiseStep<plain_mr>>();
constexpr WinogradMicroKernels float_winograd =
    winograd_entry<FloatStep<fused_mr>>(float_winograd_minimum);

constexpr MicroKernel plain_gemms[] = {
    entry<FoursStep<plain_mr>>({.bundle_mask = bundles_of_four}),
    entry<BroadcastStep<PairProducts, uint8_t, int8_t, plain_mr>>({.bundle_mask = bundles_of_two}),
    entry<BroadcastStep<ShortProducts, int16_t, int8_t, plain_mr>>({.is_for_few_pixels = true}),
    entry<ShortStep>(),
    float_gemm,
    unfused_gemm};
constexpr MicroKernel plain_depthwise[] = {entry<TwoRowsStep<ShortProducts, plain_mr>>(),
                                           float_depthwise};
constexpr WinogradMicroKernels plain_winograd[] = {winograd_entry<ShortStep>({9, 12, 8}),
                                                   float_winograd};
constexpr MicroKernels plain_table = table_of(plain_gemms, plain_depthwise, plain_winograd);

constexpr MicroKernel vnni_gemms[] = {entry<VnniQuadStep>({.products_per_copy = 16 * lanes}),
                                      entry<VnniShortStep>(), float_gemm, unfused_gemm};
constexpr MicroKernel vnni_depthwise[] = {entry<TwoRowsStep<VnniShortProducts, fused_mr>>(),
                                          float_depthwise};
constexpr SlidingMicroKernel vnni_sliding[] = {
    sliding_entry<VnniQuadStep, 3, 1>(), sliding_entry<VnniQuadStep, 3, 2>(),
    sliding_entry<VnniQuadStep, 5, 1>(), sliding_entry<VnniQuadStep, 5, 2>(),
    sliding_entry<VnniQuadStep, 7, 1>()};
// Beside VNNI's products of bytes, Winograd saves only half as much.
constexpr WinogradMicroKernels vnni_winograd[] = {winograd_entry<VnniShortStep>({40, 32, 32}),
                                                  float_winograd};
constexpr MicroKernels vnni_table =
    table_of(vnni_gemms, vnni_depthwise, vnni_winograd, vnni_sliding);
constexpr MicroKernels vbmi_table = [] {
  MicroKernels table = vnni_table;
  table.permutes_bytes = true;
  return table;
}();

const MicroKernels* table_for(Isa isa) {
  // Every CPU with AVX512-VNNI has VBMI too, except the first two generations of Xeons.
  if (isa == Isa::avx512vnni && __builtin_cpu_supports("avx512vbmi")) return &vbmi_table;
  return isa == Isa::avxvnni || isa == Isa::avx512vnni ? &vnni_table : &plain_table;
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
