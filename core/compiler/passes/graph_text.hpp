// A graph as text for people to read and to compare with `diff`. Nothing reads it back.
#pragma once

#include <string>

#include "core/graph/graph.hpp"

namespace lamina::core {

// How a tensor is stored, as in "uint8 [1, 8, 4, 4] scale 0.05 zero 128".
std::string type_text(const Tensor& tensor);

// The inputs, then the nodes in running order with a line for each operand, then the outputs.
std::string graph_text(const Graph& graph);

}  // namespace lamina::core
