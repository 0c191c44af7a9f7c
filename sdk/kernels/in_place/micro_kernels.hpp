// The inner loops of the in-place library, and the buffers that they work on. These templates serve
// any core. An instruction set overloads some of them with functions that give the same bits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/problem.hpp"

namespace lamina::kernels::in_place {

// The pixels of a block, which is MR. With two filters at a time that makes six sums, and Helium
// can keep at most seven, since it adds products only into the even-numbered core registers.
inline constexpr int block_pixels = 3;

// The sums of a block for inputs of type X. Integers are unsigned because partial sums may wrap.
template <class X>
struct Sums {
  using Sum = std::conditional_t<sizeof(X) == 1, uint32_t,
                                 std::conditional_t<sizeof(X) == 2, uint64_t, float>>;
  static constexpr ptrdiff_t most_channels = 256 / sizeof(Sum);

  Sum* of(int pixel) { return pixels + pixel * most_channels; }
  const Sum* of(int pixel) const { return pixels + pixel * most_channels; }

  alignas(16) Sum pixels[block_pixels * most_channels];
  Sum offsets[most_channels];  // The number that each channel's sums begin with.
};

// The im2col buffer. Each pixel has a part of its window here, in the order of a stored filter,
// followed by zeros up to a whole step.
template <class X>
struct Windows {
  static constexpr ptrdiff_t capacity = 288 / sizeof(X);  // 3 x 3 taps of 32 channels of bytes.
  // The values that one pass of the innermost loop takes. Floats get no zeros, because the weights
  // that those would meet lie outside the filter and could be NaN.
  static constexpr ptrdiff_t step = std::is_integral_v<X> ? 16 / sizeof(X) : 1;

  X* of(int pixel) { return pixels + pixel * capacity; }
  const X* of(int pixel) const { return pixels + pixel * capacity; }

  alignas(16) X pixels[block_pixels * capacity];
};

// Some taps of a window that all lie inside the image. The input's strides count bytes, and those
// of the im2col buffer count values. There the taps of a line are adjacent.
struct Taps {
  ptrdiff_t channels, lines, columns;
  ptrdiff_t channel_stride, line_stride, column_stride;
  ptrdiff_t channel_pitch, line_pitch;
};

template <class X>
X flipped(X value, uint8_t flip) {
  if constexpr (sizeof(X) == 1) return value ^ flip;
  return value;
}

// The first taps of `count` windows, which lie `stride` bytes apart.
struct Corners {
  const uint8_t* first;
  ptrdiff_t stride, count;
};

// Copies taps into the im2col buffer, for as many pixels as there are corners. Bytes have the bits
// of `flip` inverted.
template <class X>
void im2col(Corners corners, const Taps& taps, uint8_t flip, X* __restrict to) {
  const ptrdiff_t channels = taps.channels, stride = taps.channel_stride,
                  pitch = taps.channel_pitch;
  for (ptrdiff_t p = 0; p < corners.count; ++p, to += Windows<X>::capacity) {
    for (ptrdiff_t j = 0; j < taps.lines; ++j) {
      for (ptrdiff_t i = 0; i < taps.columns; ++i) {
        const uint8_t* pixel =
            corners.first + p * corners.stride + j * taps.line_stride + i * taps.column_stride;
        X* tap = to + j * taps.line_pitch + i;
#pragma GCC unroll 1
        for (ptrdiff_t c = 0; c < channels; ++c)
          tap[c * pitch] = flipped(*reinterpret_cast<const X*>(pixel + c * stride), flip);
      }
    }
  }
}

// The same for windows of one tap, with adjacent channels.
template <class X>
void copy_pixels(Corners corners, ptrdiff_t channels, uint8_t flip, X* __restrict to) {
  for (ptrdiff_t p = 0; p < corners.count; ++p, to += Windows<X>::capacity) {
    const auto* from = reinterpret_cast<const X*>(corners.first + p * corners.stride);
    for (ptrdiff_t c = 0; c < channels; ++c) to[c] = flipped(from[c], flip);
  }
}

// Fills the start of a pixel's part of the im2col buffer.
template <class X>
void fill_window(X value, ptrdiff_t length, X* to) {
  std::fill_n(to, length, value);
}

// The filters that meet the windows, each `steps` steps long. Their count is even. A pitch of zero
// is allowed.
template <class W>
struct FilterPairs {
  const W* first;
  ptrdiff_t pitch, count, steps;
};

// Adds the products of the first `pixels` windows with the filters to the sums from `channel` on,
// which begin with their offsets unless it `resumes`. The windows are read as the type W. Floats
// are added in their order.
template <class X, class W>
void multiply(const Windows<X>& windows, int pixels, const FilterPairs<W>& filters, bool resumes,
              Sums<X>& sums, ptrdiff_t channel) {
  using Sum = typename Sums<X>::Sum;
  const ptrdiff_t length = filters.steps * Windows<X>::step;
  for (ptrdiff_t n = 0; n < filters.count; n += 2) {
    const W *one = filters.first + n * filters.pitch, *other = one + filters.pitch;
    for (int p = 0; p < pixels; ++p) {
      Sum* to = sums.of(p) + channel + n;
      const Sum* from = resumes ? to : sums.offsets + channel + n;
      Sum left = from[0], right = from[1];
      for (ptrdiff_t k = 0; k < length; ++k) {
        const auto x = static_cast<W>(windows.of(p)[k]);
        left += static_cast<Sum>(x * one[k]);
        right += static_cast<Sum>(x * other[k]);
      }
      to[0] = left;
      to[1] = right;
    }
  }
}

// The weights of a depthwise block, less their zero point, as [tap][channel].
template <class T>
struct TapWeights {
  const T* values;
  ptrdiff_t taps, pitch;  // The pitch is a multiple of 8, and no less than the channels.
};

// Copies `count` weights that lie `pitch` apart, less their zero point.
template <class W, class T>
void gather_weights(const W* __restrict from, ptrdiff_t pitch, ptrdiff_t count, T zero_point,
                    T* __restrict to) {
  for (ptrdiff_t i = 0; i < count; ++i) to[i] = static_cast<T>(from[i * pitch] - zero_point);
}

// Sets the sums of one pixel to their offsets plus the products of its taps. A tap's channels lie
// at the address corner + places[tap]. It may compute further channels, up to the weights' pitch.
template <class T, class Sum>
void multiply_taps(uintptr_t corner, const uintptr_t* places, const TapWeights<T>& weights,
                   const Sum* offsets, Sum* sums) {
  using X = std::conditional_t<std::is_same_v<Sum, float>, float,
                               std::conditional_t<sizeof(Sum) == 4, uint8_t, int16_t>>;
  using Product = std::conditional_t<sizeof(X) == 2, int64_t, decltype(X{} * T{})>;
  constexpr int together = 4;
  for (ptrdiff_t c = 0; c < weights.pitch; c += together, corner += together * sizeof(X)) {
    Sum partial[together] = {offsets[c], offsets[c + 1], offsets[c + 2], offsets[c + 3]};
    const T* w = weights.values + c;
    for (ptrdiff_t tap = 0; tap < weights.taps; ++tap, w += weights.pitch) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): a place may lead into another object.
      const auto* x = reinterpret_cast<const X*>(corner + places[tap]);
#pragma GCC unroll 4
      for (int i = 0; i < together; ++i)
        partial[i] += static_cast<Sum>(static_cast<Product>(x[i]) * w[i]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < together; ++i) sums[c + i] = partial[i];
  }
}

