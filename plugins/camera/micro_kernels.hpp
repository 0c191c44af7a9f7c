// The micro-kernels that make a row of a network's input from rows of a frame. They compute in
// integers only, so every instruction set gives the same bits.
//
// A row passes through three forms:
// - The frame's rows are decoded to colours, clamped, and blended into *lines*. There is one line
//   for each colour. It has the frame's width, and 16-bit levels with 6 bits of fraction.
// - Each line is spread to the network's width, and rounded to bytes.
// - The bytes are looked up in the tables, and stored.
#pragma once

#include <array>
#include <cstdint>

#include "lamina/dtype.hpp"

namespace lamina::camera {

inline constexpr int32_t whole_weight = 1 << 14;  // The sum of a pixel's weights on one axis.
// The micro-kernels work in whole vectors, so lines, rows of bytes and tables of taps are padded to
// a multiple of this many pixels. Only the frame and the output have no padding.
inline constexpr int64_t vector_pixels = 64;
inline constexpr int64_t block_levels = 8;  // The levels that one shuffle can pick from.

// How the bytes of a row are arranged. Which colour or chroma comes first is up to the Decoding.
enum class Packing { luma, planar, rgb, rgba, semi_planar, planar_chroma, yuyv, uyvy };

// How bytes become the levels of the lines. From YUV, line 0 is the colour that takes the first
// chroma, which is blue for U and red for V. Line 1 is green, and line 2 takes the second chroma.
struct Decoding {
  Packing packing = Packing::luma;
  int lines = 1;
  int16_t black = 0;
  int16_t luma_gain = 1 << 14;            // With 14 bits of fraction.
  std::array<int16_t, 2> chroma_gains{};  // With 13, into lines 0 and 2.
  std::array<int16_t, 2> green_gains{};   // With 13.
  std::array<int16_t, 3> grey_weights{};  // With 15, for one line from three colours.
};

// Each plane's bytes of one row, from an even column on.
using FrameRow = std::array<const uint8_t*, 3>;

// A row of values for each colour.
template <class T>
struct ColourRows {
  T* data;
  int64_t pitch;

  T* operator[](int64_t line) const { return data + line * pitch; }
};
using Lines = ColourRows<int16_t>;

// For each resized pixel of an axis, the first pixel that it blends, and the weights of that one
// and those that follow. The weights are in pairs, since one instruction multiplies and adds two.
struct TapTable {
  int32_t* first;
  int16_t* weights;
  int64_t pitch;  // The number of pixels that there is room for.
  int64_t pairs;
  // This many neighbours, 4, 2 or 1, find a pair of their taps among the same `block_levels`.
  int neighbours = 1;

  int16_t& weight(int64_t pixel, int64_t tap) const {
    return weights[(tap / 2 * pitch + pixel) * 2 + tap % 2];
  }
};

// A row of the output, of one or three channels.
struct ByteRow {
  uint8_t* data;
  int64_t width, channels, column_stride, channel_stride;
};
// A pointer for each channel.
using PerChannel = std::array<const uint8_t*, 3>;

struct MicroKernels {
  // Sets lines = weight * row for the first row, and adds weight * row to them for the others. It
  // reads nothing but the bytes of `count` pixels.
  void (*add_row)(const Decoding&, const FrameRow& row, int64_t count, int16_t weight,
                  bool is_first, Lines lines);
  // These two make `count` bytes of each line: by blending its pixels, or one from each.
  void (*spread)(Lines lines, int line_count, const TapTable& columns, int64_t count,
                 ColourRows<uint8_t> bytes);
  void (*round)(const int16_t* line, int64_t count, uint8_t* bytes);
  void (*arrange_table)(const uint8_t* table, uint8_t* arranged);
  // Stores each channel's bytes, after looking them up in its arranged table unless that is null.
  void (*store)(const PerChannel& bytes, const PerChannel& tables, const ByteRow& row);
};

const MicroKernels& micro_kernels_for(Isa isa);

}  // namespace lamina::camera
