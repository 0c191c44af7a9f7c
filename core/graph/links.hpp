#pragma once

#include <vector>

#include "core/graph/graph.hpp"

namespace lamina::core {

inline constexpr int no_node = -1;

// Who writes and who reads each tensor, as indices of nodes. A snapshot: edits do not update it.
struct Links {
  explicit Links(const Graph& graph);

  // The one node that reads the tensor, unless there are others or it leaves the model.
  int only_reader(TensorId tensor) const {
    return readers[tensor].size() == 1 && !is_output[tensor] ? readers[tensor][0] : no_node;
  }

  std::vector<int> producer;
  std::vector<std::vector<int>> readers;  // In order, each node once.
  std::vector<bool> is_output;
};

// Drops the nodes that no output depends on, then the tensors that nothing names. Ids change.
Graph prune(Graph graph);

}  // namespace lamina::core
