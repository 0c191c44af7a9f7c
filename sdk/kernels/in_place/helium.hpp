// The micro-kernels for Helium (MVE), as in the Cortex-M55 and M85. micro_kernels.hpp says what
// each one does. They are tuned with clang; GCC 12 makes them several times slower.
#pragma once

#include <arm_mve.h>

#include "kernels/in_place/micro_kernels.hpp"

namespace lamina::kernels::in_place {

// Stores the active lanes of vectors at `places`, once for each tap of the windows.
template <int Columns>
[[gnu::always_inline]] inline void scatter_taps(Corners corners, const Taps& taps,
                                                ptrdiff_t columns, uint8x16_t places,
                                                uint8x16_t flip, mve_pred16_t active, uint8_t* to) {
  const ptrdiff_t line_stride = taps.line_stride, column_stride = taps.column_stride;
  const ptrdiff_t line_pitch = taps.line_pitch;
  const auto lines = static_cast<size_t>(taps.lines);
#pragma GCC unroll 1
  do {
    const uint8_t* line = corners.first;
    uint8_t* tap = to;
    size_t left = lines;
#pragma GCC unroll 1
    do {
      const auto copy = [&](ptrdiff_t i) {
        const uint8x16_t values = veorq_u8(vld1q_u8(line + i * column_stride), flip);
        vstrbq_scatter_offset_p_u8(tap + i, places, values, active);
      };
      if constexpr (Columns == 0) {
#pragma GCC unroll 1
        for (ptrdiff_t i = 0; i < columns; ++i) copy(i);
      } else {
#pragma GCC unroll 3
        for (int i = 0; i < Columns; ++i) copy(i);
      }
      line += line_stride;
      tap += line_pitch;
    } while (--left != 0);
    corners.first += corners.stride;
    to += Windows<uint8_t>::capacity;
  } while (--corners.count != 0);
}

// A stored filter has the channels outermost, and an image has them innermost. So each tap's
// channels are loaded as one vector and scattered, as far as offsets of 8 bits reach. In a first
// layer, one vector holds a whole line of the window.
[[gnu::noinline]] inline void im2col(Corners corners, const Taps& taps, uint8_t flip, uint8_t* to) {
  if (taps.channel_stride != 1) return im2col<uint8_t>(corners, taps, flip, to);
  const ptrdiff_t channels = taps.channels, pitch = taps.channel_pitch, columns = taps.columns;
  const uint8x16_t lanes = vidupq_n_u8(0, 1), mask = vdupq_n_u8(flip);
  if (taps.column_stride == channels && channels * columns <= 16 && channels * pitch <= 256) {
    const uint8x16_t column = vmulhq_u8(vaddq_n_u8(lanes, 1), vdupq_n_u8(255 / channels));
    const uint8x16_t channel = vsubq_u8(lanes, vmulq_n_u8(column, channels));
    return scatter_taps<1>(corners, taps, 1, vmlaq_n_u8(column, channel, pitch), mask,
                           vctp8q(channels * columns), to);
  }
  const ptrdiff_t together = pitch <= 17 ? 16 : 255 / pitch + 1;
  const uint8x16_t places = vmulq_n_u8(lanes, pitch);
  for (ptrdiff_t left = channels; left > 0; left -= together) {
    const mve_pred16_t active = vctp8q(std::min(left, together));
    if (columns == 3) {
      scatter_taps<3>(corners, taps, 3, places, mask, active, to);
    } else {
      scatter_taps<0>(corners, taps, columns, places, mask, active, to);
    }
    corners.first += together;
    to += together * pitch;
  }
}

inline void im2col(Corners corners, const Taps& taps, uint8_t flip, int16_t* to) {
  if (taps.channel_stride != sizeof(int16_t)) return im2col<int16_t>(corners, taps, flip, to);
  const uint16x8_t places = vmulq_n_u16(vidupq_n_u16(0, 1), taps.channel_pitch);
  const ptrdiff_t columns = taps.columns, column_stride = taps.column_stride;
  for (ptrdiff_t p = 0; p < corners.count; ++p, to += Windows<int16_t>::capacity) {
    for (ptrdiff_t c = 0; c < taps.channels; c += 8) {
      const mve_pred16_t active = vctp16q(taps.channels - c);
      const uint8_t* line = corners.first + p * corners.stride + c * sizeof(int16_t);
      int16_t* tap = to + c * taps.channel_pitch;
      for (ptrdiff_t j = 0; j < taps.lines; ++j, line += taps.line_stride, tap += taps.line_pitch) {
#pragma GCC unroll 1
        for (ptrdiff_t i = 0; i < columns; ++i) {
          const auto* pixel = reinterpret_cast<const int16_t*>(line + i * column_stride);
          vstrhq_scatter_shifted_offset_p_s16(tap + i, places, vld1q_s16(pixel), active);
        }
      }
    }
  }
}

inline void copy_pixels(Corners corners, ptrdiff_t channels, uint8_t flip, uint8_t* to) {
  const uint8x16_t mask = vdupq_n_u8(flip);
#pragma GCC unroll 1
  do {
#pragma GCC unroll 1
    for (ptrdiff_t c = 0; c < channels; c += 16) {
      const mve_pred16_t active = vctp8q(channels - c);
      vst1q_p_u8(to + c, veorq_x_u8(vld1q_z_u8(corners.first + c, active), mask, active), active);
    }
    corners.first += corners.stride;
    to += Windows<uint8_t>::capacity;
  } while (--corners.count != 0);
}

inline void fill_window(uint8_t value, ptrdiff_t length, uint8_t* to) {
#pragma GCC unroll 1
  for (; length > 0; length -= 16, to += 16) vst1q_p_u8(to, vdupq_n_u8(value), vctp8q(length));
}

// The GEMM of bytes. It is in assembly because it needs every core register, and a compiler that
// spills one makes it a fifth slower. Loads and products alternate, since the core overlaps them.
// r1 is in the second window, r3 and r5 are in the two filters, and r7 is at the first pixel's
// sums.
struct ByteGemm {
  const void *windows, *one, *other;
  uint32_t* sums;
  ptrdiff_t steps, skipped;  // `skipped` is the bytes from the end of a filter to the next but one.
  const uint32_t* end;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are pasted into assembly.
#define LAMINA_BYTE_GEMM(name, type, pixels, from0, from1, from2) \
  [[gnu::naked]] inline void name(const ByteGemm&) {              \
    asm("   push {r4-r11, lr}                      \n"            \
        "   ldm r0, {r1, r3, r5, r7, r9, r11, r12} \n"            \
        "1: ldrd r0, r2, [r7, #" #from0                           \
        "]         \n"                                            \
        "   ldrd r4, r6, [r7, #" #from1                           \
        "]         \n"                                            \
        ".if " #pixels                                            \
        " == 3                      \n"                           \
        "   ldrd r8, r10, [r7, #" #from2                          \
        "]        \n"                                             \
        ".endif                                    \n"            \
        "   dls lr, r9                             \n"            \
        "2: vldrb.8 q0, [r3], #16                  \n"            \
        "   vldrw.32 q2, [r1, #-288]               \n"            \
        "   vmlava." #type                                        \
        " r0, q0, q2            \n"                               \
        "   vldrb.8 q1, [r5], #16                  \n"            \
        "   vmlava." #type                                        \
        " r2, q1, q2            \n"                               \
        ".if " #pixels                                            \
        " == 3                      \n"                           \
        "   vldrw.32 q3, [r1, #288]                \n"            \
        "   vmlava." #type                                        \
        " r8, q0, q3            \n"                               \
        ".endif                                    \n"            \
        "   vldrw.32 q2, [r1], #16                 \n"            \
        ".if " #pixels                                            \
        " == 3                      \n"                           \
        "   vmlava." #type                                        \
        " r10, q1, q3           \n"                               \
        ".endif                                    \n"            \
        "   vmlava." #type                                        \
        " r4, q0, q2            \n"                               \
        "   vmlava." #type                                        \
        " r6, q1, q2            \n"                               \
        "   le lr, 2b                              \n"            \
        ".if " #pixels                                            \
        " == 3                      \n"                           \
        "   strd r8, r10, [r7, #512]               \n"            \
        ".endif                                    \n"            \
        "   strd r4, r6, [r7, #256]                \n"            \
        "   strd r0, r2, [r7], #8                  \n"            \
        "   sub r1, r1, r9, lsl #4                 \n"            \
        "   add r3, r11                            \n"            \
        "   add r5, r11                            \n"            \
        "   cmp r7, r12                            \n"            \
        "   bne 1b                                 \n"            \
        "   pop {r4-r11, pc}");                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)
static_assert(Windows<uint8_t>::capacity == 288 && Sums<uint8_t>::most_channels * 4 == 256 &&
              offsetof(Sums<uint8_t>, offsets) == 768);
LAMINA_BYTE_GEMM(begin_3x2_s8, s8, 3, 768, 768, 768)
LAMINA_BYTE_GEMM(resume_3x2_s8, s8, 3, 0, 256, 512)
LAMINA_BYTE_GEMM(begin_2x2_s8, s8, 2, 768, 768, 768)
LAMINA_BYTE_GEMM(resume_2x2_s8, s8, 2, 0, 256, 512)
LAMINA_BYTE_GEMM(begin_3x2_u8, u8, 3, 768, 768, 768)
LAMINA_BYTE_GEMM(resume_3x2_u8, u8, 3, 0, 256, 512)
#undef LAMINA_BYTE_GEMM

template <class W>
void multiply(const Windows<uint8_t>& windows, int pixels, const FilterPairs<W>& filters,
              bool resumes, Sums<uint8_t>& sums, ptrdiff_t channel) {
  const auto kernel = std::is_unsigned_v<W>    ? (resumes ? resume_3x2_u8 : begin_3x2_u8)
                      : pixels == block_pixels ? (resumes ? resume_3x2_s8 : begin_3x2_s8)
                                               : (resumes ? resume_2x2_s8 : begin_2x2_s8);
  uint32_t* first = sums.of(0) + channel;
  kernel({windows.of(1), filters.first, filters.first + filters.pitch, first, filters.steps,
          2 * filters.pitch - 16 * filters.steps, first + filters.count});
}

// A sum of 64 bits takes two registers, so this has one filter at a time.
inline void multiply(const Windows<int16_t>& windows, int /*pixels*/,
                     const FilterPairs<int16_t>& filters, bool resumes, Sums<int16_t>& sums,
                     ptrdiff_t channel) {
  for (ptrdiff_t n = 0; n < filters.count; ++n, ++channel) {
    int64_t partial[block_pixels];
#pragma GCC unroll 3
    for (int p = 0; p < block_pixels; ++p)
      partial[p] = static_cast<int64_t>((resumes ? sums.of(p) : sums.offsets)[channel]);
    const int16_t *filter = filters.first + n * filters.pitch, *x = windows.of(0);
#pragma GCC unroll 1
    for (ptrdiff_t step = 0; step < filters.steps; ++step, filter += 8, x += 8) {
      const int16x8_t w = vld1q_s16(filter);
#pragma GCC unroll 3
      for (int p = 0; p < block_pixels; ++p)
        partial[p] = vmlaldavaq_s16(partial[p], w, vld1q_s16(x + p * Windows<int16_t>::capacity));
    }
#pragma GCC unroll 3
    for (int p = 0; p < block_pixels; ++p) sums.of(p)[channel] = partial[p];
  }
}

inline void gather_weights(const int8_t* from, ptrdiff_t pitch, ptrdiff_t count,
                           int8_t /*zero_point*/, int8_t* to) {
  if (pitch < 0 || pitch > UINT16_MAX / 7)
    return gather_weights<int8_t, int8_t>(from, pitch, count, 0, to);
  const uint16x8_t places = vmulq_n_u16(vidupq_n_u16(0, 1), static_cast<uint16_t>(pitch));
  for (; count > 0; count -= 8, from += 8 * pitch, to += 8) {
    const mve_pred16_t active = vctp16q(count);
    vstrbq_p_s16(to, vldrbq_gather_offset_z_s16(from, places, active), active);
  }
}

inline int16x8_t load_widened(const int8_t* from) { return vldrbq_s16(from); }
inline int16x8_t load_widened(const int16_t* from) { return vld1q_s16(from); }

// Helium has no widening multiply-add of two vectors. The products of the even channels and of the
// odd ones are added apart, and the store interleaves them again.
template <int Vectors, class T>
[[gnu::always_inline]] inline void multiply_taps_of(uintptr_t corner, const uintptr_t* places,
                                                    ptrdiff_t taps, const T* weights,
                                                    ptrdiff_t pitch, const uint32_t*& offsets,
                                                    uint32_t*& sums) {
  int32x4x2_t partial[Vectors];
#pragma GCC unroll 2
  for (int v = 0; v < Vectors; ++v, offsets += 8)
    partial[v] = vld2q_s32(reinterpret_cast<const int32_t*>(offsets));
#pragma GCC unroll 1
  do {
    const auto* pixel = reinterpret_cast<const uint8_t*>(corner + *places++);
#pragma GCC unroll 2
    for (int v = 0; v < Vectors; ++v) {
      const int16x8_t x = vreinterpretq_s16_u16(vldrbq_u16(pixel + 8 * v));
      const int16x8_t w = load_widened(weights + 8 * v);
      partial[v].val[0] = vaddq_s32(partial[v].val[0], vmullbq_int_s16(x, w));
      partial[v].val[1] = vaddq_s32(partial[v].val[1], vmulltq_int_s16(x, w));
    }
    weights += pitch;
  } while (--taps != 0);
#pragma GCC unroll 2
  for (int v = 0; v < Vectors; ++v, sums += 8)
    vst2q_s32(reinterpret_cast<int32_t*>(sums), partial[v]);
}

template <class T>
[[gnu::always_inline]] inline void multiply_taps(uintptr_t corner, const uintptr_t* places,
                                                 const TapWeights<T>& weights,
                                                 const uint32_t* offsets, uint32_t* sums) {
  const ptrdiff_t taps = weights.taps, pitch = weights.pitch;
  const T* values = weights.values;
#pragma GCC unroll 1
  for (ptrdiff_t left = pitch; left >= 16; left -= 16, corner += 16, values += 16)
    multiply_taps_of<2>(corner, places, taps, values, pitch, offsets, sums);
  if ((pitch & 8) != 0) multiply_taps_of<1>(corner, places, taps, values, pitch, offsets, sums);
}

// The low 32 bits of each sum are added exactly. The bits from the 16th up are added as well, each
// product rounded down, and that estimate is close enough to tell how often the low bits wrapped.
inline void multiply_taps(uintptr_t corner, const uintptr_t* places,
                          const TapWeights<int32_t>& weights, const uint64_t* offsets,
                          uint64_t* sums) {
#pragma GCC unroll 1
  for (ptrdiff_t c = 0; c < weights.pitch; c += 4, corner += 8) {
    uint32x4x2_t sum = vld2q_u32(reinterpret_cast<const uint32_t*>(offsets + c));
    uint32x4_t low = sum.val[0];
    int32x4_t estimate = vreinterpretq_s32_u32(vshrq_n_u32(low, 16));
    const int32_t* values = weights.values + c;
#pragma GCC unroll 1
    for (ptrdiff_t tap = 0; tap < weights.taps; ++tap, values += weights.pitch) {
      const int32x4_t x = vldrhq_s32(reinterpret_cast<const int16_t*>(corner + places[tap]));
      const int32x4_t w = vld1q_s32(values);
      low = vaddq_u32(low, vreinterpretq_u32_s32(vmulq_s32(x, w)));
      estimate = vaddq_s32(estimate, vmulhq_s32(vshlq_n_s32(x, 16), w));
    }
    const int32x4_t carries =
        vrshrq_n_s32(vsubq_s32(estimate, vreinterpretq_s32_u32(vshrq_n_u32(low, 16))), 16);
    sum = {low, vaddq_u32(sum.val[1], vreinterpretq_u32_s32(carries))};
    vst2q_u32(reinterpret_cast<uint32_t*>(sums + c), sum);
  }
}

#if __ARM_FEATURE_MVE & 2  // The core has vectors of floats too.

// lamina_round() for four values. Helium flushes subnormal floats, which changes no rounded
// integer.
class Rounder {
 public:
  explicit Rounder(const Rounding& rounding)
      : low_(vdupq_n_f32(rounding.low)),
        high_(vdupq_n_f32(rounding.high)),
        zero_point_(rounding.zero_point) {}

