#include "core/graph/links.hpp"

#include <algorithm>

namespace lamina::core {
namespace {

void drop_dead_nodes(Graph& graph) {
  std::vector<bool> needed(graph.tensors.size());
  const auto need = [&](TensorId id) {
    needed[id] = true;
    if (graph[id].bound) needed[graph[id].bound->source] = true;
  };
  for (const TensorId id : graph.all_outputs()) need(id);
  std::vector<Node> live;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_needed = [&](TensorId id) { return id != no_tensor && needed[id]; };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
    for (const TensorId id : node->reads()) need(id);
    live.push_back(std::move(*node));
  }
  std::reverse(live.begin(), live.end());
  graph.nodes = std::move(live);
}

}  // namespace

Links::Links(const Graph& graph)
    : producer(graph.tensors.size(), no_node),
      readers(graph.tensors.size()),
      is_output(graph.tensors.size()) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const TensorId id : graph.nodes[index].reads()) {
      if (readers[id].empty() || readers[id].back() != index) readers[id].push_back(index);
    }
    for (const TensorId id : graph.nodes[index].outputs) {
      if (id != no_tensor) producer[id] = index;
    }
  }
  for (const TensorId id : graph.all_outputs()) is_output[id] = true;
}

Graph prune(Graph graph) {
  drop_dead_nodes(graph);
  std::vector<Tensor> kept;
  std::vector<TensorId> new_id(graph.tensors.size(), no_tensor);
  const auto renumber = [&](TensorId& id) {
    if (id == no_tensor) return;
    if (new_id[id] == no_tensor) {
      new_id[id] = static_cast<TensorId>(kept.size());
      kept.push_back(std::move(graph[id]));
    }
    id = new_id[id];
  };
  for (Input& input : graph.inputs) renumber(input.tensor);
  for (StatePair& state : graph.states) renumber(state.input);
  for (Node& node : graph.nodes) {
    for (TensorId& id : node.inputs) renumber(id);
    if (node.epilogue) {
      renumber(node.epilogue->table);
      renumber(node.epilogue->residual);
    }
    for (TensorId& id : node.outputs) renumber(id);
  }
  for (Output& output : graph.outputs) renumber(output.tensor);
  for (StatePair& state : graph.states) renumber(state.output);
  for (Tensor& tensor : kept) {
    if (tensor.bound) tensor.bound->source = new_id[tensor.bound->source];
  }
  graph.tensors = std::move(kept);
  return graph;
}

}  // namespace lamina::core
