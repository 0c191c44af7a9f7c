// Makes a camera's frame of an image file, so that photographs can calibrate and test a model that
// takes frames, and an image of a frame, so that it can be shown. These are for the formats that
// is_encoded() names. What a model makes of a frame is up to its own layers.
#pragma once

#include "core/io/image.hpp"

namespace lamina::core {

// `pixels` are f32 from 0 to 255, with the shape [height, width, 1 or 3]. Pixels that share their
// chroma get its average.
Array encode_frame(const Array& pixels, const Preprocessing& how);

Image decode_frame(const uint8_t* frame, int64_t height, int64_t width, const Preprocessing& how);

}  // namespace lamina::core
