// Depthwise convolution in one or two dimensions. The input is read where it lies, and a tap in the
// padding reads a pixel of zero points instead. The few weights of a block's channels are
// transposed into a buffer, so that a vector holds one tap of several channels.
#pragma once

#include "kernels/in_place/micro_kernels.hpp"
#include "kernels/in_place/plane.hpp"

namespace lamina::kernels::in_place {

template <class X>
class Depthwise {
  // The type of a weight less its zero point. Signed bytes without one stay bytes.
  using Centred = std::conditional_t<sizeof(X) == 1, int16_t,
                                     std::conditional_t<sizeof(X) == 2, int32_t, float>>;
  // The buffer holds 3 x 3 taps of 64 channels of bytes.
  static constexpr ptrdiff_t buffer_bytes = sizeof(X) == 1 ? 576 : 1152;
  static constexpr ptrdiff_t fewest_channels = 8, most_taps = 49;

 public:
  using Input = X;

  static bool suits(const Problem& problem) {
    const Filters& w = problem.w;
    return problem.group_outputs == 1 && w.inputs == 1 && w.taps() > 0 && w.taps() <= most_taps &&
           w.taps() * fewest_channels <= capacity(keeps_bytes(problem)) && problem.is_planar() &&
           problem.x.has_adjacent_channels() &&
           (std::is_integral_v<X> || (w.dtype == DType::f32 && !problem.carried));
  }

  explicit Depthwise(const Problem& problem)
      : rows(problem, height),
        columns(problem, width),
        problem_(problem),
        keeps_bytes_(keeps_bytes(problem)),
        taps_(rows.taps * columns.taps) {
    std::fill_n(border_, Sums<X>::most_channels, static_cast<X>(problem.x_zero_point));
    for (ptrdiff_t j = 0; j < rows.taps; ++j) {
      for (ptrdiff_t i = 0; i < columns.taps; ++i)
        inner_places_[tap_at(j, i)] = offset_of(j * rows.dilation, i * columns.dilation);
    }
  }

  // Returns how many channels from `first` on it takes together.
  ptrdiff_t take_channels(ptrdiff_t first) {
    const ptrdiff_t fitting = std::min(
        capacity(keeps_bytes_) / taps_ / fewest_channels * fewest_channels, Sums<X>::most_channels);
    const auto channels =
        static_cast<ptrdiff_t>(std::min<int64_t>(problem_.y.channels - first, fitting));
    first_ = first;
    pitch_ = (channels + fewest_channels - 1) / fewest_channels * fewest_channels;
    if (channels < pitch_) std::memset(centred_, 0, sizeof centred_);
    if constexpr (sizeof(X) == 1) {
      if (keeps_bytes_) {
        transpose<int8_t>(channels, reinterpret_cast<int8_t*>(centred_));
      } else if (problem_.w.dtype == DType::i8) {
        transpose<int8_t>(channels, centred_);
      } else {
        transpose<uint8_t>(channels, centred_);
      }
    } else {
      transpose<X>(channels, centred_);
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
      const Window window = window_of(pixel, corner);
      if constexpr (sizeof(X) == 1) {
        if (keeps_bytes_) {
          const int8_t* bytes = reinterpret_cast<const int8_t*>(centred_) + window.first_weight;
          multiply_taps(corner, window.places, TapWeights<int8_t>{bytes, window.taps, pitch_},
                        sums.offsets, sums.of(p));
          continue;
        }
      }
      multiply_taps(corner, window.places,
                    TapWeights<Centred>{centred_ + window.first_weight, window.taps, pitch_},
                    sums.offsets, sums.of(p));
    }
  }

  const Direction rows, columns;

 private:
  struct Window {
    const uintptr_t* places;
    ptrdiff_t taps, first_weight;
  };

  static bool keeps_bytes(const Problem& problem) {
    return sizeof(X) == 1 && problem.w.dtype == DType::i8 && !has_zero_points(problem.w);
  }
  static ptrdiff_t capacity(bool keeps_bytes) {
    return buffer_bytes / (keeps_bytes ? 1 : ptrdiff_t{sizeof(Centred)});
  }

