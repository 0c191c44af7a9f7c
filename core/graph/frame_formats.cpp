#include "core/graph/frame_formats.hpp"

namespace lamina::core {
namespace {

using PixelFormat = Preprocessing::Format;

bool is_420(PixelFormat format) {
  return format == PixelFormat::nv12 || format == PixelFormat::nv21 || format == PixelFormat::i420;
}
bool is_422(PixelFormat format) {
  return format == PixelFormat::yuyv || format == PixelFormat::uyvy;
}
bool has_alpha(PixelFormat format) {
  return format == PixelFormat::rgba || format == PixelFormat::bgra;
}

}  // namespace

const char* name_of(PixelFormat format) {
  constexpr const char* names[] = {"none", "rgb",  "bgr",  "planar", "nv12", "nv21",
                                   "i420", "yuyv", "uyvy", "rgba",   "bgra"};
  return names[static_cast<int>(format)];
}

bool is_yuv(PixelFormat format) { return is_420(format) || is_422(format); }
bool is_encoded(PixelFormat format) { return is_yuv(format) || has_alpha(format); }

Dims frame_shape(PixelFormat format, const Dims& images) {
  if (format == PixelFormat::planar) return images;
  if (is_420(format)) return {images[0], images[2] / 2 * 3, images[3]};
  return {images[0], images[2], images[3], is_422(format) ? 2 : has_alpha(format) ? 4 : 3};
}

std::optional<Dims> images_in(PixelFormat format, const Dims& frame) {
  if (format == PixelFormat::none || frame.size() != (is_420(format) ? 3 : 4)) return {};
  if (format == PixelFormat::planar) return frame;
  const Dims images{frame[0], 3, is_420(format) ? frame[1] / 3 * 2 : frame[1], frame[2]};
  if (frame_shape(format, images) != frame || (is_yuv(format) && images[3] % 2 != 0)) return {};
  return images;
}

int FramePlanes::find(int64_t offset, const Dims& shape) const {
  for (int index = 0; index < count; ++index) {
    if (planes[index].offset == offset && planes[index].shape == shape) return index;
  }
  return -1;
}

FramePlanes frame_planes(PixelFormat format, const Dims& frame, const Dims& strides) {
  const std::optional<Dims> images = images_in(format, frame);
  FramePlanes found;
  if (!images || (*images)[1] > FramePlanes::most) return found;
  const auto add = [&](const FramePlane& plane) { found.planes[found.count++] = plane; };
  const int64_t batch = (*images)[0], height = (*images)[2], width = (*images)[3];
  if (format == PixelFormat::planar) {
    for (int64_t c = 0; c < frame[1]; ++c)
      add({{batch, height, width, 1}, c * strides[1], {strides[0], strides[2], strides[3], 1}});
  } else if (!is_420(format)) {
    add({frame, 0, strides});
  } else {
    const int64_t image = strides[0], row = strides[1], column = strides[2];
    add({{batch, height, width, 1}, 0, {image, row, column, 1}});
    if (format != PixelFormat::i420) {
      add({{batch, height / 2, width / 2, 2}, height * row, {image, row, 2 * column, column}});
      return found;
    }
    for (const int64_t quarters : {4, 5}) {
      add({{batch, height / 2, width / 2, 1},
           height * width / 4 * quarters * column,
           {image, width / 2 * column, column, 1}});
    }
  }
  return found;
}

}  // namespace lamina::core
