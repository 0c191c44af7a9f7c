// SSD's boxes, in correctly rounded operations only, so that every machine keeps the same ones.
#pragma once

#include <algorithm>
#include <array>

namespace lamina::caffe {

using Box = std::array<float, 4>;  // Left, top, right, bottom.

enum class BoxCode { corner = 1, center_size, corner_size };

// exp(x) = exp(x / 256) ^ 256, where a few terms of the series exceed f32's precision.
inline float portable_exp(float x) {
  const double small = std::clamp(x, -110.0F, 90.0F) / 256.0;
  double value = 1;
  for (int term = 10; term > 0; --term) value = 1 + value * small / term;
  for (int squaring = 0; squaring < 8; ++squaring) value *= value;
  return static_cast<float>(value);
}

// `offsets` are the net's predictions times their variances.
inline Box decode(BoxCode code, const Box& prior, const Box& offsets) {
  Box box{};
  for (size_t low = 0; low < 2; ++low) {
    const size_t high = low + 2;
    const float size = prior[high] - prior[low];
    if (code == BoxCode::center_size) {
      const float centre = offsets[low] * size + (prior[low] + prior[high]) / 2;
      const float half = portable_exp(offsets[high]) * size / 2;
      box[low] = centre - half;
      box[high] = centre + half;
    } else {
      const float unit = code == BoxCode::corner ? 1 : size;
      box[low] = prior[low] + offsets[low] * unit;
      box[high] = prior[high] + offsets[high] * unit;
    }
  }
  return box;
}

inline float area(const Box& box) {
  return std::max(box[2] - box[0], 0.0F) * std::max(box[3] - box[1], 0.0F);
}

// Intersection over union.
inline float overlap(const Box& a, const Box& b) {
  const float common = area(
      {std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return common > 0 ? common / (area(a) + area(b) - common) : 0;
}

}  // namespace lamina::caffe
