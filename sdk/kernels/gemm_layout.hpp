// The sizes that the GEMM works with: how a window is laid out for a micro-kernel, and how many
// pixels go together.
#pragma once

#include <numeric>

#include "kernels/driver.hpp"

namespace lamina::kernels {

// Returns the extents of a box of at most that many pixels. Below a tall window it is kept narrow,
// so that its rows share their input.
inline PerAxis box_of(const PerAxis& extent, int64_t pixels, bool has_tall_window, int mr) {
  constexpr int64_t widest_with_halo = 64;
  PerAxis box;
  for (int axis = width, granule = mr; axis >= batch; --axis) {
    const int64_t most =
        axis == width && has_tall_window ? std::min(pixels, widest_with_halo) : pixels;
    box[axis] = even_part(extent[axis], most, granule <= most ? granule : 1);
    pixels /= box[axis];
    granule /= std::gcd(granule, static_cast<int>(box[axis]));
  }
  return box;
}

// How a window's inputs are laid out for one micro-kernel. All sizes count elements.
struct WindowLayout {
  WindowLayout(const MicroKernel& kernel, const PerAxis& size, bool joins_taps, int64_t channels)
      : inputs(channels),
        // Bundles are defined by input channel, so each tap must begin a step.
        pitch(kernel.bundle_mask != 0 && inputs > kernel.depth ? round_up(inputs, kernel.depth)
                                                               : inputs),
        segment_taps(joins_taps ? size[width] : 1),
        segments(product(size) / segment_taps),
        segment_length((segment_taps - 1) * pitch + inputs),
        segment_pitch(round_up(segment_length, kernel.depth)),
        length(segments * segment_pitch) {}

  // Changes to im2col if the products that it saves for each pixel cost more than its copies.
  void consider_im2col(const MicroKernel& kernel, int64_t outputs) {
    const int64_t joined = round_up(segments * segment_length, kernel.depth);
    if (pitch != inputs || (length - joined) * outputs < kernel.products_per_copy * segments)
      return;
    uses_im2col = true;
    segment_pitch = segment_length;
    length = joined;
  }

  void place_taps(int32_t* places) const {
    for (int64_t segment = 0; segment < segments; ++segment) {
      for (int64_t tap = 0; tap < segment_taps; ++tap) {
        *places++ = static_cast<int32_t>(segment * segment_pitch + tap * pitch);
      }
    }
  }

  int64_t inputs, pitch;  // The channels of a pixel, and the distance to the next in a staged copy.
  int64_t segment_taps, segments, segment_length;
  // The weights from one segment to the next in a packed filter, and in all of it.
  int64_t segment_pitch, length;
  bool uses_im2col = false;
};

// How many pixels go together.
struct Blocking {
  Blocking(const Problem& whole, const MicroKernel& kernel, int64_t inputs, int64_t cache_bytes) {
    constexpr int64_t l1_bytes = 20 << 10, most_block_pixels = 256;
    const int64_t outputs = whole.filters_per_group();
    const int64_t pixel_bytes = inputs * size_of(kernel.input);
    const int64_t lines = whole.w.size[depth] * whole.w.size[height];
    const int64_t fresh_bytes = pixel_bytes * std::min(whole.stride[width], whole.w.size[width]);
    // A chunk's inputs and results should stay in the L1 cache while all panels pass over them. But
    // every chunk fetches the weights again, so if those are too large to stay in the core's own
    // cache, a chunk is made as large as that cache allows.
    const int64_t weight_bytes = outputs * inputs * whole.w.taps() * size_of(kernel.weight);
    const int64_t read_bytes = fresh_bytes * std::min(whole.stride[height], lines);
    chunk = weight_bytes > cache_bytes / 4
                ? std::clamp<int64_t>(cache_bytes / 2 / read_bytes, 48, most_block_pixels)
                : std::clamp<int64_t>(
                      l1_bytes / (fresh_bytes * lines + outputs * size_of(whole.y.dtype)), 32,
                      most_block_pixels);
    chunk = round_up(chunk, kernel.mr);
    pixels = whole.w.taps() == 1 ? chunk : std::max(chunk, most_block_pixels);
    box = box_of(whole.y.extent, pixels, lines > 1, kernel.mr);
  }

  int64_t chunk, pixels;  // The most pixels in a chunk, and in a block.
  PerAxis box;            // The largest block, unless the problem is pointwise.
};

}  // namespace lamina::kernels
