// The weights with which training pipelines resize images: `antialias` and `bicubic` are Pillow's
// BILINEAR and BICUBIC, and `bilinear`, `nearest` and `area` are OpenCV's. They come from correctly
// rounded operations in a fixed order, so an exact kernel may use them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace lamina {

enum class ImageFilter : uint8_t { antialias, bilinear, nearest, area, bicubic };

// The resizing of one axis from `source` pixels to `resized` ones.
struct Resampling {
  // Consecutive pixels of the source.
  struct Taps {
    int64_t first, count;
  };

  ImageFilter filter;
  int64_t source, resized;
  bool enlarges;  // Whether this axis of the image grows, or the other one does.

  // The most taps that a pixel has, if it covers `step` pixels of the source.
  static int64_t most_taps(ImageFilter filter, double step) {
    return static_cast<int64_t>(2 * reach(filter, step)) + 2;
  }
  double step() const { return static_cast<double>(source) / static_cast<double>(resized); }

  // Returns the source's pixels that a resized pixel blends, and stores their weights.
  Taps taps(int64_t index, float* weights) const {
    weights[0] = 1;
    if (filter == ImageFilter::nearest) return {pixel_under(index), 1};
    if (filter == ImageFilter::area && enlarges) return two_area_taps(index, weights);
    const double covered = step(), centre = (static_cast<double>(index) + 0.5) * covered;
    const double radius = reach(filter, covered);
    const int64_t first = std::max<int64_t>(static_cast<int64_t>(centre - radius), 0);
    const int64_t end = std::min(static_cast<int64_t>(std::ceil(centre + radius)), source);
    float sum = 0;
    for (int64_t i = 0; i < end - first; ++i) {
      weights[i] = static_cast<float>(weight(static_cast<double>(first + i), centre, covered));
      sum += weights[i];
    }
    for (int64_t i = 0; i < end - first; ++i) weights[i] /= sum;
    return {first, end - first};
  }

 private:
  // The distance, in the source's pixels, that the filter's curve counts as 1.
  static double unit(ImageFilter filter, double step) {
    const bool widens = filter == ImageFilter::antialias || filter == ImageFilter::bicubic;
    return widens ? std::max(step, 1.0) : 1;
  }
  static double reach(ImageFilter filter, double step) {
    if (filter == ImageFilter::area) return step / 2;
    return unit(filter, step) * (filter == ImageFilter::bicubic ? 2 : 1);
  }

  double weight(double pixel, double centre, double covered) const {
    if (filter == ImageFilter::area)
      return std::min(pixel + 1, centre + covered / 2) - std::max(pixel, centre - covered / 2);
    const double x = std::abs(pixel + 0.5 - centre) / unit(filter, covered);
    if (filter != ImageFilter::bicubic) return std::max(1 - x, 0.0);
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
  }

  double zoom() const { return static_cast<double>(resized) / static_cast<double>(source); }

  // OpenCV computes its step as the inverse of its zoom. The product may round to just below a
  // pixel's edge, so the same arithmetic is needed to pick the same pixel.
  int64_t pixel_under(int64_t index) const {
    return std::min(static_cast<int64_t>(static_cast<double>(index) * (1 / zoom())), source - 1);
  }

  // Unless both axes shrink, OpenCV's INTER_AREA mixes only two pixels, even along one that
  // shrinks.
  Taps two_area_taps(int64_t index, float* weights) const {
    const int64_t first = pixel_under(index);
    const auto excess = static_cast<float>(static_cast<double>(index + 1) -
                                           static_cast<double>(first + 1) * zoom());
    if (excess <= 0 || first + 1 == source) return {first, 1};
    weights[1] = excess - std::floor(excess);
    weights[0] = 1 - weights[1];
    return {first, 2};
  }
};

}  // namespace lamina
