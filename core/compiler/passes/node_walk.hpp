// The walk of resolve() through a model's nodes. It does away with what importers make of control
// flow (see importer/import.hpp): it takes one side of a choice, unrolls loops, and keeps track of
// lists. Every other node goes to the Resolver.
//
// A node that cannot be resolved stays in the graph, and its outputs are *blocked*: their shapes
// are unknown, so all that can be checked of their readers is whether their operators are known.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/compiler/passes/lists.hpp"
#include "core/compiler/passes/resolver.hpp"

namespace lamina::core {

struct NodeFault {
  std::string node, problem;
  bool is_unknown_operator = false;
};

class NodeWalk {
 public:
  NodeWalk(WorkingGraph& work, Resolver& resolver, const Registry& registry)
      : work_(work), resolver_(resolver), registry_(registry), lists_(work) {}

  void block(TensorId id) { blocked_.insert(id); }
  // The nodes must be in running order, and their reads must have been counted.
  void walk(const std::vector<Node>& nodes);

  const std::vector<NodeFault>& faults() const { return faults_; }
  bool is_list(TensorId id) const { return lists_.contains(work_.current(id)); }

 private:
  bool is_blocked(TensorId id) const { return blocked_.contains(work_.current(id)); }
  bool reads_blocked(const Node& node) const;
  Node with_current_inputs(const Node& original);
  void visit(const Node& original);
  bool choose(const Node& choice);
  void note_fault(const Node& node, const std::exception& error);
  void keep_unresolved(Node node);

  // These are in loops.cpp. A loop is its head, the nodes of its body, and its tail.
  void resolve_loop(const std::vector<Node>& loop);
  void unroll(const std::vector<Node>& loop);
  std::vector<Node> copy_of_iteration(const std::vector<Node>& loop, int64_t iteration,
                                      const std::vector<TensorId>& carried);

  WorkingGraph& work_;
  Resolver& resolver_;
  const Registry& registry_;
  Lists lists_;
  std::set<TensorId> blocked_;
  std::vector<NodeFault> faults_;
  int64_t unrolled_nodes_ = 0;
  std::map<std::string, int> copy_counts_;  // By the name of the original.
};

}  // namespace lamina::core
