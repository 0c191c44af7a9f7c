#include "core/io/image.hpp"

#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/io/decoders.hpp"
#include "core/io/image_metadata.hpp"

namespace lamina::core {
namespace {

using namespace std::string_view_literals;

bool is_jpeg(std::string_view bytes) { return bytes.starts_with("\xFF\xD8"); }

bool is_tiff(std::string_view bytes) {
  const std::string_view magic = bytes.substr(0, 4);
  return magic == "II*\0"sv || magic == "MM\0*"sv || magic == "II+\0"sv || magic == "MM\0+"sv;
}

// The content decides the format, since files are often saved under another format's extension.
Image decode(const EncodedImage& file) {
  const std::string_view bytes = file.bytes;
  const auto has_at = [&](size_t at, std::string_view magic) {
    return bytes.size() > at && bytes.substr(at).starts_with(magic);
  };
  check(!bytes.empty(), "it is empty");
  if (is_jpeg(bytes)) return upright(decode_jpeg(file), exif_orientation(jpeg_exif(bytes)));
  if (has_at(0, "\x89PNG")) return upright(decode_png(file), exif_orientation(png_exif(bytes)));
  if (has_at(0, "RIFF") && has_at(8, "WEBP")) {
    return upright(decode_webp(file), exif_orientation(webp_exif(bytes)));
  }
  if (is_tiff(bytes)) return decode_tiff(file);
  if (has_at(0, "BM")) return decode_bmp(file);
  if (bytes.size() > 1 && bytes[0] == 'P' && bytes[1] >= '1' && bytes[1] <= '7') {
    return decode_netpbm(file);
  }
  const char* other = has_at(0, "GIF8")                                ? "a GIF"
                      : has_at(4, "ftypavi")                           ? "an AVIF"
                      : has_at(4, "ftyp")                              ? "a HEIC or video"
                      : has_at(4, "jP  ") || has_at(0, "\xFF\x4F\xFF") ? "a JPEG 2000"
                      : has_at(4, "JXL ") || has_at(0, "\xFF\x0A")     ? "a JPEG XL"
                                                                       : nullptr;
  check(other == nullptr, "it is {} file, which Lamina does not read: save it as PNG", other);
  fail("it is damaged, or is no JPEG, PNG, WebP, TIFF, BMP, PBM, PGM or PPM file");
}

template <class Read>
auto naming_image_file(const ImageFile& file, const Read& read) {
  try {
    return read(as_text(file.bytes));
  } catch (const Error& error) {
    fail("{} cannot be read as an image: {}", file.path, error.what());
  }
}

bool is_mjpeg_stream(const std::string& path) {
  return extension_of(path) == ".mjpg" || extension_of(path) == ".mjpeg";
}

// The grey value of BT.601, rounded as Pillow and OpenCV do.
template <class T>
T luma(const T* rgb) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>((19595U * rgb[0] + 38470U * rgb[1] + 7471U * rgb[2] + 32768) >> 16);
  } else {
    return 0.299F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2];
  }
}

}  // namespace

void check_image_size(int64_t height, int64_t width) {
  check(height > 0 && width > 0, "it has no pixels");
  check(width <= max_image_side && height <= max_image_side && width * height <= max_image_pixels,
        "it is {}x{}, and the limits are {} a side and {} pixels", width, height, max_image_side,
        max_image_pixels);
}

Image upright(const Image& image, int orientation) {
  if (orientation < 2 || orientation > 8 || !image.pixels) return image;
  // The orientations say where the stored first row and first column belong.
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool transposes = orientation >= 5;
  const int64_t across = from_right ? -image.channels : image.channels;
  const int64_t down = (from_bottom ? -image.width : image.width) * image.channels;
  Image result = Image::zeros(transposes ? image.width : image.height,
                              transposes ? image.height : image.width, image.channels, image.dtype);
  const Dims shape{result.height, result.width, result.channels};
  copy_strided(
      shape, size_of(image.dtype),
      image.at<std::byte>(from_bottom ? image.height - 1 : 0, from_right ? image.width - 1 : 0),
      transposes ? Dims{across, down, 1} : Dims{down, across, 1}, result.pixels.data(),
      dense_strides(shape));
  return result;
}

bool is_image_file(const std::string& path) {
  const std::string extension = extension_of(path);
  for (const char* known :
       {".jpg", ".jpeg", ".jpe",  ".jfif", ".png", ".bmp",  ".pbm",  ".pgm",  ".ppm", ".pnm",
        ".pam", ".tif",  ".tiff", ".webp", ".gif", ".heic", ".heif", ".avif", ".jp2", ".jxl"}) {
    if (extension == known) return true;
  }
  return is_mjpeg_stream(path);
}

std::vector<int64_t> find_images(const ImageFile& file) {
  return naming_image_file(file, [&](std::string_view bytes) {
    // Only an MJPEG stream has frames. In a photograph, what follows the first image is a preview
    // or a depth map.
    const std::vector<int64_t> places = is_mjpeg_stream(file.path) ? jpeg_frames(bytes)
                                        : is_tiff(bytes)           ? tiff_pages(bytes)
                                                                   : std::vector<int64_t>{0};
    const int64_t first = places.at(0);
    decode({is_tiff(bytes) ? bytes : bytes.substr(first), first, true});
    return places;
  });
}

Image read_image(const ImageFile& file, int64_t place) {
  return naming_image_file(file, [&](std::string_view bytes) {
    check(place < std::ssize(bytes), "it changed while it was being read");
    return decode({is_tiff(bytes) ? bytes : bytes.substr(place), place});
  });
}

Image read_indices(const ImageFile& file) {
  const int64_t page = find_images(file)[0];
  return naming_image_file(file, [&](std::string_view bytes) {
    return decode({.bytes = bytes, .page = page, .keeps_indices = true});
  });
}

Image to_grey(const Image& image) {
  if (image.channels == 1) return image;
  Image grey = Image::zeros(image.height, image.width, 1, image.dtype);
  image.visit([&]<class T>(T) {
    const T* rgb = image.at<T>(0);
    for (T& value : grey.pixels.as<T>()) {
      value = luma(rgb);
      rgb += 3;
    }
  });
  return grey;
}

}  // namespace lamina::core
