// The geometry of bringing a picture to a network's size by stretching, letterboxing or cropping.
// Image files, the layer that reads a camera's frames, and the way of boxes back to the picture all
// take it from here, so that they agree to the pixel.
#pragma once

#include <cstdint>

#include "core/graph/preprocessing.hpp"

namespace lamina::core {

struct Rect {
  int64_t left = 0, top = 0, width = 0, height = 0;
};

// The source's pixels from `begin` to `begin + size` are scaled to `resized` pixels, and the first
// of those lands on index `offset` of the result. So a letterbox has a positive offset, and a
// centre crop a negative one. Indices of the result that no pixel lands on are padding.
struct AxisFit {
  int64_t begin = 0, size = 1, resized = 1, offset = 0;

  // Maps a coordinate of the result to the source, and clips it to the pixels that were taken.
  // Pixel i covers the coordinates from i to i + 1.
  float to_source(float coordinate) const;
};

// Its bytes are the placement that LAMINA_TRAIT_READS_FRAME describes.
struct ImageFit {
  AxisFit rows, columns;

  // Maps left, top, right and bottom from the result to the source.
  void map_box(float* box) const;
};

// Fits a part of a picture, which must not be empty, to that height and width.
ImageFit fit_of(const Preprocessing& how, const Rect& source, int64_t height, int64_t width);

// Fits a whole picture to an input of that height and width. If the input is a frame that the model
// goes on to scale, this fit is chosen so that the two together come close to fit_of().
ImageFit fit_to_input(const Preprocessing& how, const Rect& source, int64_t height, int64_t width);

}  // namespace lamina::core
