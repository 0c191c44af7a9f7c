// The ONNX importer. model_proto.hpp parses the file into views of its bytes, and import() builds a
// graph from those. The other functions here are graph passes that rewrite what exporters and
// quantizers emit as ordinary operators, so that no plugin needs to know those forms.
#pragma once

#include "core/graph/graph.hpp"

namespace lamina::core::onnx {

// Imports a serialized ModelProto. Throws Malformed or Problems.
Graph import(std::string_view bytes, const std::string& path);

// See the function of this name in import.hpp.
std::vector<Tensor> declared_tensors(std::string_view bytes);

// Rewrites the experimental operators that ONNX has withdrawn as current ones.
Graph replace_withdrawn(Graph graph);

// Turns sequences into lists (see list_attribute). A reader of a SplitToSequence, whose length
// depends on a shape, reads the tensor that is split instead.
Graph translate_sequences(Graph graph);

// Turns the integer products from ONNX Runtime's dynamic quantizer back into float ones.
Graph restore_dynamically_quantized(Graph graph);

// Writes each QLinear operator as Dequantize, its float operator and Quantize.
Graph expand_qlinear(Graph graph);

}  // namespace lamina::core::onnx
