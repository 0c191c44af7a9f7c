// Works out which inputs each index of a resized axis takes its value from, and with which weights.
// Only correctly rounded operations are used, so every machine finds the same weights.
#pragma once

#include <array>

#include "filter.hpp"
#include "lamina/hooks/dataflow.hpp"

namespace lamina::resample {

// How nearest-neighbour resizing rounds a coordinate. The last two modes are LiteRT's, which rounds
// the scale before it multiplies. Where a coordinate is a whole number, it may therefore take the
// pixel before or after the one that ONNX takes.
enum class Rounding { prefer_floor, prefer_ceil, floor, ceil, litert_float, litert_fixed_point };
enum class Coordinates {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize
};

// The adjacent indices of the input that one index of the output blends.
struct Taps {
  int32_t first, count;
  // Set if a crop puts the index outside the input. The result is then the extrapolation value.
  bool is_outside;
};

struct AxisSampling {
  int64_t input = 1, output = 1;
  bool is_resized = false;
  // The scale is stretched / unstretched. If the node gives sizes, both are integers, so the
  // coordinates come out exact.
  double stretched = 1, unstretched = 1;
  double crop_begin = 0, crop_end = 1;
  Filter filter = Filter::nearest;
  Rounding rounding = Rounding::floor;
  Coordinates coordinates = Coordinates::asymmetric;
  bool antialias = false, excludes_outside = false;
  double cubic_a = 0;

  int64_t max_taps() const;
  // Writes a weight for each tap, unless `weights` is null.
  Taps taps(int64_t index, float* weights) const;
  // reach() returns the input indices that a range of output indices reads. max_reach() bounds
  // their number for any `count` adjacent outputs.
  Range reach(Range indices) const;
  int64_t max_reach(int64_t count) const;

 private:
  double centre(int64_t index) const;
  double nearest(int64_t index, double at) const;
  double narrowing() const;
  double radius() const;
};

// All of a Resize or Upsample node.
struct Sampling {
  explicit Sampling(const Node& node);

  // `roi` holds the beginnings, then the ends, of the named axes.
  template <class Roi>
  void crop(const Roi& roi) {
    for (int i = 0; i < named.size(); ++i) {
      AxisSampling& axis = axes[named[i]];
      axis.crop_begin = roi(i);
      axis.crop_end = roi(named.size() + i);
    }
  }

  Dims output;
  Dims named;
  std::array<AxisSampling, max_rank> axes;
  Filter filter = Filter::nearest;
  bool crops_at_run_time = false;
  float extrapolation = 0;
};

}  // namespace lamina::resample
