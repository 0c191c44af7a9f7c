// How equalization adds layers that offer LAMINA_SERVICE_AFFINE to an f32 graph.
#pragma once

#include <map>

#include "core/registry/registry.hpp"

namespace lamina::core::quantizer {

// Adds a tensor of the same shape, whose name has that suffix.
TensorId add_twin(Graph& graph, TensorId id, const char* suffix);

// Returns a bound node that computes `to` from `from`. Its constants are added to the graph.
Node affine_node(Graph& graph, const std::string& name, TensorId from, TensorId to, int axis,
                 const std::vector<float>& gains, const std::vector<float>& offsets,
                 const Registry& registry);

// Puts each of `added` before the node whose index is its key.
void insert_nodes(Graph& graph, const std::multimap<int, Node>& added);

}  // namespace lamina::core::quantizer
