#include "core/graph/image_fit.hpp"

#include <algorithm>
#include <cmath>

namespace lamina::core {
namespace {

using Resize = Preprocessing::Resize;

// Returns side * to / from, rounded, and at least 1.
int64_t scaled_side(int64_t side, int64_t to, int64_t from) {
  return std::max<int64_t>((2 * side * to + from) / (2 * from), 1);
}

ImageFit stretched(const Rect& source, int64_t height, int64_t width) {
  return {{source.top, source.height, height}, {source.left, source.width, width}};
}

ImageFit letterboxed(const Preprocessing& how, const Rect& source, int64_t height, int64_t width) {
  const bool is_wider = source.width * height > width * source.height;
  ImageFit fit =
      stretched(source, is_wider ? scaled_side(source.height, width, source.width) : height,
                is_wider ? width : scaled_side(source.width, height, source.height));
  if (how.anchor == Preprocessing::Anchor::center) {
    fit.rows.offset = (height - fit.rows.resized) / 2;
    fit.columns.offset = (width - fit.columns.resized) / 2;
  }
  return fit;
}

// Resizes and crops as torchvision does, which rounds the crop's offset to even when it ends in a
// half.
ImageFit cropped(const Preprocessing& how, const Rect& source, int64_t height, int64_t width) {
  const int64_t shorter = std::min(source.height, source.width);
  const bool keeps_aspect = how.crop_width == 0;
  const int64_t rows = keeps_aspect ? source.height * how.crop_height / shorter : how.crop_height;
  const int64_t columns = keeps_aspect ? source.width * how.crop_height / shorter : how.crop_width;
  ImageFit fit = stretched(source, std::max(rows, height), std::max(columns, width));
  fit.rows.offset = -std::llrint(static_cast<double>(fit.rows.resized - height) / 2);
  fit.columns.offset = -std::llrint(static_cast<double>(fit.columns.resized - width) / 2);
  return fit;
}

// Resizes and crops as TI's test bench does. That halves the two sizes before it subtracts them. To
// keep the aspect ratio, it stretches the size along the image's longer side, in floats, and
// truncates the result.
ImageFit tidl_cropped(const Preprocessing& how, const Rect& source, int64_t height, int64_t width) {
  auto rows = static_cast<float>(how.crop_height), columns = static_cast<float>(how.crop_width);
  const float aspect = static_cast<float>(source.width) / static_cast<float>(source.height);
  if (how.resize == Resize::tidl_aspect && aspect > 1) columns *= aspect;
  if (how.resize == Resize::tidl_aspect && aspect < 1) rows /= aspect;
  ImageFit fit = stretched(source, std::max(static_cast<int64_t>(rows), height),
                           std::max(static_cast<int64_t>(columns), width));
  fit.rows.offset = height / 2 - fit.rows.resized / 2;
  fit.columns.offset = width / 2 - fit.columns.resized / 2;
  return fit;
}

// The central seven eighths of each side.
Rect central_part(const Rect& source) {
  const auto kept = [](int64_t side) { return std::max<int64_t>(side * 7 / 8, 1); };
  const int64_t width = kept(source.width), height = kept(source.height);
  return {source.left + source.width / 2 - width / 2, source.top + source.height / 2 - height / 2,
          width, height};
}

}  // namespace

float AxisFit::to_source(float coordinate) const {
  const auto pixels = static_cast<double>(size);
  const double inside = (coordinate - static_cast<double>(offset)) * pixels / resized;
  return static_cast<float>(static_cast<double>(begin) + std::clamp(inside, 0.0, pixels));
}

void ImageFit::map_box(float* box) const {
  for (int i = 0; i < 4; ++i) box[i] = (i % 2 == 0 ? columns : rows).to_source(box[i]);
}

ImageFit fit_of(const Preprocessing& how, const Rect& source, int64_t height, int64_t width) {
  switch (how.resize) {
    case Resize::letterbox: return letterboxed(how, source, height, width);
    case Resize::crop: return cropped(how, source, height, width);
    case Resize::tidl_crop:
    case Resize::tidl_aspect: return tidl_cropped(how, source, height, width);
    case Resize::tidl_central: return stretched(central_part(source), height, width);
    default: return stretched(source, height, width);
  }
}

ImageFit fit_to_input(const Preprocessing& how, const Rect& source, int64_t height, int64_t width) {
  if (!how.scales_frames() || how.resize == Resize::letterbox)
    return fit_of(how, source, height, width);
  const bool keeps_aspect =
      how.resize == Resize::tidl_aspect || (how.resize == Resize::crop && how.crop_width == 0);
  if (!keeps_aspect) return stretched(source, height, width);
  // The model will cut its centre by the frame's shorter side, so the picture's is made as long.
  const int64_t to = std::min(height, width), from = std::min(source.height, source.width);
  ImageFit fit =
      stretched(source, scaled_side(source.height, to, from), scaled_side(source.width, to, from));
  fit.rows.offset = (height - fit.rows.resized) / 2;
  fit.columns.offset = (width - fit.columns.resized) / 2;
  return fit;
}

}  // namespace lamina::core
