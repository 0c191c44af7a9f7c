#include "core/toolchain/data/image.hpp"

#include <stb/stb_image.h>

#include <climits>

#include "core/graph/files.hpp"
#include "core/toolchain/data/paths.hpp"

namespace lamina::core {
namespace {

// A file whose header is that of an image within the limits.
struct ImageFile {
  explicit ImageFile(const std::string& name) : path(name), bytes(map_file(name)) {
    const std::string_view content = as_text(bytes);
    if (content.empty()) refuse("it is empty");
    if (content.size() > INT_MAX) refuse("it is larger than 2 GiB");
    if (stbi_info_from_memory(data(), size(), &width, &height, &channels) == 0) {
      refuse("it is damaged, or is no JPEG, PNG, BMP, PGM or PPM file");
    }
    // A bitmap that is stored from the top down gives its height as negative.
    const int64_t rows = std::abs(int64_t{height});
    if (width <= 0 || rows == 0) refuse("it has no pixels");
    if (width > max_image_side || rows > max_image_side || width * rows > max_image_pixels) {
      refuse(text("it is ", width, "x", rows, ", and the limits are ", max_image_side,
                  " a side and ", max_image_pixels, " pixels"));
    }
    // stb misreads the byte order of these.
    if (content.starts_with('P') && stbi_is_16_bit_from_memory(data(), size()) != 0) {
      refuse("it is a PGM or PPM of 16 bits: save it as PNG");
    }
    // stb fills in what is missing of these, instead of failing.
    const bool is_plain = content.starts_with('P') ||
                          (content.starts_with("BM") && content[28 % content.size()] >= 24);
    if (is_plain && bytes.size() < width * rows * channels) refuse("it is truncated");
  }

  const stbi_uc* data() const { return reinterpret_cast<const stbi_uc*>(bytes.data()); }
  int size() const { return static_cast<int>(bytes.size()); }
  [[noreturn]] void refuse(const std::string& cause) const {
    fail(path, " cannot be read as an image: ", cause);
  }

  std::string path;
  Blob bytes;
  int width = 0, height = 0, channels = 0;
};

// BT.601, rounded as Pillow and OpenCV do.
uint8_t luma(const stbi_uc* rgb) {
  return static_cast<uint8_t>((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
}

}  // namespace

bool is_image_file(const std::string& path) {
  const std::string extension = extension_of(path);
  for (const char* known : {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".pgm", ".ppm",
                            ".pnm", ".gif", ".tif", ".tiff", ".webp", ".heic"}) {
    if (extension == known) return true;
  }
  return false;
}

void check_image(const std::string& path) { const ImageFile file(path); }

Image read_image(const std::string& path, int channels) {
  ImageFile file(path);
  const std::unique_ptr<stbi_uc, void (*)(void*)> decoded(
      stbi_load_from_memory(file.data(), file.size(), &file.width, &file.height, &file.channels, 3),
      stbi_image_free);
  if (!decoded) file.refuse("it is damaged or truncated");

  Image image = Image::filled(file.height, file.width, channels, 0);
  const stbi_uc* rgb = decoded.get();
  for (size_t i = 0; i < image.pixels.size(); ++i) {
    image.pixels[i] = channels == 3 ? rgb[i] : luma(rgb + 3 * i);
  }
  return image;
}

}  // namespace lamina::core
