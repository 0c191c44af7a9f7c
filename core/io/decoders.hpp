// The image decoders. Each adapts one library: libjpeg-turbo, libpng, libwebp, libtiff and
// libnetpbm in codecs/, and stb for BMP. A board's build has only stb: see frontends/board.
//
// Several threads may call a decoder at once. A decoder prints nothing, and its errors give only
// the cause, to which the caller adds the file's name.
#pragma once

#include <csetjmp>
#include <string_view>

#include "core/io/image.hpp"

namespace lamina::core {

struct EncodedImage {
  std::string_view bytes;
  int64_t page = 0;            // One of tiff_pages().
  bool header_only = false;    // If set, only the header is checked, and the result is empty.
  bool keeps_indices = false;  // If set, a PNG's palette is not applied, nor are few bits scaled.
};

// These give the pixels as they are stored, except that a TIFF is turned upright.
Image decode_jpeg(const EncodedImage& file);
Image decode_png(const EncodedImage& file);
Image decode_webp(const EncodedImage& file);
Image decode_tiff(const EncodedImage& file);
Image decode_netpbm(const EncodedImage& file);
Image decode_bmp(const EncodedImage& file);
Image decode_with_stb(const EncodedImage& file);

// Returns the offset of each page, of which there is at least one. Thumbnails and masks do not
// count as pages.
std::vector<int64_t> tiff_pages(std::string_view bytes);

void check_image_size(int64_t height, int64_t width);

// Turns an image upright. `orientation` is the number that EXIF and TIFF use.
Image upright(const Image& image, int orientation);

// Makes calls into a C library, and returns false if it jumps to `escape` to report an error. No
// destructor runs on that jump, so `calls` must not create an object that has one.
template <class Calls>
bool finishes(std::jmp_buf& escape, const Calls& calls) {
  if (setjmp(escape) != 0) return false;
  calls();
  return true;
}

}  // namespace lamina::core
