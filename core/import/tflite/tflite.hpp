#pragma once

#include <string>
#include <string_view>

#include "core/graph/graph.hpp"

namespace lamina::core::tflite {

inline constexpr const char* domain = "tflite";

// The file's first subgraph as it is: nodes of the domain "tflite" with their options as
// attributes, and every tensor with the type and shape that the file declares. A quantized tensor
// is f32 with a pin. `bytes` must be aligned to 8.
Graph read(std::string_view bytes, const std::string& path);

// Writes those nodes as ONNX's where it can, and leaves the others to plugins.
Graph translate(Graph source);

}  // namespace lamina::core::tflite
