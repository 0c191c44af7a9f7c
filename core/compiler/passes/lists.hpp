#pragma once

#include <map>
#include <vector>

#include "core/compiler/passes/working_graph.hpp"

namespace lamina::core {

// The lists of a graph that is being resolved (see list_attribute in importer/import.hpp). A list
// is never computed. It is only a record of which tensors are its members.
class Lists {
 public:
  explicit Lists(WorkingGraph& work) : work_(work) {}

  bool contains(TensorId id) const { return members_.contains(id); }
  // The caller must have counted a read of each member, which keeps it alive.
  void define(TensorId list, std::vector<TensorId> members) { members_[list] = std::move(members); }

  // If the node makes a list, this records it and returns true. Otherwise it gives the node the
  // members of the lists that it reads, and fails if the node cannot take lists.
  bool settle(Node& node);

 private:
  std::vector<TensorId> joined_inputs(const Node& node, size_t count);
  size_t position(const Node& node, size_t input, int64_t count, int64_t last) const;

  WorkingGraph& work_;
  std::map<TensorId, std::vector<TensorId>> members_;
};

}  // namespace lamina::core
