// The loop that both algorithms share. It takes up to 64 output channels at a time through all the
// pixels of a tile, in blocks of three.
//
// An algorithm multiplies the inputs as they are stored, with their zero point. The surplus that
// this adds to a channel's sums is the same for every pixel, and it is all that a window of nothing
// but padding gives. So the first block begins with such a window, and its sums become the offsets
// that all others begin with. That spares a separate pass over the weights, which would double the
// work of a fully connected layer.
#pragma once

#include "kernels/in_place/output_stage.hpp"

namespace lamina::kernels::in_place {

template <class Algorithm, class X>
void run_plane(Algorithm& algorithm, OutputStage<X>& output, Sums<X>& sums, bool& has_offsets) {
  const Direction &rows = algorithm.rows, &columns = algorithm.columns;
  Pixel next{0, 0, -rows.pad, -columns.pad};
  const auto take_pixel = [&] {
    const Pixel pixel = next;
    ++next.column;
    next.left += columns.stride;
    return pixel;
  };
  const auto wrap = [&] {
    if (next.column == columns.outputs)
      next = {next.row + 1, 0, next.top + rows.stride, -columns.pad};
  };
  do {
    Block block;
    block.is_run = has_offsets && next.column + block_pixels <= columns.outputs;
    if (block.is_run) {
      block = {{take_pixel(), take_pixel(), take_pixel()}, block_pixels, true};
      wrap();
    } else {
      block.count = 0;
      if (!has_offsets) block.pixels[block.count++] = padding_pixel;
      for (; block.count < block_pixels && next.row < rows.outputs; wrap())
        block.pixels[block.count++] = take_pixel();
    }
    algorithm.accumulate(block, output.resume(block, sums), sums);
    if (has_offsets) [[likely]] {
      output.finish(block, sums);
    } else {
      output.finish_with_offsets(block, sums);
      has_offsets = true;
    }
  } while (next.row < rows.outputs);
}

// This is not inlined, so that the stack never holds the buffers of both algorithms.
template <class Algorithm>
[[gnu::noinline]] void run_blocks(const Problem& problem) {
  using X = typename Algorithm::Input;
  Algorithm algorithm(problem);
  OutputStage<X> output(problem);
  Sums<X> sums;
  const PerAxis planes{problem.y.extent[batch], problem.y.extent[depth], 1, 1};
  for (ptrdiff_t first = 0, count = 0; first < problem.y.channels; first += count) {
    count = algorithm.take_channels(first);
    output.take_channels(first, count);
    std::fill_n(sums.offsets, Sums<X>::most_channels, 0);
    bool has_offsets = std::is_floating_point_v<X>;
    PerAxis plane{};
    do {
      algorithm.take_plane(plane);
      output.take_plane(plane);
      run_plane(algorithm, output, sums, has_offsets);
    } while (advance(plane, planes));
  }
}

}  // namespace lamina::kernels::in_place
