#pragma once

#include "core/graph/graph.hpp"

namespace lamina::core::onnx {

// A ModelProto. Throws Malformed or Problems.
Graph import(std::string_view bytes, const std::string& path);

// Writes the experimental operators that ONNX withdrew as today's.
Graph replace_withdrawn(Graph graph);

// Writes each QLinear operator as Dequantize, its float operator and Quantize.
Graph expand_qlinear(Graph graph);

}  // namespace lamina::core::onnx