// A lamina_grid as lamina_round() uses it.
struct Rounding {
  explicit Rounding(const lamina_grid& grid)
      : low(static_cast<float>(grid.low - grid.zero_point)),
        high(static_cast<float>(grid.high - grid.zero_point)),
        zero_point(grid.zero_point) {}

  float low, high;
  int32_t zero_point;
};

// The output stage of some channels, whose y and residual are adjacent.
struct Requantization {
  const Epilogue* epilogue;
  Rounding rounding, sum_rounding;  // Those of the epilogue's two grids.
  DType dtype;                      // uint8 or int16.
  bool has_residual;
  const float* multipliers = nullptr;
  ptrdiff_t channels = 0;
  const uint8_t* table = nullptr;  // Null, or the table of the first channel.
};

// Where the results of some pixels go, and where their residuals lie.
struct Destinations {
  uint8_t* results[block_pixels];
  const uint8_t* residuals[block_pixels];
  int count;
};

// The usual case: a whole block becomes uint8, with a multiple of 4 channels and only a clamp.
template <class Sum>
void requantize_block(const Sum* sums, const Requantization& stage, uint8_t* const* to) {
  const lamina_grid grid = stage.epilogue->grid;
  for (ptrdiff_t c = 0; c < stage.channels; ++c) {
    const float multiplier = stage.multipliers[c];
#pragma GCC unroll 3
    for (int p = 0; p < block_pixels; ++p) {
      const auto sum = static_cast<int32_t>(sums[p * Sums<uint8_t>::most_channels + c]);
      to[p][c] = static_cast<uint8_t>(lamina_round(static_cast<float>(sum) * multiplier, grid));
    }
  }
}

// Any epilogue. It returns false if it leaves the pixels to the output stage's own loop, as it
// always does without vectors.
template <class Sum>
bool requantize(const Sum* /*sums*/, const Requantization& /*stage*/, const Destinations& /*to*/) {
  return false;
}

}  // namespace lamina::kernels::in_place

#if defined(__ARM_FEATURE_MVE)
#include "kernels/in_place/helium.hpp"
#elif defined(__ARM_FEATURE_SIMD32) && defined(__ARM_FEATURE_UNALIGNED)
#include "kernels/in_place/dsp.hpp"
#endif
