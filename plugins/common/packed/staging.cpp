#include "common/packed/staging.hpp"

#include <algorithm>

namespace lamina::packed {
namespace {

template <class From, class To>
void copy_run(const From* __restrict from, int64_t stride, int64_t count, To offset,
              To* __restrict to) {
  const auto convert = [=](From value) {
    if constexpr (sizeof(From) == 1) return static_cast<To>(value - offset);
    return static_cast<To>(value);
  };
  if (stride == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = convert(from[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = convert(from[i * stride]);
  }
}

template <class From, class To>
void stage_as(const Pixels& pixels, const Dims& begin, const Dims& extent, To* to) {
  const int last = extent.size() - 1;
  const int64_t channels = pixels.channels, width = extent[last], stride = pixels.stride[last];
  const int64_t first = std::clamp<int64_t>(-begin[last], 0, width);
  const int64_t end = std::clamp<int64_t>(pixels.extent[last] - begin[last], first, width);
  const auto zero_point = static_cast<To>(pixels.zero_point);
  const To border = sizeof(From) == 1 ? 0 : zero_point;
  const bool is_dense = pixels.channel_stride == 1 && stride == channels;
  for_each_index(extent.slice(0, last), [&](const Dims& index) {
    bool is_inside = first < end;
    int64_t offset = (begin[last] + first) * stride;
    for (int axis = 0; axis < last; ++axis) {
      const int64_t at = begin[axis] + index[axis];
      is_inside = is_inside && at >= 0 && at < pixels.extent[axis];
      offset += at * pixels.stride[axis];
    }
    To* row = to;
    to += width * channels;
    if (!is_inside) return std::fill(row, to, border);
    std::fill(row, row + first * channels, border);
    std::fill(row + end * channels, to, border);
    const From* from = static_cast<const From*>(pixels.data) + offset;
    if (is_dense)
      return copy_run(from, 1, (end - first) * channels, zero_point, row + first * channels);
    for (int64_t x = first; x < end; ++x, from += stride) {
      copy_run(from, pixels.channel_stride, channels, zero_point, row + x * channels);
    }
  });
}

}  // namespace

bool is_worth_staging(const Dims& staged, const Dims& input, const Dims& output, int64_t taps) {
  const auto count = [](const Dims& extent) {
    double product = 1;
    for (const int64_t each : extent) product *= static_cast<double>(each);
    return product;
  };
  return count(staged) <=
         4 * (count(input) + count(output) * static_cast<double>(std::min<int64_t>(taps, 64))) +
             4096;
}

Pixels image_of(const lamina_view& view, int64_t image, int64_t first_channel, int64_t channels) {
  const DType dtype{view.dtype};
  const int64_t offset = image * view.stride[0] + first_channel * view.stride[1];
  return {dtype,
          static_cast<const std::byte*>(view.data) + offset * size_of(dtype),
          View<const std::byte>(view).zero_point(),
          channels,
          view.stride[1],
          Dims::of(view.extent + 2, view.rank - 2),
          Dims::of(view.stride + 2, view.rank - 2)};
}

void stage(const Pixels& pixels, const Dims& begin, const Dims& extent, std::byte* to) {
  switch (pixels.dtype) {
    case DType::u8: return stage_as<uint8_t>(pixels, begin, extent, reinterpret_cast<int16_t*>(to));
    case DType::i16:
      return stage_as<int16_t>(pixels, begin, extent, reinterpret_cast<int16_t*>(to));
    default: return stage_as<float>(pixels, begin, extent, reinterpret_cast<float*>(to));
  }
}

}  // namespace lamina::packed
