// Any convolution, by im2col. The windows of a block are copied into the order in which the filters
// are stored, so that those can be read where they lie. A window that is longer than the buffer is
// taken in chunks.
//
// No instruction multiplies unsigned bytes by signed ones, so for signed weights the copy flips the
// inputs' top bit. That only moves their zero point.
#pragma once

#include "kernels/in_place/micro_kernels.hpp"
#include "kernels/in_place/plane.hpp"

namespace lamina::kernels::in_place {

template <class X>
class Gemm {
  using Sum = typename Sums<X>::Sum;
  static constexpr ptrdiff_t capacity = Windows<X>::capacity, step = Windows<X>::step;

 public:
  using Input = X;

  explicit Gemm(const Problem& problem)
      : rows(problem, height),
        columns(problem, width),
        problem_(problem),
        inputs_(static_cast<ptrdiff_t>(problem.w.inputs)),
        layers_(static_cast<ptrdiff_t>(problem.w.size[depth])),
        filter_pitch_(static_cast<ptrdiff_t>(problem.w.output_stride)),
        flip_(problem.w.dtype == DType::i8 ? 0x80 : 0),
        border_(flipped(static_cast<X>(problem.x_zero_point), flip_)) {
    const Filters& w = problem.w;
    has_zero_points_ = std::is_integral_v<X> && has_zero_points(w);
    has_products_ = w.inputs > 0 && w.taps() > 0;
    if (!has_products_) return;
    // A chunk is a run of a filter's weights, so it is cut on one axis and whole on those within.
    most_columns_ = std::min(columns.taps, capacity);
    most_lines_ = std::clamp<ptrdiff_t>(capacity / columns.taps, 1, rows.taps);
    if (layers_ == 1 && rows.taps * columns.taps <= capacity) {
      most_inputs_ = capacity / (rows.taps * columns.taps);
      if (most_inputs_ > 16 && most_inputs_ < inputs_) most_inputs_ -= most_inputs_ % 16;
    }
    is_one_chunk_ = most_inputs_ >= inputs_ && w.taps() == most_lines_ * most_columns_;
    const auto follows = [](int64_t extent, int64_t stride, int64_t inner) {
      return extent == 1 || stride == inner;
    };
    reads_in_place_ =
        follows(columns.taps, w.tap_stride[width], 1) &&
        follows(rows.taps, w.tap_stride[height], columns.taps) &&
        follows(std::min(inputs_, most_inputs_), w.input_stride, w.taps()) &&
        (std::is_integral_v<X> || (w.dtype == DType::f32 && w.quantization.zero_points == nullptr));
  }

  // Returns how many channels from `first` on it takes together.
  ptrdiff_t take_channels(ptrdiff_t first) {
    first_ = first;
    channels_ = static_cast<ptrdiff_t>(
        std::min<int64_t>(problem_.rest_of_group(first), Sums<X>::most_channels));
    return channels_;
  }

  void take_plane(const PerAxis& plane) {
    plane_ = plane;
    if (!is_one_chunk_) return;
    first_chunk_ = chunk_at(0, 0, 0, 0);
    write_zeros(first_chunk_);
  }

  void accumulate(const Block& block, bool resumes, Sums<X>& sums) {
    if (is_one_chunk_) return add_chunk(first_chunk_, block, resumes, sums);
    accumulate_chunks(block, resumes, sums);
  }

  const Direction rows, columns;

 private:
  struct Chunk {
    const uint8_t* image;    // Its first channel, or null if its layer of a 3-D window is padding.
    const uint8_t* weights;  // Its first weight in the first filter.
    ptrdiff_t top, left;     // Its first tap, in pixels from that of the window.
    Taps taps;
    ptrdiff_t length, steps;
    bool is_one_pixel;
  };

  [[gnu::noinline]] Chunk chunk_at(ptrdiff_t input, ptrdiff_t layer, ptrdiff_t line,
                                   ptrdiff_t column) const {
    const Problem& problem = problem_;
    const Filters& w = problem.w;
    const int64_t z = plane_[depth] * problem.stride[depth] + layer * problem.dilation[depth] -
                      problem.pad[depth];
    const auto channel_stride = static_cast<ptrdiff_t>(problem.x.channel_stride);
    const uint8_t* image = nullptr;
    if (z >= 0 && z < problem.x.extent[depth]) {
      image = problem.x.at({plane_[batch], z, 0, 0}) +
              (problem.input_of(first_) + input) * channel_stride;
    }
    const int64_t weight = first_ * w.output_stride + input * w.input_stride +
                           dot({0, layer, line, column}, w.tap_stride);
    const ptrdiff_t channels = std::min(most_inputs_, inputs_ - input),
                    lines = std::min(most_lines_, rows.taps - line),
                    taps = std::min(most_columns_, columns.taps - column);
    return {
        image,
        static_cast<const uint8_t*>(w.data) + weight * size_of(w.dtype),
        line * rows.dilation,
        column * columns.dilation,
        {channels, lines, taps, channels == 1 ? ptrdiff_t{sizeof(X)} : channel_stride,
         rows.dilation * rows.x_stride, columns.dilation * columns.x_stride, lines * taps, taps},
        channels * lines * taps,
        (channels * lines * taps + step - 1) / step,
        lines * taps == 1 && problem.x.has_adjacent_channels()};
  }

