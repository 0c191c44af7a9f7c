// Depthwise convolution in one or two dimensions. The input is read where it lies, and a tap in the
// padding reads a pixel of zero points instead. The few weights of a block's channels are
// transposed into a buffer, so that a vector holds one tap of several channels.
#pragma once

#include "kernels/in_place/micro_kernels.hpp"
#include "kernels/in_place/plane.hpp"

namespace lamina::kernels::in_place {

template <class X>
class Depthwise {
  // The buffer holds 3 x 3 taps of 64 channels of bytes.
  static constexpr ptrdiff_t capacity = 1152 / sizeof(Centred<X>), fewest_channels = 8;
  static constexpr ptrdiff_t most_taps = std::min<ptrdiff_t>(capacity / fewest_channels, 49);

 public:
  using Input = X;

  static bool suits(const Problem& problem) {
    const Filters& w = problem.w;
    return problem.group_outputs == 1 && w.inputs == 1 && w.taps() > 0 && w.taps() <= most_taps &&
           problem.is_planar() && problem.x.has_adjacent_channels() &&
           (std::is_integral_v<X> || (w.dtype == DType::f32 && !problem.carried));
  }

  explicit Depthwise(const Problem& problem)
      : rows(problem, height), columns(problem, width), problem_(problem) {
    std::fill_n(border_, Sums<X>::most_channels, static_cast<X>(problem.x_zero_point));
    uintptr_t* place = inner_places_;
    for (ptrdiff_t j = 0; j < rows.taps; ++j) {
      for (ptrdiff_t i = 0; i < columns.taps; ++i)
        *place++ = offset_of(j * rows.dilation, i * columns.dilation);
    }
  }

  // Returns how many channels from `first` on it takes together.
  ptrdiff_t take_channels(ptrdiff_t first) {
    const ptrdiff_t taps = rows.taps * columns.taps;
    const ptrdiff_t fitting =
        std::min(capacity / taps / fewest_channels * fewest_channels, Sums<X>::most_channels);
    const auto channels =
        static_cast<ptrdiff_t>(std::min<int64_t>(problem_.y.channels - first, fitting));
    first_ = first;
    weights_ = {values_, taps,
                (channels + fewest_channels - 1) / fewest_channels * fewest_channels};
    if (channels < weights_.pitch) std::fill_n(values_, taps * weights_.pitch, 0);
    if (sizeof(X) == 1 && problem_.w.dtype == DType::i8) {
      transpose<std::conditional_t<sizeof(X) == 1, int8_t, X>>(channels);
    } else {
      transpose<X>(channels);
    }
    return channels;
  }

  void take_plane(const PerAxis& plane) {
    const Image& x = problem_.x;
    image_ = reinterpret_cast<uintptr_t>(x.data) +
             static_cast<uintptr_t>(plane[batch] * x.stride[batch] +
                                    problem_.input_of(first_) * x.channel_stride);
  }

  void accumulate(const Block& block, bool /*resumes*/, Sums<X>& sums) {
#pragma GCC unroll 1
    for (int p = 0; p < block.count; ++p) {
      const Pixel& pixel = block.pixels[p];
      const uintptr_t corner = image_ + offset_of(pixel.top, pixel.left);
      const bool is_inner = rows.holds_window(pixel.top) && columns.holds_window(pixel.left);
      multiply_taps(corner, is_inner ? inner_places_ : padded_places(pixel, corner), weights_,
                    sums.offsets, sums.of(p));
    }
  }

  const Direction rows, columns;

 private:
  // Addresses are unsigned numbers here, because the corner of a window may lie outside the image.
  uintptr_t offset_of(ptrdiff_t row, ptrdiff_t column) const {
    return static_cast<uintptr_t>(row) * static_cast<uintptr_t>(rows.x_stride) +
           static_cast<uintptr_t>(column) * static_cast<uintptr_t>(columns.x_stride);
  }

  [[gnu::noinline]] const uintptr_t* padded_places(const Pixel& pixel, uintptr_t corner) {
    const uintptr_t border = reinterpret_cast<uintptr_t>(border_) - corner;
    const ptrdiff_t taps = columns.taps, lines = rows.taps;
    for (ptrdiff_t tap = 0; tap < lines * taps; ++tap) padded_places_[tap] = inner_places_[tap];
#pragma GCC unroll 1
    for (ptrdiff_t j = 0; j < lines; ++j) {
      if (!rows.is_inside(pixel.top + j * rows.dilation))
        std::fill_n(padded_places_ + j * taps, taps, border);
    }
#pragma GCC unroll 1
    for (ptrdiff_t i = 0; i < taps; ++i) {
      if (columns.is_inside(pixel.left + i * columns.dilation)) continue;
#pragma GCC unroll 1
      for (ptrdiff_t j = 0; j < lines; ++j) padded_places_[j * taps + i] = border;
    }
    return padded_places_;
  }

  template <class W>
  void transpose(ptrdiff_t channels) {
    const Filters& w = problem_.w;
    const lamina_quantization& scales = w.quantization;
    const auto pitch = static_cast<ptrdiff_t>(w.output_stride);
    const bool has_many_zero_points = scales.count > 1 && scales.zero_points != nullptr;
    const auto shared = static_cast<Centred<X>>(has_many_zero_points ? 0 : w.zero_point(0));
    Centred<X>* __restrict to = values_;
    for (ptrdiff_t j = 0; j < rows.taps; ++j) {
      for (ptrdiff_t i = 0; i < columns.taps; ++i, to += weights_.pitch) {
        const W* __restrict tap = static_cast<const W*>(w.data) + first_ * pitch +
                                  j * w.tap_stride[height] + i * w.tap_stride[width];
        gather_weights(tap, pitch, channels, shared, to);
        for (ptrdiff_t c = 0; has_many_zero_points && c < channels; ++c)
          to[c] -= static_cast<Centred<X>>(scales.zero_points[first_ + c]);
      }
    }
  }

  const Problem& problem_;
  ptrdiff_t first_ = 0;
  uintptr_t image_ = 0;
  TapWeights<X> weights_{};
  uintptr_t inner_places_[most_taps], padded_places_[most_taps];
  X border_[Sums<X>::most_channels];
  alignas(16) Centred<X> values_[capacity];
};

}  // namespace lamina::kernels::in_place
