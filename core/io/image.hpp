#pragma once

#include <string>
#include <vector>

#include "core/base/array.hpp"
#include "core/graph/preprocessing.hpp"

namespace lamina::core {

inline constexpr int max_image_side = 1 << 16;
inline constexpr int64_t max_image_pixels = int64_t{1} << 28;

// Rows of pixels, each one grey value or red, green and blue. White is 255 in u8 and 65535 in u16.
// An f32 image holds measurements, which have no white.
struct Image {
  int64_t height = 0, width = 0, channels = 0;
  DType dtype = DType::u8;
  Blob pixels;

  static Image zeros(int64_t height, int64_t width, int64_t channels, DType dtype) {
    return {height, width, channels, dtype, Array::zeros(dtype, {height, width, channels}).data};
  }
  int64_t row_bytes() const { return width * channels * size_of(dtype); }
  template <class T>
  T* at(int64_t y, int64_t x = 0) const {
    return reinterpret_cast<T*>(pixels.data() + (y * width + x) * channels * size_of(dtype));
  }
  // Calls visit(T{}) with the type of the values.
  template <class Visit>
  decltype(auto) visit(const Visit& visit) const {
    return dtype == DType::u8    ? visit(uint8_t{})
           : dtype == DType::u16 ? visit(uint16_t{})
                                 : visit(float{});
  }
};

// Returns the nearest value that a pixel of that type can have.
template <class T>
T to_pixel(float value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value;
  } else {
    constexpr auto white = static_cast<T>(-1);
    return static_cast<T>(value <= 0 ? 0 : value >= white ? white : value + 0.5F);
  }
}

// Decides by the extension. Formats that read_image() refuses count too, so that such files are
// reported and not skipped.
bool is_image_file(const std::string& path);

struct ImageFile {
  std::string path;
  Blob bytes;
};

// Returns the offset of each image in the file: a TIFF has one for each page, and an MJPEG stream
// one for each frame. It reads only headers, and fails as read_image() would if the first image's
// header is faulty.
std::vector<int64_t> find_images(const ImageFile& file);

// Returns the image turned upright and without alpha, with the file's own depth and its 1 or 3
// channels. `place` is one of the offsets from find_images().
Image read_image(const ImageFile& file, int64_t place);

// Reads a mask. As read_image(), except that a PNG's pixels stay the numbers that it stores, such
// as the indices into its palette.
Image read_indices(const ImageFile& file);

Image to_grey(const Image& image);

// Brings an image to that size by stretching, cropping or letterboxing it, as `how` says. The
// geometry is that of fit_to_input().
Image fit_image(const Image& image, int64_t height, int64_t width, const Preprocessing& how);

}  // namespace lamina::core
