// How a camera's frames lie in a tensor. The shapes are those that OpenCV gives such frames:
//
//   rgb, bgr          [N, H, W, 3]
//   rgba, bgra        [N, H, W, 4]
//   yuyv, uyvy        [N, H, W, 2]       Two pixels share one U and one V.
//   nv12, nv21, i420  [N, H * 3 / 2, W]  Rows of Y, and then one U and one V for each 2x2 pixels.
//   planar            [N, C, H, W]
//
// A *plane* is a part of a frame that a camera may deliver at an address of its own, with a pitch
// of its own. It has the shape [N, rows, columns, elements].
#pragma once

#include <array>
#include <optional>

#include "core/graph/preprocessing.hpp"
#include "lamina/dims.hpp"

namespace lamina::core {

// As --input-format spells it.
const char* name_of(Preprocessing::Format format);

bool is_yuv(Preprocessing::Format format);
// Whether the frame's axes are anything other than those of an image, with its channels first or
// last.
bool is_encoded(Preprocessing::Format format);

// The shape of the frames for images of the shape [N, C, H, W].
Dims frame_shape(Preprocessing::Format format, const Dims& images);
// The reverse. Returns nothing unless frames of that format can have the shape.
std::optional<Dims> images_in(Preprocessing::Format format, const Dims& frame);

struct FramePlane {
  Dims shape;
  int64_t offset = 0;  // From the frame's first element. In elements, like the strides.
  Dims strides;
};

struct FramePlanes {
  static constexpr int most = 3;
  std::array<FramePlane, most> planes;
  int count = 0;

  const FramePlane& operator[](int index) const { return planes[index]; }
  // Returns the index of the plane that has that offset and shape, or -1.
  int find(int64_t offset, const Dims& shape) const;
};

// Returns the planes of a frame that has those strides, in the order in which they lie. There are
// none if the shape does not suit the format, or if it has more than three. The rows of an i420
// frame must have no gaps, since two rows of its chroma share one of the tensor.
FramePlanes frame_planes(Preprocessing::Format format, const Dims& frame, const Dims& strides);
inline FramePlanes frame_planes(Preprocessing::Format format, const Dims& frame) {
  return frame_planes(format, frame, dense_strides(frame));
}

}  // namespace lamina::core
