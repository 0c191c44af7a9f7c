#include "core/compiler/passes/working_graph.hpp"

#include <algorithm>
#include <utility>

#include "core/compiler/passes/passes.hpp"

namespace lamina::core {

WorkingGraph::WorkingGraph(Graph source, std::vector<Node>& pending) : graph(std::move(source)) {
  pending = std::exchange(graph.nodes, {});
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    facts_.push_back({id});
    names_.insert(graph[id].name);
  }
  for (const Node& node : pending) {
    count_reads(node, 1);
    names_.insert(node.name);
  }
  for (const TensorId id : graph.all_outputs()) facts_[id].readers += 2;
}

void WorkingGraph::undo(const Mark& mark) {
  for (size_t i = mark.nodes; i < graph.nodes.size(); ++i) count_reads(graph.nodes[i], -1);
  graph.nodes.resize(mark.nodes);
  std::erase_if(graph.states, [&](const StatePair& state) {
    return static_cast<size_t>(state.input) >= mark.tensors;
  });
  graph.tensors.resize(mark.tensors);
  facts_.resize(mark.tensors);
}

TensorId WorkingGraph::add(Tensor tensor) {
  facts_.push_back({graph.add(std::move(tensor))});
  return facts_.back().stand_in;
}

void WorkingGraph::append(Node node) {
  for (const TensorId id : node.outputs) {
    if (id != no_tensor) facts_[id].producer = static_cast<int>(graph.nodes.size());
  }
  graph.nodes.push_back(std::move(node));
}

void WorkingGraph::add_state(StatePair state) {
  facts_[state.output].readers += 2;
  graph.states.push_back(std::move(state));
}

void WorkingGraph::count_reads(const Node& node, int change) {
  std::vector<TensorId> reads = node.reads();
  std::sort(reads.begin(), reads.end());
  reads.erase(std::unique(reads.begin(), reads.end()), reads.end());
  for (const TensorId id : reads) facts_[current(id)].readers += change;
}

void WorkingGraph::replace(TensorId old, TensorId replacement) {
  facts_[old].stand_in = replacement;
  facts_[replacement].readers += std::exchange(facts_[old].readers, 0);
}

bool WorkingGraph::is_unread(const Node& node) const {
  return std::all_of(node.outputs.begin(), node.outputs.end(),
                     [&](TensorId id) { return id == no_tensor || facts_[id].readers == 0; });
}

std::vector<std::string> WorkingGraph::release(std::vector<TensorId> tensors) {
  std::vector<std::string> gone;
  while (!tensors.empty()) {
    const TensorId id = tensors.back();
    tensors.pop_back();
    if (facts_[id].readers > 0) continue;
    graph[id].data = {};
    if (producer(id) == no_node || !is_unread(graph.nodes[producer(id)])) continue;
    // A node without outputs is dead, and finish() removes it.
    const Node node = std::exchange(graph.nodes[producer(id)], {});
    for (const TensorId output : node.outputs) {
      if (output != no_tensor) facts_[output].producer = no_node;
    }
    count_reads(node, -1);
    for (const TensorId input : node.reads()) tensors.push_back(input);
    gone.push_back(node.name);
    gone.insert(gone.end(), node.fused.rbegin(), node.fused.rend());
  }
  std::reverse(gone.begin(), gone.end());
  return gone;
}

std::string WorkingGraph::fresh_name(const std::string& stem, int& counter) {
  std::string name;
  do {
    name = stem + part_separator + std::to_string(++counter);
  } while (!names_.insert(name).second);
  return name;
}

Graph WorkingGraph::finish() {
  for (Output& output : graph.outputs) output.tensor = current(output.tensor);
  for (StatePair& state : graph.states) state.output = current(state.output);
  return prune(std::move(graph));
}

}  // namespace lamina::core
