// Encodes the pictures that Lamina draws. They are 8-bit RGB.
#pragma once

#include <string>

#include "core/base/output_file.hpp"
#include "core/io/image.hpp"

namespace lamina::core {

// A PNG from encode_png(), which names Lamina as its software. A photograph is never of this kind.
extern const FileKind drawn_picture;

std::string encode_png(const Image& image);
std::string encode_jpeg(const Image& image);

}  // namespace lamina::core