  // Addresses are unsigned numbers here, because the corner of a window may lie outside the image.
  uintptr_t offset_of(ptrdiff_t row, ptrdiff_t column) const {
    return static_cast<uintptr_t>(row) * static_cast<uintptr_t>(rows.x_stride) +
           static_cast<uintptr_t>(column) * static_cast<uintptr_t>(columns.x_stride);
  }

  // Floats must be added in the filter's order. Integers go column by column, so that the taps
  // beside the image are the first or the last ones.
  ptrdiff_t tap_at(ptrdiff_t line, ptrdiff_t column) const {
    return std::is_integral_v<X> ? column * rows.taps + line : line * columns.taps + column;
  }

  [[gnu::always_inline]] Window window_of(const Pixel& pixel, uintptr_t corner) {
    if (rows.holds_window(pixel.top)) {
      if (columns.holds_window(pixel.left)) return {inner_places_, taps_, 0};
      // After a ReLU the zero point is 0, and then the taps in the padding can be left out.
      if (std::is_integral_v<X> && border_[0] == 0) {
        ptrdiff_t left = pixel.left, count = columns.taps;
        const ptrdiff_t first = columns.clip(left, count) * rows.taps;
        if (count > 0) return {inner_places_ + first, count * rows.taps, first * pitch_};
      }
    }
    return {padded_places(pixel, corner), taps_, 0};
  }

  [[gnu::noinline]] const uintptr_t* padded_places(const Pixel& pixel, uintptr_t corner) {
    const uintptr_t border = reinterpret_cast<uintptr_t>(border_) - corner;
    const ptrdiff_t taps = columns.taps, lines = rows.taps;
    for (ptrdiff_t tap = 0; tap < lines * taps; ++tap) padded_places_[tap] = inner_places_[tap];
    const ptrdiff_t line_pitch = tap_at(1, 0), column_pitch = tap_at(0, 1);
    const auto pad = [&](ptrdiff_t first, ptrdiff_t pitch, ptrdiff_t count) {
      for (; count > 0; --count, first += pitch) padded_places_[first] = border;
    };
    for (ptrdiff_t j = 0; j < lines; ++j) {
      if (!rows.is_inside(pixel.top + j * rows.dilation)) pad(j * line_pitch, column_pitch, taps);
    }
    for (ptrdiff_t i = 0; i < taps; ++i) {
      if (!columns.is_inside(pixel.left + i * columns.dilation))
        pad(i * column_pitch, line_pitch, lines);
    }
    return padded_places_;
  }

  template <class W, class T>
  void transpose(ptrdiff_t channels, T* buffer) const {
    const Filters& w = problem_.w;
    const auto pitch = static_cast<ptrdiff_t>(w.output_stride);
    const auto line_stride = static_cast<ptrdiff_t>(w.tap_stride[height]);
    const auto column_stride = static_cast<ptrdiff_t>(w.tap_stride[width]);
    const int32_t* zero_points =
        sizeof(T) > 1 && w.quantization.count > 1 ? w.quantization.zero_points : nullptr;
    const auto shared = static_cast<T>(zero_points ? 0 : w.zero_point(0));
    const W* filters = static_cast<const W*>(w.data) + first_ * pitch;
    for (ptrdiff_t j = 0; j < rows.taps; ++j) {
      for (ptrdiff_t i = 0; i < columns.taps; ++i) {
        T* to = buffer + tap_at(j, i) * pitch_;
        gather_weights(filters + j * line_stride + i * column_stride, pitch, channels, shared, to);
        for (ptrdiff_t c = 0; zero_points && c < channels; ++c)
          to[c] -= static_cast<T>(zero_points[first_ + c]);
      }
    }
  }

  const Problem& problem_;
  bool keeps_bytes_;
  ptrdiff_t taps_, first_ = 0, pitch_ = 0;
  uintptr_t image_ = 0;
  uintptr_t inner_places_[most_taps], padded_places_[most_taps];
  X border_[Sums<X>::most_channels];
  Centred centred_[buffer_bytes / sizeof(Centred)];
};

}  // namespace lamina::kernels::in_place