  // Writes the zeros that follow the chunk in each window. Copying the taps leaves them alone.
  void write_zeros(const Chunk& chunk) {
    for (int p = 0; p < block_pixels; ++p)
      std::fill_n(windows_.of(p) + (chunk.steps - 1) * step, step, X{});
  }

  [[gnu::noinline]] void accumulate_chunks(const Block& block, bool resumes, Sums<X>& sums) {
    for (ptrdiff_t input = 0; has_products_ && input < inputs_; input += most_inputs_) {
      for (ptrdiff_t layer = 0; layer < layers_; ++layer) {
        for (ptrdiff_t line = 0; line < rows.taps; line += most_lines_) {
          for (ptrdiff_t column = 0; column < columns.taps; column += most_columns_) {
            const Chunk chunk = chunk_at(input, layer, line, column);
            write_zeros(chunk);
            add_chunk(chunk, block, std::exchange(resumes, true), sums);
          }
        }
      }
    }
    for (int p = 0; p < block.count && !resumes; ++p)
      std::copy_n(sums.offsets, channels_, sums.of(p));
  }

  [[gnu::noinline]] void add_chunk(const Chunk& chunk, const Block& block, bool resumes,
                                   Sums<X>& sums) {
    if (chunk.image != nullptr && is_inner_run(block, rows, columns)) {
      copy_windows(chunk, block.pixels[0], block_pixels, windows_.of(0));
    } else {
#pragma GCC unroll 1
      for (int p = 0; p < block.count; ++p) copy_any_window(chunk, block.pixels[p], windows_.of(p));
    }
    if constexpr (sizeof(X) == 1) {
      if (flip_ != 0) return add_products<int8_t>(chunk, block.count, resumes, sums);
    }
    add_products<X>(chunk, block.count, resumes, sums);
  }

  // Copies the windows of neighbouring pixels, which lie inside the image.
  [[gnu::always_inline]] void copy_windows(const Chunk& chunk, const Pixel& first, int count,
                                           X* to) const {
    const Corners corners{chunk.image + (first.top + chunk.top) * rows.x_stride +
                              (first.left + chunk.left) * columns.x_stride,
                          columns.stride * columns.x_stride, count};
    if (chunk.is_one_pixel) return copy_pixels(corners, chunk.length, flip_, to);
    im2col(corners, chunk.taps, flip_, to);
  }

  [[gnu::noinline]] void copy_any_window(const Chunk& chunk, const Pixel& pixel, X* to) const {
    if (chunk.image != nullptr && rows.holds_window(pixel.top) && columns.holds_window(pixel.left))
      return copy_windows(chunk, pixel, 1, to);
    fill_window(border_, chunk.length, to);
    if (pixel.top == padding_pixel.top) return;
    Taps taps = chunk.taps;
    ptrdiff_t top = pixel.top + chunk.top, left = pixel.left + chunk.left;
    to += rows.clip(top, taps.lines) * taps.line_pitch + columns.clip(left, taps.columns);
    if (chunk.image == nullptr || taps.lines == 0 || taps.columns == 0) return;
    im2col({chunk.image + top * rows.x_stride + left * columns.x_stride, 0, 1}, taps, flip_, to);
  }

  template <class W>
  void add_products(const Chunk& chunk, int count, bool resumes, Sums<X>& sums) {
    const auto* filters = reinterpret_cast<const W*>(chunk.weights);
    const ptrdiff_t paired = channels_ & ~1;
    if (!reads_in_place_) {
      add_copied_filters<W>(chunk, count, resumes, sums);
    } else if (paired > 0) {
      multiply(windows_, count, FilterPairs<W>{filters, filter_pitch_, paired, chunk.steps},
               resumes, sums, 0);
    }
    if (reads_in_place_ && paired < channels_) [[unlikely]] {
      add_pair(filters + paired * filter_pitch_, 0, paired, chunk, count, resumes, sums);
    }
    if constexpr (std::is_integral_v<X>) {
      if (has_zero_points_) subtract_zero_points<W>(chunk, count, sums);
    }
  }