  int32x4_t operator()(float32x4_t steps) const {
    return vaddq_n_s32(vcvtnq_s32_f32(vminnmq_f32(vmaxnmq_f32(steps, low_), high_)), zero_point_);
  }

 private:
  float32x4_t low_, high_;
  int32_t zero_point_;
};

inline float32x4_t load_as_floats(const uint32_t* sums) {
  return vcvtq_f32_s32(vreinterpretq_s32_u32(vld1q_u32(sums)));
}

template <class Round>
[[gnu::always_inline]] inline void requantize_block_by(Round round, const uint32_t* sums,
                                                       const Requantization& stage,
                                                       uint8_t* const* to) {
  constexpr ptrdiff_t pitch = Sums<uint8_t>::most_channels;
  uint8_t* results[] = {to[0], to[1], to[2]};
  const uint32_t* middle = sums + pitch;  // From here the others are within reach of a load.
  const float* multipliers = stage.multipliers;
#pragma GCC unroll 1
  for (size_t left = static_cast<size_t>(stage.channels) / 4; left != 0; --left) {
    const float32x4_t multiplier = vld1q_f32(multipliers);
#pragma GCC unroll 3
    for (int p = 0; p < block_pixels; ++p) {
      const float32x4_t steps = vmulq_f32(load_as_floats(middle + (p - 1) * pitch), multiplier);
      vstrbq_s32(reinterpret_cast<int8_t*>(results[p]), round(steps));
      results[p] += 4;
    }
    middle += 4;
    multipliers += 4;
  }
}

[[gnu::always_inline]] inline void requantize_block(const uint32_t* sums,
                                                    const Requantization& stage,
                                                    uint8_t* const* to) {
  const lamina_grid& grid = stage.epilogue->grid;
  if ((grid.zero_point | grid.low) != 0)
    return requantize_block_by(Rounder(stage.rounding), sums, stage, to);
  // After a ReLU, the conversion to unsigned integers does the lower clamp, and gives 0 for NaN.
  const auto round = [high = vdupq_n_u32(grid.high)](float32x4_t steps) {
    return vreinterpretq_s32_u32(vminq_u32(vcvtnq_u32_f32(steps), high));
  };
  requantize_block_by(round, sums, stage, to);
}

template <class Y, bool HasTable, bool HasResidual>
void requantize_as(const uint32_t* sums, const Requantization& stage, const Destinations& to) {
  const Epilogue& epilogue = *stage.epilogue;
  const Rounder round(stage.rounding), round_sum(stage.sum_rounding);
  const auto steps_of = [](int32_t zero_point, float multiplier) {
    return [=](int32x4_t q) {
      return vmulq_n_f32(vcvtq_f32_s32(vsubq_n_s32(q, zero_point)), multiplier);
    };
  };
  const auto addend_steps = steps_of(epilogue.addend_zero_point, epilogue.addend_multiplier);
  const auto residual_steps = steps_of(epilogue.residual_zero_point, epilogue.residual_multiplier);
  const auto table_pitch = static_cast<uint32_t>(epilogue.table_pitch);
  const uint32x4_t tables = vmulq_n_u32(vidupq_n_u32(0, 1), table_pitch);
#pragma GCC unroll 1
  for (int p = 0; p < to.count; ++p, sums += Sums<uint8_t>::most_channels) {
    const auto* residual = reinterpret_cast<const Y*>(to.residuals[p]);
    auto* result = reinterpret_cast<std::make_signed_t<Y>*>(to.results[p]);
    const uint8_t* table = stage.table;
    const float* multipliers = stage.multipliers;
#pragma GCC unroll 1
    for (ptrdiff_t c = 0, left = stage.channels; left > 0; c += 4, left -= 4) {
      const mve_pred16_t active = vctp32q(left);
      int32x4_t q = round(vmulq_f32(load_as_floats(sums + c), vld1q_f32(multipliers + c)));
      if constexpr (HasTable) {
        const uint32x4_t entries = vaddq_u32(tables, vreinterpretq_u32_s32(q));
        q = vreinterpretq_s32_u32(vldrbq_gather_offset_z_u32(table, entries, active));
        table += 4 * table_pitch;
      }
      if constexpr (HasResidual) {
        int32x4_t other;
        if constexpr (sizeof(Y) == 1) other = vreinterpretq_s32_u32(vldrbq_u32(residual + c));
        if constexpr (sizeof(Y) == 2) other = vldrhq_s32(residual + c);
        q = round_sum(vaddq_f32(addend_steps(q), residual_steps(other)));
      }
      if constexpr (sizeof(Y) == 1) vstrbq_p_s32(result + c, q, active);
      if constexpr (sizeof(Y) == 2) vstrhq_p_s32(result + c, q, active);
    }
  }
}

inline bool requantize(const uint32_t* sums, const Requantization& stage, const Destinations& to) {
  static constexpr decltype(&requantize_as<uint8_t, false, false>) kernels[3][2] = {
      {requantize_as<uint8_t, false, false>, requantize_as<uint8_t, false, true>},
      {requantize_as<uint8_t, true, false>, requantize_as<uint8_t, true, true>},
      {requantize_as<int16_t, false, false>, requantize_as<int16_t, false, true>}};
  const int kind = stage.dtype == DType::i16 ? 2 : stage.table != nullptr ? 1 : 0;
  kernels[kind][stage.has_residual ? 1 : 0](sums, stage, to);
  return true;
}

// Real sums of 16-bit products seldom need more than 32 bits.
inline bool requantize(const uint64_t* sums, const Requantization& stage, const Destinations& to) {
  constexpr ptrdiff_t pitch = Sums<uint8_t>::most_channels;
  alignas(16) uint32_t narrow[(block_pixels - 1) * pitch + Sums<int16_t>::most_channels];
  for (int p = 0; p < to.count; ++p, sums += Sums<int16_t>::most_channels) {
    for (ptrdiff_t c = 0; c < stage.channels; c += 4) {
      const int32x4x2_t halves = vld2q_s32(reinterpret_cast<const int32_t*>(sums + c));
      const int32x4_t signs = vshrq_n_s32(halves.val[0], 31);
      if (vcmpneq_m_s32(signs, halves.val[1], vctp32q(stage.channels - c)) != 0) return false;
      vst1q_u32(narrow + p * pitch + c, vreinterpretq_u32_s32(halves.val[0]));
    }
  }
  return requantize(narrow, stage, to);
}

#endif

}  // namespace lamina::kernels::in_place
