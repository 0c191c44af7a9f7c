#include "core/io/frame_coding.hpp"

#include "core/graph/frame_formats.hpp"

namespace lamina::core {
namespace {

using Triple = std::array<float, 3>;

// Where the three components of each pixel lie in a frame: R, G and B, or Y, U and V.
class ComponentLayout {
 public:
  ComponentLayout(Preprocessing::Format format, int64_t height, int64_t width) {
    using enum Preprocessing::Format;
    const int64_t area = height * width;
    if (format == rgba || format == bgra) {
      for (int c = 0; c < 3; ++c) parts_[c] = {format == rgba ? c : 2 - c, 4 * width, 4, 1, 1};
    } else if (format == yuyv || format == uyvy) {
      const int at = format == yuyv ? 1 : 0;
      parts_ = {
          {{1 - at, 2 * width, 2, 1, 1}, {at, 2 * width, 4, 1, 2}, {at + 2, 2 * width, 4, 1, 2}}};
    } else if (format == i420) {
      parts_ = {
          {{0, width, 1, 1, 1}, {area, width / 2, 1, 2, 2}, {area / 4 * 5, width / 2, 1, 2, 2}}};
    } else {
      const int at = format == nv12 ? 0 : 1;
      parts_ = {
          {{0, width, 1, 1, 1}, {area + at, width, 2, 2, 2}, {area + 1 - at, width, 2, 2, 2}}};
    }
  }

  int64_t index(int component, int64_t y, int64_t x) const {
    const Part& part = parts_[component];
    return part.first + y / part.rows * part.pitch + x / part.columns * part.step;
  }
  // The height and width of the blocks of pixels that share the second and third components.
  int64_t block_rows() const { return parts_[1].rows; }
  int64_t block_columns() const { return parts_[1].columns; }

 private:
  struct Part {
    int64_t first, pitch, step, rows, columns;
  };
  std::array<Part, 3> parts_{};
};

// Between RGB and a frame's components. YUV is as ITU-R BT.601 and BT.709 define it.
class ColourCoding {
 public:
  explicit ColourCoding(const Preprocessing& how) : is_yuv_(is_yuv(how.format)) {
    if (how.colour_matrix == Preprocessing::ColourMatrix::bt709) red_ = 0.2126F, blue_ = 0.0722F;
    if (how.colour_range == Preprocessing::ColourRange::full)
      black_ = 0, luma_span_ = chroma_span_ = 1;
  }

  Triple encode(const Triple& rgb) const {
    if (!is_yuv_) return rgb;
    const float luma = red_ * rgb[0] + green() * rgb[1] + blue_ * rgb[2];
    return {black_ + luma * luma_span_, 128 + (rgb[2] - luma) / (2 - 2 * blue_) * chroma_span_,
            128 + (rgb[0] - luma) / (2 - 2 * red_) * chroma_span_};
  }
  Triple decode(const Triple& yuv) const {
    if (!is_yuv_) return yuv;
    const float luma = std::max(yuv[0] - black_, 0.0F) / luma_span_;
    const float blue = luma + (yuv[1] - 128) / chroma_span_ * (2 - 2 * blue_);
    const float red = luma + (yuv[2] - 128) / chroma_span_ * (2 - 2 * red_);
    return {red, (luma - red_ * red - blue_ * blue) / green(), blue};
  }

 private:
  float green() const { return 1 - red_ - blue_; }

  bool is_yuv_;
  float red_ = 0.299F, blue_ = 0.114F;  // Their shares in luma.
  float black_ = 16, luma_span_ = 219.0F / 255, chroma_span_ = 224.0F / 255;
};

}  // namespace

Array encode_frame(const Array& pixels, const Preprocessing& how) {
  const int64_t height = pixels.shape[0], width = pixels.shape[1], channels = pixels.shape[2];
  Array frame = Array::zeros(DType::u8, frame_shape(how.format, {1, 3, height, width}).slice(1));
  const std::span<uint8_t> bytes = frame.values<uint8_t>();
  std::fill(bytes.begin(), bytes.end(), 255);  // Alpha is opaque.
  const ComponentLayout layout(how.format, height, width);
  const ColourCoding coding(how);
  const int64_t rows = layout.block_rows(), columns = layout.block_columns();
  const float* values = pixels.values<float>().data();
  for (int64_t top = 0; top < height; top += rows) {
    for (int64_t left = 0; left < width; left += columns) {
      Triple sums{};
      for (int64_t y = top; y < top + rows; ++y) {
        for (int64_t x = left; x < left + columns; ++x) {
          const float* rgb = values + (y * width + x) * channels;
          const Triple components = coding.encode({rgb[0], rgb[channels / 2], rgb[channels - 1]});
          bytes[layout.index(0, y, x)] = to_pixel<uint8_t>(components[0]);
          for (const int c : {1, 2}) sums[c] += components[c];
        }
      }
      for (const int c : {1, 2}) {
        bytes[layout.index(c, top, left)] =
            to_pixel<uint8_t>(sums[c] / static_cast<float>(rows * columns));
      }
    }
  }
  return frame;
}

Image decode_frame(const uint8_t* frame, int64_t height, int64_t width, const Preprocessing& how) {
  Image image = Image::zeros(height, width, 3, DType::u8);
  const ComponentLayout layout(how.format, height, width);
  const ColourCoding coding(how);
  uint8_t* out = image.at<uint8_t>(0);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      Triple components;
      for (int c = 0; c < 3; ++c) components[c] = frame[layout.index(c, y, x)];
      for (const float level : coding.decode(components)) *out++ = to_pixel<uint8_t>(level);
    }
  }
  return image;
}

}  // namespace lamina::core
