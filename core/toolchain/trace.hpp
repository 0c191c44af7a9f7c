// A folder with every layer's outputs.
#pragma once

#include <string>
#include <vector>

#include "core/graph/graph.hpp"

namespace lamina::core {

// The source model's values of a tensor, from those that the artifact stores.
Array real_values(const Tensor& tensor, const Array& stored);

// Writes "007_stem+activation.npy" and so on, in the order of computing, and index.json, which has
// each file's exact layer and tensor names and its scale. `trace` is by tensor id. Values are real
// ones unless `raw`. Files of an earlier trace in the folder are not listed in the index.
void write_trace(const std::string& folder, const Graph& graph, const std::vector<Array>& trace,
                 bool raw);

}  // namespace lamina::core
