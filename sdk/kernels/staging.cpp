#include "kernels/staging.hpp"

#include <cstring>
#include <utility>

namespace lamina::kernels {
namespace {

// Copies as the micro-kernels do, from channels that are not adjacent.
template <class From, class To>
void gather(const Lines& job, ptrdiff_t channel_stride) {
  To padding;
  std::memcpy(&padding, &job.padding, sizeof padding);
  constexpr ptrdiff_t element_bytes = sizeof(To);
  To* to = reinterpret_cast<To*>(job.to);
  for (ptrdiff_t line = 0; line < job.lines.count; ++line) {
    to = std::fill_n(to, job.before / element_bytes, padding);
    for (ptrdiff_t pixel = 0; pixel < job.runs.count;
         ++pixel, to += job.run_pitch / element_bytes) {
      const uint8_t* from = job.from + line * job.lines.pitch + pixel * job.runs.pitch;
      for (ptrdiff_t c = 0; c < job.length / ptrdiff_t{sizeof(From)}; ++c) {
        From value;
        std::memcpy(&value, from + c * channel_stride, sizeof value);
        to[c] = static_cast<To>(std::is_same_v<To, int8_t> ? value - 128 : value);
      }
    }
    to = std::fill_n(to, job.after / element_bytes, padding);
  }
}

void gather(const Image& x, DType dtype, const Lines& job) {
  const auto stride = static_cast<ptrdiff_t>(x.channel_stride);
  if (dtype == DType::f32) return gather<float, float>(job, stride);
  if (x.dtype == DType::i16) return gather<int16_t, int16_t>(job, stride);
  if (dtype == DType::i16) return gather<uint8_t, int16_t>(job, stride);
  if (dtype == DType::i8) return gather<uint8_t, int8_t>(job, stride);
  gather<uint8_t, uint8_t>(job, stride);
}

// `count` indices of an axis that lie `step` apart, from `first` on.
struct Indices {
  // Returns how many of them lie below `limit`.
  int64_t below(int64_t limit) const {
    if (limit <= first) return 0;
    return std::min(count, step == 1 ? limit - first : ceil_div(limit - first, step));
  }

  int64_t first, step, count;
};

// Copies some rows and columns of a plane of the input, with their padding. `plane` is null if it
// lies in the padding. It returns the end of what it has written.
uint8_t* copy_plane(const Problem& problem, const MicroKernels& kernels, const uint8_t* plane,
                    const Indices& rows, const Indices& columns, const Staging::Channels& channels,
                    uint8_t* to) {
  const Image& x = problem.x;
  const int64_t pixel_bytes = channels.pitch * size_of(channels.dtype);
  const int64_t line_bytes = columns.count * pixel_bytes,
                line_elements = columns.count * channels.pitch;
  const int64_t left = columns.below(0), right = columns.below(x.extent[width]);
  const int64_t top = rows.below(0);
  const int64_t bottom = plane == nullptr || left == right ? top : rows.below(x.extent[height]);
  fill_with_border(problem, channels.dtype, to, top * line_elements);
  if (top < bottom) {
    Lines job{plane + (rows.first + top * rows.step) * x.stride[height] +
                  (columns.first + left * columns.step) * x.stride[width] +
                  channels.first * x.channel_stride,
              series(bottom - top, rows.step * x.stride[height]),
              series(right - left, columns.step * x.stride[width]),
              static_cast<ptrdiff_t>(channels.count * size_of(x.dtype)),
              to + top * line_bytes,
              static_cast<ptrdiff_t>(pixel_bytes),
              static_cast<ptrdiff_t>(left * pixel_bytes),
              static_cast<ptrdiff_t>((columns.count - right) * pixel_bytes),
              border_bits(problem, channels.dtype)};
    if (!x.has_adjacent_channels()) {
      gather(x, channels.dtype, job);
    } else {
      if (channels.pitch == channels.count && job.runs.pitch == job.length) {
        job.length *= job.runs.count;
        job.run_pitch *= std::exchange(job.runs.count, 1);
      }
      (channels.dtype == x.dtype     ? kernels.copy
       : channels.dtype == DType::i8 ? kernels.copy_as_int8
                                     : kernels.copy_as_int16)(job);
    }
  }
  fill_with_border(problem, channels.dtype, to + bottom * line_bytes,
                   (rows.count - bottom) * line_elements);
  return to + rows.count * line_bytes;
}

}  // namespace

Staging::Staging(const Problem& whole, const PerAxis& block)
    : size_(whole.w.size), stride_(whole.stride), dilation_(whole.dilation) {
  for (int axis = depth; axis < axis_count; ++axis) {
    // With a single tap, a tile's block may be longer than this one, and must still skip the gaps.
    const int64_t length = whole.w.taps() == 1 ? std::max<int64_t>(block[axis], 2) : block[axis];
    is_unrolled_[axis] = size_[axis] * length < whole.span(axis, length);
  }
}

PerAxis Staging::extents(const PerAxis& block) const {
  PerAxis extents;
  for (int axis = batch; axis < axis_count; ++axis) {
    extents[axis] = is_unrolled_[axis] ? size_[axis] * block[axis]
                                       : (block[axis] - 1) * stride_[axis] +
                                             (size_[axis] - 1) * dilation_[axis] + 1;
  }
  return extents;
}

void Staging::find_strides(const PerAxis& block, int64_t pixel_bytes, PerAxis& of_pixels,
                           PerAxis& of_taps) const {
  const PerAxis extent = extents(block);
  for (int axis = width; axis >= batch; pixel_bytes *= extent[axis--]) {
    of_pixels[axis] = pixel_bytes * (is_unrolled_[axis] ? 1 : stride_[axis]);
    of_taps[axis] = pixel_bytes * (is_unrolled_[axis] ? block[axis] : dilation_[axis]);
  }
}

void Staging::copy(const Problem& problem, const MicroKernels& kernels, const PerAxis& first,
                   const PerAxis& block, const Channels& channels, uint8_t* to) const {
  // One call copies the rows and the columns of one tap of an unrolled axis, and all of any other.
  // But where a line holds several taps, the lines go one by one, to keep the order of the copy.
  const PerAxis extent = extents(block);
  PerAxis together{1, 1, 1, is_unrolled_[width] ? block[width] : extent[width]};
  if (together[width] == extent[width])
    together[height] = is_unrolled_[height] ? block[height] : extent[height];
  const auto indices = [&](int axis, int64_t index) -> Indices {
    const int64_t origin = first[axis] * stride_[axis] - problem.pad[axis];
    if (!is_unrolled_[axis]) return {origin + index, 1, together[axis]};
    return {origin + index % block[axis] * stride_[axis] + index / block[axis] * dilation_[axis],
            stride_[axis], together[axis]};
  };
  PerAxis at{};
  do {
    const int64_t image = indices(batch, at[batch]).first, layer = indices(depth, at[depth]).first;
    const bool is_inside = layer >= 0 && layer < problem.x.extent[depth];
    to = copy_plane(problem, kernels, is_inside ? problem.x.at({image, layer, 0, 0}) : nullptr,
                    indices(height, at[height]), indices(width, at[width]), channels, to);
  } while (advance(at, extent, together));
}

}  // namespace lamina::kernels
