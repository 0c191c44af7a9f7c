// The inner loops of linear and cubic resizing. Every instruction set does the same operations in
// the same order on each element, so all give the same bits.
#pragma once

#include "sampling.hpp"

namespace lamina {

// A row of pixels, each of `lanes` adjacent elements.
template <class T>
struct Strip {
  T* data;
  int64_t pixels, pitch, lanes;
};

// How each pixel of an output row blends those of a line.
struct Columns {
  const Taps* taps;
  const float* weights;
  int64_t max_taps;  // The distance between two pixels' weights.
};

// Lanes go in whole vectors, so lines and staging buffers need this many floats of slack.
inline constexpr int64_t blend_slack = 8;

template <class T>
struct Blender {
  // line = weight * row, or += unless it is the first.
  void (*add)(const Strip<const T>& row, float weight, bool is_first, float* line);
  // Goes through `staging`, which holds `batch` pixels.
  void (*spread)(const float* line, const Columns& columns, float* staging, int64_t batch,
                 const Strip<T>& row);
};

struct Blenders {
  Blender<float> f32;
  Blender<uint8_t> u8;
  Blender<int16_t> i16;
};

Blenders portable_blenders();
Blenders avx2_blenders();

}  // namespace lamina
