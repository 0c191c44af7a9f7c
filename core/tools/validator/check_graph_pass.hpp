// The checks of a plugin's graph passes. Each throws a Fault at the first broken promise.
#pragma once

#include "core/tools/validator/network.hpp"

namespace lamina::core::validator {

// The example of a pass is parsed as a node whose inputs are the graph's outputs. This returns that
// graph, resolved.
Network example_network(const Specimen& listing);

// The example of a rewrite with "*" in its anchor is parsed likewise, since it has to name its
// operator. This returns the one node that it lists.
Specimen listed_node(Specimen listing);

// Checks that the pass leaves a valid graph with the results that it promises. A pass that runs
// after quantization is tried at every precision. Returns the network's outputs after the pass, in
// f32, or nothing if the pass never changed the graph.
std::optional<std::vector<Array>> check_graph_pass(const Network& network, const Registry& registry,
                                                   const lamina_graph_pass& pass);

}  // namespace lamina::core::validator
