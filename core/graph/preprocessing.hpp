#pragma once

#include <cstdint>
#include <vector>

namespace lamina::core {

// How an image file becomes an input. The artifact keeps it, so that `run` repeats what calibration
// did. The enumerators' values are stored: add new ones at the end.
struct Preprocessing {
  enum class Channels : uint8_t { rgb, bgr, gray };
  enum class Layout : uint8_t { guess, channels_first, channels_last };
  // The last three are those of TI's test bench, which rounds sizes and offsets in its own way.
  enum class Resize : uint8_t { stretch, letterbox, crop, tidl_crop, tidl_aspect, tidl_central };
  enum class Filter : uint8_t { antialias, bilinear, nearest, area, bicubic };
  enum class Anchor : uint8_t { center, top_left };
  // The camera format whose bytes the input takes, if any. Mean and scale are then part of the
  // graph.
  enum class Format : uint8_t { none, rgb, bgr, planar, nv12, nv21, i420, yuyv, uyvy, rgba, bgra };
  enum class ColourMatrix : uint8_t { bt601, bt709 };
  enum class ColourRange : uint8_t { limited, full };

  // A value is (pixel - mean) * scale. Each list has no entry, one, or one per channel.
  std::vector<float> mean, scale;
  Channels channels = Channels::rgb;
  Layout layout = Layout::guess;
  Resize resize = Resize::stretch;
  // The size to resize to before a centre crop. If the width is 0, the height is the size of the
  // shorter side.
  int32_t crop_height = 0, crop_width = 0;
  Filter filter = Filter::antialias;
  float pad_value = 0;
  Anchor anchor = Anchor::center;
  Format format = Format::none;
  ColourMatrix colour_matrix = ColourMatrix::bt601;  // These two are for YUV.
  ColourRange colour_range = ColourRange::limited;
  // The network's own size, if the input has a camera's size and the model resizes the frames as
  // `resize` says. Otherwise 0.
  int32_t fitted_height = 0, fitted_width = 0;

  bool scales_frames() const { return fitted_height > 0 && fitted_width > 0; }
  bool operator==(const Preprocessing&) const = default;
};

}  // namespace lamina::core
