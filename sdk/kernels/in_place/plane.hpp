// The geometry of a problem in the core's own word size. The ABI counts in 64 bits, which would
// cost a 32-bit core more than the arithmetic of a small layer.
#pragma once

#include <utility>

#include "kernels/in_place/micro_kernels.hpp"

namespace lamina::kernels::in_place {

inline constexpr ptrdiff_t farthest_position = 1 << 28;

inline bool has_zero_points(const Filters& w) {
  const int32_t* zero_points = w.quantization.zero_points;
  const auto count =
      zero_points ? static_cast<ptrdiff_t>(std::max<int64_t>(w.quantization.count, 1)) : 0;
  int32_t any = 0;
  for (ptrdiff_t c = 0; c < count; ++c) any |= zero_points[c];
  return any != 0;
}

// The height or the width.
struct Direction {
  Direction(const Problem& problem, Axis axis)
      : inputs(static_cast<ptrdiff_t>(problem.x.extent[axis])),
        outputs(static_cast<ptrdiff_t>(problem.y.extent[axis])),
        taps(static_cast<ptrdiff_t>(problem.w.size[axis])),
        stride(static_cast<ptrdiff_t>(problem.stride[axis])),
        dilation(static_cast<ptrdiff_t>(problem.dilation[axis])),
        pad(static_cast<ptrdiff_t>(problem.pad[axis])),
        x_stride(static_cast<ptrdiff_t>(problem.x.stride[axis])),
        inner_positions(
            static_cast<size_t>(std::max<ptrdiff_t>(inputs - (taps - 1) * dilation, 0))) {}

  bool is_inside(ptrdiff_t position) const {
    return static_cast<size_t>(position) < static_cast<size_t>(inputs);
  }
  // Tells whether the whole window that begins there lies inside the image.
  bool holds_window(ptrdiff_t first) const { return static_cast<size_t>(first) < inner_positions; }
  // Drops those of `count` taps from `first` on that lie outside the image, and returns how many of
  // them came first.
  ptrdiff_t clip(ptrdiff_t& first, ptrdiff_t& count) const {
    ptrdiff_t dropped = 0;
    for (; count > 0 && first < 0; --count, ++dropped) first += dilation;
    while (count > 0 && first + (count - 1) * dilation >= inputs) --count;
    return dropped;
  }

  ptrdiff_t inputs, outputs, taps, stride, dilation, pad;
  ptrdiff_t x_stride;  // In bytes.
  size_t inner_positions;
};

// An output pixel within its plane, and where its window begins in the input.
struct Pixel {
  ptrdiff_t row, column, top, left;
};
// A pixel whose window holds nothing but padding.
inline constexpr Pixel padding_pixel{0, 0, -2 * farthest_position, 0};

// The pixels that are computed together. They follow each other, from one line into the next.
struct Block {
  Pixel pixels[block_pixels];
  int count;
  bool is_run;  // Set if it is full, and lies within one line.
};

// Tells whether the block is a run whose windows all lie inside the image.
inline bool is_inner_run(const Block& block, const Direction& rows, const Direction& columns) {
  return block.is_run && rows.holds_window(block.pixels[0].top) && block.pixels[0].left >= 0 &&
         columns.holds_window(block.pixels[block_pixels - 1].left);
}

// A matrix has its rows on the batch axis. They become one line of pixels, since a block takes its
// pixels from one plane.
inline void make_rows_a_line(Problem& problem) {
  if (problem.y.extent[width] != 1 || problem.y.extent[height] != 1 || problem.w.size[width] != 1 ||
      problem.pad[width] != 0 || problem.x.extent[width] == 0) {
    return;
  }
  for (Image* image : {&problem.x, &problem.y, &problem.carried, &problem.residual}) {
    image->extent[width] = std::exchange(image->extent[batch], 1);
    image->stride[width] = image->stride[batch];
  }
  problem.stride[width] = 1;
}

}  // namespace lamina::kernels::in_place
