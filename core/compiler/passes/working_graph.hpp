#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "core/graph/links.hpp"

namespace lamina::core {

// A graph that is rebuilt node by node. It counts each tensor's readers, including the nodes that
// are still to be appended. So a rewrite can tell whether a tensor is shared, and a tensor that
// loses its last reader is freed at once.
class WorkingGraph {
 public:
  // Moves the nodes out into `pending`.
  WorkingGraph(Graph source, std::vector<Node>& pending);

  // A state of the graph that undo() can return to, by removing what was added since.
  struct Mark {
    size_t tensors, nodes;
  };
  Mark mark() const { return {graph.tensors.size(), graph.nodes.size()}; }
  void undo(const Mark& mark);

  TensorId add(Tensor tensor);
  // The node's reads must already have been counted with count_reads().
  void append(Node node);
  // The state's input must have been added since the last mark, for undo() to take it back.
  void add_state(StatePair state);
  void count_reads(const Node& node, int change);
  // From now on, current(old) gives `replacement`, so nodes that are still to come read that.
  void replace(TensorId old, TensorId replacement);
  TensorId current(TensorId id) const { return id == no_tensor ? id : facts_[id].stand_in; }

  int producer(TensorId id) const { return facts_[id].producer; }
  bool is_shared(TensorId id) const { return facts_[id].readers > 1 || graph[id].encoding; }

  // Drops those of the tensors that nothing reads, and all that only they needed. Returns the names
  // of the dropped nodes.
  std::vector<std::string> release(std::vector<TensorId> tensors);
  // Returns the next of "stem#1", "stem#2" and so on that no node or tensor has as its name.
  std::string fresh_name(const std::string& stem, int& counter);
  Graph finish();

  Graph graph;

 private:
  struct Facts {
    TensorId stand_in = no_tensor;
    int producer = no_node;
    // Being a model's output counts as two readers, so that the tensor is always shared.
    int64_t readers = 0;
  };
  bool is_unread(const Node& node) const;

  std::vector<Facts> facts_;
  std::unordered_set<std::string> names_;
};

}  // namespace lamina::core
