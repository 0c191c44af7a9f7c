#pragma once

#include <string>
#include <vector>

#include "core/graph/links.hpp"

namespace lamina::core {

// A resolved graph while a plugin's pass edits it, with edges that follow each edit.
//
// A node is *needed* while an output of the model depends on it, and only needed nodes count as
// readers. So a node that was just added is not needed until a replacement makes it so. Nothing is
// removed before finish(), because the pass may still hold a tensor that has lost its readers, and
// use it again. New nodes go to the end of the list, whatever they read.
class EditedGraph {
 public:
  // `author` is the stem for the names of additions that replace no node of the model.
  EditedGraph(Graph source, std::string author);

  TensorId add(Tensor tensor);
  void append(Node node);
  // Makes the readers of `old` read `replacement`, and returns them. Added nodes that `replacement`
  // is computed from keep reading `old`, which is how a pass inserts a node after a tensor.
  std::vector<int> replace(TensorId old, TensorId replacement);
  // The tensor that now stands for this one.
  TensorId current(TensorId id) const;

  int producer(TensorId id) const { return edges_[id].producer; }
  const std::vector<int>& readers(TensorId id) const { return edges_[id].readers; }
  bool is_shared(TensorId id) const;
  bool is_needed(int node) const { return used_outputs_[node] > 0; }
  // The first needed node of the source graph that comes after this one, or no_node.
  int next_node(int after) const;
  int64_t added_nodes() const { return std::ssize(graph.nodes) - source_nodes_; }
  int64_t replacements() const { return std::ssize(history_); }

  // Names the additions, puts the needed nodes in running order and drops the others. Fails if
  // there is no such order.
  Graph finish();

  Graph graph;

 private:
  struct Edges {
    int producer = no_node;
    std::vector<int> readers;  // The needed ones, in the order of the list.
    int as_output = 0;
    TensorId stand_in = no_tensor;

    bool is_used() const { return !readers.empty() || as_output > 0; }
  };
  struct Replacement {
    TensorId old, replacement;
    std::vector<int> dropped;  // The nodes that were needed only for `old`.
  };

  void link(int node, TensorId id, std::vector<int>& woken);
  void unlink(int node, TensorId id, std::vector<int>& dropped);
  void note_use(TensorId id, int change, std::vector<int>& changed);
  std::vector<int> added_ancestors(TensorId id, const std::vector<int>& stop_at = {}) const;
  void name_additions();
  std::vector<int> running_order() const;

  std::string author_;
  int source_nodes_;
  TensorId source_tensors_;
  std::vector<Edges> edges_;
  std::vector<int> used_outputs_;  // For each node, how many of its outputs are used.
  std::vector<Replacement> history_;
};

}  // namespace lamina::core
