#pragma once

#include <string>
#include <vector>

#include "core/graph/preprocessing.hpp"

namespace lamina::core {

inline constexpr int max_image_side = 1 << 16;
inline constexpr int64_t max_image_pixels = int64_t{1} << 28;

// Rows of pixels, each one grey value or red, green and blue.
struct Image {
  int64_t height = 0, width = 0, channels = 0;
  std::vector<uint8_t> pixels;

  static Image filled(int64_t height, int64_t width, int64_t channels, uint8_t value) {
    return {height, width, channels, std::vector<uint8_t>(height * width * channels, value)};
  }
  uint8_t* at(int64_t y, int64_t x) { return &pixels[(y * width + x) * channels]; }
  const uint8_t* at(int64_t y, int64_t x) const { return &pixels[(y * width + x) * channels]; }
};

inline uint8_t to_pixel(float value) {
  return static_cast<uint8_t>(value <= 0 ? 0 : value >= 255 ? 255 : value + 0.5F);
}

// By its extension. Formats that read_image() refuses count, so that they are not passed over.
bool is_image_file(const std::string& path);
// Reads the header alone, and fails as read_image() would for a fault there.
void check_image(const std::string& path);
// With 1 or 3 channels, whatever the file has. Alpha is dropped, and 16 bits become 8.
Image read_image(const std::string& path, int channels);

// Stretches, crops or letterboxes.
Image fit_image(const Image& image, int64_t height, int64_t width, const Preprocessing& how);

}  // namespace lamina::core
