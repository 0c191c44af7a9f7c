#pragma once

#include <optional>
#include <string>

#include "core/tools/scaffold/skeleton.hpp"

namespace lamina::core::scaffold {

// An output that is unlike the first input.
struct OutputShape {
  DType dtype = DType::f32;
  std::string extents;  // A C++ list, as in "{node_.input(0).dim(0), 4}".
  std::string example;  // What the model declares for the first such node, as in "[1, 4]".
};

// Writes the shape that the model declares for an output in terms of the node's inputs and
// attributes, with a formula for each axis that fits all of the model's nodes. Returns nothing if
// the model declares no shape, or always that of the first input.
std::optional<OutputShape> declared_output(const Usage& usage, size_t output);

}  // namespace lamina::core::scaffold
