// The TFLite importer. read() copies the file into a graph of TFLite's own operators, and
// translate() rewrites those as ONNX's, with one rule for each operator (see translator.hpp). An
// operator without a rule stays as it is, for a plugin to take. Where the file could be read in
// more than one way, the importer follows LiteRT's kernels.
#pragma once

#include <string>
#include <string_view>

#include "core/graph/graph.hpp"

namespace lamina::core::tflite {

inline constexpr const char* domain = "tflite";

// Returns the file's first subgraph as it is: nodes of the domain "tflite" with their options as
// attributes, and every tensor with the type and shape that the file declares. A quantized tensor
// becomes f32 with a QDQ encoding. The exception is a computed tensor of more than 16 bits, which
// keeps its integers and has their scale as its quantization. `bytes` must be aligned to 8.
Graph read(std::string_view bytes, const std::string& path);

// Gives each node the values that LiteRT's kernel would see, where that kernel works on a tensor's
// stored integers and ignores its scale and zero point. translate() calls this first.
Graph read_integers_as_litert_does(Graph source);

// Whether split_complex() can give that operator a complex tensor as its first input, or as its
// first output.
bool takes_complex(std::string_view type, bool as_output);
// Replaces each complex tensor by two real ones. RFFT2D then writes both, REAL, IMAG and
// COMPLEX_ABS read both, and an operator that only moves elements runs once for each. translate()
// calls this.
Graph split_complex(Graph source);

// Writes those nodes as ONNX's where it can, and leaves the others to plugins.
Graph translate(Graph source);

}  // namespace lamina::core::tflite
