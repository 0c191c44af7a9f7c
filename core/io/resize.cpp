// Resizes image files with the filters of the training pipelines. stb's resizer matches neither
// Pillow nor OpenCV.
#include <algorithm>

#include "core/graph/image_fit.hpp"
#include "core/io/image.hpp"
#include "lamina/kernels/resampling.hpp"

namespace lamina::core {
namespace {

static_assert(static_cast<int>(Preprocessing::Filter::bicubic) ==
              static_cast<int>(ImageFilter::bicubic));

// One pixel of an axis of the result, and the weights of the source's pixels from `first` on.
struct BlendedPixel {
  int64_t index, first;
  std::vector<float> weights;
};

// Lists the pixels of an axis that are no padding.
std::vector<BlendedPixel> blended_pixels(const AxisFit& fit, int64_t extent, ImageFilter filter,
                                         bool enlarges) {
  const Resampling resampling{filter, fit.size, fit.resized, enlarges};
  std::vector<float> weights(Resampling::most_taps(filter, resampling.step()));
  std::vector<BlendedPixel> pixels;
  const int64_t end = std::min(fit.offset + fit.resized, extent);
  for (int64_t index = std::max<int64_t>(fit.offset, 0); index < end; ++index) {
    const Resampling::Taps taps = resampling.taps(index - fit.offset, weights.data());
    pixels.push_back(
        {index, fit.begin + taps.first, {weights.data(), weights.data() + taps.count}});
  }
  return pixels;
}

template <class T>
void resample(const Image& image, const ImageFit& fit, ImageFilter filter, const Image& result) {
  const bool enlarges = fit.rows.resized > fit.rows.size || fit.columns.resized > fit.columns.size;
  const std::vector<BlendedPixel> columns =
      blended_pixels(fit.columns, result.width, filter, enlarges);
  std::vector<float> line(image.width * image.channels);
  for (const BlendedPixel& row : blended_pixels(fit.rows, result.height, filter, enlarges)) {
    std::fill(line.begin(), line.end(), 0.0F);
    const T* source = image.at<T>(row.first);
    for (const float weight : row.weights) {
      for (float& value : line) value += weight * static_cast<float>(*source++);
    }
    for (const BlendedPixel& column : columns) {
      T* out = result.at<T>(row.index, column.index);
      for (int64_t channel = 0; channel < image.channels; ++channel) {
        float sum = 0;
        for (size_t k = 0; k < column.weights.size(); ++k) {
          sum += column.weights[k] * line[(column.first + k) * image.channels + channel];
        }
        out[channel] = to_pixel<T>(sum);
      }
    }
  }
}

}  // namespace

Image fit_image(const Image& image, int64_t height, int64_t width, const Preprocessing& how) {
  if (how.resize == Preprocessing::Resize::stretch && image.height == height &&
      image.width == width) {
    return image;
  }
  const ImageFit fit = fit_to_input(how, {0, 0, image.width, image.height}, height, width);
  Image result = Image::zeros(height, width, image.channels, image.dtype);
  image.visit([&]<class T>(T) {
    std::fill_n(result.at<T>(0), height * width * image.channels, to_pixel<T>(how.pad_value));
    resample<T>(image, fit, static_cast<ImageFilter>(how.filter), result);
  });
  return result;
}

}  // namespace lamina::core
