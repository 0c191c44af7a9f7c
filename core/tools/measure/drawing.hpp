// Draws findings on the pictures that they were found in.
#pragma once

#include "core/tools/measure/class_names.hpp"
#include "core/tools/measure/findings.hpp"

namespace lamina::core {

// A copy of an image in 8-bit RGB. Measurements without a white are spread from black to white.
Image to_canvas(const Image& image);

// Draws boxes with their names and scores, or tints each class but 0 and lists those in a corner. A
// class has the same colour in every picture. The canvas may have another size than the finding.
void draw_finding(const Findings& finding, const ClassNames& names, Image& canvas);

}  // namespace lamina::core
