#pragma once

#include "core/graph/graph.hpp"

namespace lamina::core {

// Makes an output the index of its highest score along `axis`, which it then lacks. The index is
// uint8 if that can hold it, and otherwise int32. The new nodes are not yet bound.
void add_best_class(Graph& graph, int output, int axis);

}  // namespace lamina::core
