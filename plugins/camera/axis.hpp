#pragma once

#include "camera/micro_kernels.hpp"
#include "lamina/kernels/resampling.hpp"
#include "lamina/view.hpp"

namespace lamina::camera {

// What a node knows of one axis before a run. The application may crop the frame in any way, so
// buffers are sized for the steepest scaling that a crop can ask for.
struct AxisLimits {
  int64_t frame = 0;      // The frame's extent.
  double most_step = 1;   // The most pixels of the frame for one of the output.
  int64_t most_taps = 2;  // It is even.

  // The most pixels of the frame that so many neighbouring pixels of the output draw on.
  int64_t most_span(int64_t pixels) const;
};

// One axis of the placement, which LAMINA_TRAIT_READS_FRAME describes.
struct AxisPlacement {
  // Refuses a placement that goes beyond the limits.
  AxisPlacement(const View<const int64_t>& placement, int axis, const AxisLimits& limits);

  int64_t begin, size, resized, offset;
};

// The part of a tile's axis that shows the frame and not padding, and the frame's pixels for it.
struct AxisTaps {
  // `table` must have room for the tile's extent and the most taps, and `weights` for the most
  // taps.
  AxisTaps(const AxisPlacement& placement, const Resampling& resampling, int64_t tile_begin,
           int64_t tile_extent, const TapTable& table, float* weights);

  // Prepares the taps of columns for the micro-kernels, whose lines hold the frame's pixels from
  // `begin` to `end`. Those two first become multiples of `granule`.
  void address_lines(int64_t granule);

  int64_t skipped = 0, count = 0;  // In the tile: the padding in front, and then the picture.
  int64_t begin = 0, end = 0;      // In the frame: the pixels that have a weight.
  TapTable taps;
};

}  // namespace lamina::camera
