#pragma once

#include "camera/micro_kernels.hpp"
#include "lamina/node.hpp"

namespace lamina::camera {

// How a frame's bytes become the channels of a network's input.
struct Colours {
  // Reads the attributes "format", "channels", "matrix" and "range", and checks the planes against
  // them. The planes are the node's inputs from `first_plane` on.
  Colours(const Node& node, int first_plane, int64_t channels);

  // The line that holds a channel.
  int64_t line_of(int64_t channel) const {
    return decoding.lines == 1 ? 0 : is_reversed ? 2 - channel : channel;
  }
  // Whether the plane has one row and one column for two of the frame's.
  bool is_halved(int plane) const { return is_yuv && plane > 0; }

  Decoding decoding;
  int plane_count = 1;  // Those that are read. Grey needs no chroma.
  bool is_yuv = false;
  bool is_reversed = false;
};

}  // namespace lamina::camera
