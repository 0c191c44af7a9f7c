// Copies activations into the form that the packed product reads: dense, channels last, with their
// padding written out, as floats or int16.
#pragma once

#include "lamina/dtype.hpp"
#include "lamina/view.hpp"

namespace lamina::packed {

constexpr int64_t staged_size(Precision precision) { return precision == Precision::f32 ? 4 : 2; }
// The scratch for that many staged elements. The loops read a little past them.
constexpr int64_t staged_bytes(Precision precision, int64_t count) {
  return count * staged_size(precision) + LAMINA_OVERREAD_BYTES;
}

// False where huge pads or dilations would make the staged pixels outnumber those that are used.
bool is_worth_staging(const Dims& staged, const Dims& input, const Dims& output, int64_t taps);

// Part of a tensor. Strides are in elements.
struct Pixels {
  DType dtype = DType::f32;
  const void* data = nullptr;
  int32_t zero_point = 0;
  int64_t channels = 0, channel_stride = 1;
  Dims extent, stride;
};

// One image of a view whose axes are batch, channels and space.
Pixels image_of(const lamina_view& view, int64_t image, int64_t first_channel, int64_t channels);

// Copies the box of pixels from `begin`, which may reach outside on every side. 8-bit values lose
// their zero point; 16-bit values keep it, and are padded with it.
void stage(const Pixels& pixels, const Dims& begin, const Dims& extent, std::byte* to);

}  // namespace lamina::packed
