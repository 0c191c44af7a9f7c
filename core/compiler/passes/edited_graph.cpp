#include "core/compiler/passes/edited_graph.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "core/compiler/passes/passes.hpp"

namespace lamina::core {

EditedGraph::EditedGraph(Graph source, std::string author)
    : graph(prune(std::move(source))),
      author_(std::move(author)),
      source_nodes_(static_cast<int>(graph.nodes.size())),
      source_tensors_(static_cast<TensorId>(graph.tensors.size())),
      used_outputs_(graph.nodes.size()) {
  Links links(graph);
  for (TensorId id = 0; id < source_tensors_; ++id) {
    edges_.push_back({links.producer[id], std::move(links.readers[id])});
  }
  for (const Output& output : graph.outputs) ++edges_[output.tensor].as_output;
  for (const Edges& edges : edges_) {
    if (edges.producer != no_node && edges.is_used()) ++used_outputs_[edges.producer];
  }
}

TensorId EditedGraph::add(Tensor tensor) {
  tensor.name = fmt::format("new tensor {}", std::ssize(graph.tensors) - source_tensors_);
  edges_.emplace_back();
  return graph.add(std::move(tensor));
}

void EditedGraph::append(Node node) {
  for (const TensorId id : node.outputs) {
    if (id != no_tensor) edges_[id].producer = static_cast<int>(graph.nodes.size());
  }
  graph.nodes.push_back(std::move(node));
  used_outputs_.push_back(0);
}

TensorId EditedGraph::current(TensorId id) const {
  while (id != no_tensor && edges_[id].stand_in != no_tensor) id = edges_[id].stand_in;
  return id;
}

bool EditedGraph::is_shared(TensorId id) const {
  return readers(id).size() > 1 || edges_[id].as_output > 0 || graph[id].encoding;
}

int EditedGraph::next_node(int after) const {
  for (int node = after + 1; node < source_nodes_; ++node) {
    if (is_needed(node)) return node;
  }
  return no_node;
}

// Records that a tensor got its first use or lost its last. If that changes whether its producer is
// needed, the producer is added to `changed`.
void EditedGraph::note_use(TensorId id, int change, std::vector<int>& changed) {
  const int node = producer(id);
  if (node == no_node) return;
  const bool was_needed = is_needed(node);
  used_outputs_[node] += change;
  if (is_needed(node) != was_needed) changed.push_back(node);
}

void EditedGraph::link(int node, TensorId id, std::vector<int>& woken) {
  std::vector<int>& list = edges_[id].readers;
  const auto place = std::lower_bound(list.begin(), list.end(), node);
  if (place != list.end() && *place == node) return;
  if (!edges_[id].is_used()) note_use(id, 1, woken);
  list.insert(place, node);
}

void EditedGraph::unlink(int node, TensorId id, std::vector<int>& dropped) {
  std::vector<int>& list = edges_[id].readers;
  const auto place = std::lower_bound(list.begin(), list.end(), node);
  if (place == list.end() || *place != node) return;
  list.erase(place);
  if (!edges_[id].is_used()) note_use(id, -1, dropped);
}

// The added nodes that the tensor is computed from, without passing through a node of the source
// graph, or through one whose entry in `stop_at` is set.
std::vector<int> EditedGraph::added_ancestors(TensorId id, const std::vector<int>& stop_at) const {
  std::set<int> found;
  for (std::vector<TensorId> open{id}; !open.empty();) {
    const int node = producer(open.back());
    open.pop_back();
    if (node < source_nodes_ || (!stop_at.empty() && stop_at[node] != no_node)) continue;
    if (!found.insert(node).second) continue;
    for (const TensorId input : graph.nodes[node].reads()) open.push_back(input);
  }
  return {found.begin(), found.end()};
}

std::vector<int> EditedGraph::replace(TensorId old, TensorId replacement) {
  std::vector<int> moved = readers(old);
  if (!moved.empty() && moved.back() >= source_nodes_) {
    const std::vector<int> kept = added_ancestors(replacement);
    std::erase_if(moved,
                  [&](int node) { return std::binary_search(kept.begin(), kept.end(), node); });
  }

  // The replacement gets its uses before `old` loses any, so that what both depend on stays needed.
  std::vector<int> woken, dropped;
  const int outputs = edges_[old].as_output;
  if (outputs > 0 && !edges_[replacement].is_used()) note_use(replacement, 1, woken);
  edges_[replacement].as_output += outputs;
  for (Output& output : graph.outputs) {
    if (output.tensor == old) output.tensor = replacement;
  }
  for (const int node : moved) {
    std::vector<TensorId>& inputs = graph.nodes[node].inputs;
    std::replace(inputs.begin(), inputs.end(), old, replacement);
    link(node, replacement, woken);
  }
  std::vector<int> changed = moved;
  for (size_t i = 0; i < woken.size(); ++i) {
    // A node that was not needed has missed the replacements of its inputs. One that is inserted
    // after `old` is not affected, since `old` has no stand-in yet.
    const int node = woken[i];
    for (TensorId& id : graph.nodes[node].inputs) {
      if (id == no_tensor) continue;
      if (current(id) != id) {
        const std::vector<int> before = added_ancestors(current(id));
        if (!std::binary_search(before.begin(), before.end(), node)) id = current(id);
        changed.push_back(node);
      }
      link(node, id, woken);
    }
  }

  edges_[old].as_output = 0;
  if (outputs > 0 && !edges_[old].is_used()) note_use(old, -1, dropped);
  for (const int node : moved) unlink(node, old, dropped);
  for (size_t i = 0; i < dropped.size(); ++i) {
    const int node = dropped[i];
    for (const TensorId id : graph.nodes[node].reads()) unlink(node, id, dropped);
  }
  edges_[old].stand_in = replacement;
  history_.push_back({old, replacement, std::move(dropped)});
  return changed;
}

// Names follow the rule of rewrites, so that overrides, traces and reports still find the model's
// layers. The nodes that were added for one replacement are a group. Its heir takes the name of the
// node that it replaces, and lists the other dropped nodes as fused. The rest get numbered names.
void EditedGraph::name_additions() {
  std::unordered_set<std::string> taken;
  for (const Node& node : graph.nodes) taken.insert(node.name);
  for (const Tensor& tensor : graph.tensors) taken.insert(tensor.name);
  std::map<std::string, int> counters;
  const auto fresh_name = [&](const std::string& stem) {
    std::string name;
    do {
      name = stem + part_separator + std::to_string(++counters[stem]);
    } while (!taken.insert(name).second);
    return name;
  };

  std::vector<int> heirs(graph.nodes.size(), no_node);
  std::vector<bool> has_heir(graph.nodes.size()), is_listed(graph.nodes.size());
  std::vector<bool> is_named(graph.tensors.size());
  for (const Replacement& step : history_) {
    const TensorId fresh = current(step.replacement);
    const int former = producer(step.old), writer = producer(fresh);
    const bool has_stem = former != no_node && former < source_nodes_;
    const std::string stem = has_stem ? graph.nodes[former].name : author_;
    const std::vector<int> group = added_ancestors(fresh, heirs);
    int heir = writer;
    for (const int node : group) {
      if (has_stem && graph.nodes[node].op() == graph.nodes[former].op()) heir = node;
    }
    for (const int node : group) {
      heirs[node] = heir;
      const bool inherits = node == heir && has_stem && !is_needed(former) && !has_heir[former];
      graph.nodes[node].name = inherits ? stem : fresh_name(stem);
      if (inherits) has_heir[former] = true;
    }
    if (writer != no_node && heirs[writer] != no_node) heir = heirs[writer];
    for (auto node = step.dropped.rbegin(); heir != no_node && node != step.dropped.rend();
         ++node) {
      if (*node >= source_nodes_ || is_needed(*node) || is_listed[*node]) continue;
      is_listed[*node] = true;
      const Node& gone = graph.nodes[*node];
      std::vector<std::string>& fused = graph.nodes[heir].fused;
      if (!has_heir[*node]) fused.push_back(gone.name);
      fused.insert(fused.end(), gone.fused.begin(), gone.fused.end());
    }

    const bool is_input = former == no_node && !graph[step.old].is_constant();
    if (fresh >= source_tensors_ && step.old < source_tensors_ && !is_named[fresh] && !is_input &&
        !edges_[step.old].is_used()) {
      graph[fresh].name = std::exchange(graph[step.old].name, fresh_name(stem));
      is_named[fresh] = true;
    }
  }
  for (int node = source_nodes_; node < std::ssize(graph.nodes); ++node) {
    if (heirs[node] == no_node) graph.nodes[node].name = fresh_name(author_);
  }
  for (TensorId id = source_tensors_; id < std::ssize(graph.tensors); ++id) {
    const int node = producer(id) != no_node || readers(id).empty() ? producer(id) : readers(id)[0];
    if (is_named[id] || node == no_node) continue;
    const std::string& name = graph.nodes[node].name;
    graph[id].name = fresh_name(name.substr(0, name.find(part_separator)));
  }
}

// Keeps the order of the source graph, and puts each other node just before its first reader.
std::vector<int> EditedGraph::running_order() const {
  enum class State : uint8_t { unseen, open, placed };
  std::vector<State> states(graph.nodes.size());
  std::vector<int> order, stack;
  for (int root = 0; root < std::ssize(graph.nodes); ++root) {
    if (is_needed(root)) stack.push_back(root);
    while (!stack.empty()) {
      const int node = stack.back();
      if (states[node] != State::unseen) {
        if (std::exchange(states[node], State::placed) == State::open) order.push_back(node);
        stack.pop_back();
        continue;
      }
      states[node] = State::open;
      for (const TensorId id : graph.nodes[node].reads()) {
        if (producer(id) == no_node) continue;
        check(states[producer(id)] != State::open,
              "it made a cycle: {} reads {}, which is computed from that node's own result",
              graph.nodes[node].describe(), in_quotes(graph[id].name));
        stack.push_back(producer(id));
      }
    }
  }
  return order;
}

Graph EditedGraph::finish() {
  name_additions();
  for (Tensor& tensor : graph.tensors) {
    if (!tensor.bound || edges_[tensor.bound->source].is_used()) continue;
    tensor.bound->source = graph[current(tensor.bound->source)].bound->source;
  }
  std::vector<Node> ordered;
  for (const int node : running_order()) ordered.push_back(std::move(graph.nodes[node]));
  graph.nodes = std::move(ordered);
  return prune(std::move(graph));
}

}  // namespace lamina::core
