// stb is compiled in, so that a board's build can draw without a library of its own architecture.
#include "core/io/image_writer.hpp"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STBI_WRITE_NO_STDIO
#include <stb/stb_image_write.h>

namespace lamina::core {
namespace {

using namespace std::string_view_literals;

// A whole tEXt chunk, with its length and its CRC. It follows the signature and the IHDR chunk.
constexpr std::string_view software_chunk = "\0\0\0\x0FtEXtSoftware\0Lamina\x42\x55\x03\xE7"sv;
constexpr size_t end_of_header = 33;

void append_to_string(void* text, void* bytes, int count) {
  static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), count);
}

}  // namespace

const FileKind drawn_picture{"a picture that Lamina drew",
                             [](const std::string&, std::string_view head) {
                               return head.find(software_chunk) == end_of_header;
                             }};

std::string encode_png(const Image& image) {
  std::string png;
  check(stbi_write_png_to_func(append_to_string, &png, static_cast<int>(image.width),
                               static_cast<int>(image.height), 3, image.pixels.data(), 0) != 0,
        "there is not enough memory to encode a picture of {}x{}", image.width, image.height);
  return png.insert(end_of_header, software_chunk);
}

std::string encode_jpeg(const Image& image) {
  constexpr int quality = 91;  // Above 90, stb keeps the colours of thin lines at full resolution.
  std::string jpeg;
  stbi_write_jpg_to_func(append_to_string, &jpeg, static_cast<int>(image.width),
                         static_cast<int>(image.height), 3, image.pixels.data(), quality);
  return jpeg;
}

}  // namespace lamina::core
