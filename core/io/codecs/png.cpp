#include <png.h>

#include <cstdio>
#include <cstring>

#include "core/io/decoders.hpp"

namespace lamina::core {
namespace {

class PngReader {
 public:
  PngReader() = default;
  PngReader(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Image read(const EncodedImage& file) {
    rest_ = file.bytes;
    png_ =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop, [](png_structp, const char*) {});
    info_ = png_create_info_struct(png_);
    check(info_ != nullptr, "out of memory");
    call([&] {
      png_set_read_fn(png_, this, take);
      // libpng's limits are lifted, since check_image_size() gives a better message.
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // Text and colour profiles are not unpacked.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    check_image_size(height, width);
    if (file.header_only) return {};

    int passes = 1;
    call([&] {
      file.keeps_indices ? png_set_packing(png_) : png_set_expand(png_);
      png_set_strip_alpha(png_);
      png_set_swap(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    Image image = Image::zeros(height, width, png_get_channels(png_, info_),
                               png_get_bit_depth(png_, info_) == 16 ? DType::u16 : DType::u8);
    call([&] {
      for (int64_t row = 0; row < passes * height; ++row) {
        png_read_row(png_, image.at<uint8_t>(row % height), nullptr);
      }
    });
    return image;
  }

 private:
  [[noreturn]] static void stop(png_structp png, const char* message) {
    auto& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(reader.message_, sizeof reader.message_, "%s", message);
    std::longjmp(reader.escape_, 1);
  }

  static void take(png_structp png, png_bytep into, size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) stop(png, "it ends too soon");
    std::memcpy(into, rest.data(), count);
    rest.remove_prefix(count);
  }

  template <class Calls>
  void call(const Calls& calls) {
    if (!finishes(escape_, calls)) fail("it is damaged or truncated ({})", message_);
  }

  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::string_view rest_;
  std::jmp_buf escape_;
  char message_[200] = {};
};

}  // namespace

Image decode_png(const EncodedImage& file) { return PngReader().read(file); }

}  // namespace lamina::core