  // With a pitch of zero, this takes an odd last filter twice.
  template <class W>
  [[gnu::noinline]] void add_pair(const W* filter, ptrdiff_t pitch, ptrdiff_t channel,
                                  const Chunk& chunk, int count, bool resumes, Sums<X>& sums) {
    multiply(windows_, count, FilterPairs<W>{filter, pitch, 2, chunk.steps}, resumes, sums,
             channel);
  }

  template <class W>
  [[gnu::noinline]] void add_copied_filters(const Chunk& chunk, int count, bool resumes,
                                            Sums<X>& sums) {
    W copies[2 * capacity];
    for (ptrdiff_t c = 0; c < channels_; c += 2) {
      const bool is_pair = c + 1 < channels_;
      copy_filter(chunk, c, copies);
      if (is_pair) copy_filter(chunk, c + 1, copies + capacity);
      add_pair(copies, is_pair ? capacity : 0, c, chunk, count, resumes, sums);
    }
  }

  template <class W>
  void copy_filter(const Chunk& chunk, ptrdiff_t channel, W* to) const {
    std::fill_n(to + (chunk.steps - 1) * step, step, W{});
    if constexpr (std::is_integral_v<W>) {
      // Bytes are copied alike, whatever their sign.
      copy_filter_of<X>(chunk, channel, reinterpret_cast<X*>(to));
    } else {
      switch (problem_.w.dtype) {
        case DType::i8: return copy_filter_of<int8_t>(chunk, channel, to);
        case DType::u8: return copy_filter_of<uint8_t>(chunk, channel, to);
        case DType::i16: return copy_filter_of<int16_t>(chunk, channel, to);
        default: return copy_filter_of<float>(chunk, channel, to);
      }
    }
  }

  template <class Stored>
  [[gnu::noinline]] void copy_filter_of(const Chunk& chunk, ptrdiff_t channel, X* to) const {
    const Filters& w = problem_.w;
    const Taps& taps = chunk.taps;
    const X zero_point = std::is_integral_v<X> ? 0 : static_cast<X>(w.zero_point(first_ + channel));
    const auto input_stride = static_cast<ptrdiff_t>(w.input_stride);
    const Stored* filter = reinterpret_cast<const Stored*>(chunk.weights) + channel * filter_pitch_;
    for (ptrdiff_t j = 0; j < taps.lines; ++j) {
      for (ptrdiff_t i = 0; i < taps.columns; ++i, ++to) {
        const Stored* __restrict tap = filter + j * w.tap_stride[height] + i * w.tap_stride[width];
        for (ptrdiff_t c = 0, end = taps.channels, pitch = taps.channel_pitch; c < end; ++c)
          to[c * pitch] = static_cast<X>(static_cast<X>(tap[c * input_stride]) - zero_point);
      }
    }
  }

  // The weights were multiplied with their zero point, which added that many times each input.
  template <class W>
  [[gnu::noinline]] void subtract_zero_points(const Chunk& chunk, int count, Sums<X>& sums) const {
    const lamina_quantization& scales = problem_.w.quantization;
    const ptrdiff_t channels = channels_;
    for (int p = 0; p < count; ++p) {
      int32_t inputs = 0;
      for (ptrdiff_t k = 0; k < chunk.length; ++k) inputs += static_cast<W>(windows_.of(p)[k]);
      const auto total = static_cast<Sum>(inputs);
      Sum* __restrict to = sums.of(p);
      if (scales.count > 1) {
        const int32_t* zero_points = scales.zero_points + first_;
        for (ptrdiff_t c = 0; c < channels; ++c) to[c] -= total * static_cast<Sum>(zero_points[c]);
      } else {
        const Sum surplus = total * static_cast<Sum>(scales.zero_points[0]);
        for (ptrdiff_t c = 0; c < channels; ++c) to[c] -= surplus;
      }
    }
  }

  const Problem& problem_;
  ptrdiff_t inputs_, layers_, filter_pitch_;
  ptrdiff_t most_inputs_ = 1, most_lines_ = 1, most_columns_ = 1;  // The extents of a chunk.
  ptrdiff_t first_ = 0, channels_ = 0;
  uint8_t flip_;
  X border_;
  bool has_products_, is_one_chunk_ = false, reads_in_place_ = false, has_zero_points_ = false;
  Chunk first_chunk_{};
  PerAxis plane_{};
  Windows<X> windows_;
};

}  // namespace lamina::kernels::in_place
