#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/compiler/passes/passes.hpp"
#include "core/compiler/passes/working_graph.hpp"

namespace lamina::core {

// Settles one node after the other. A settled node has been bound to a layer, folded into
// constants, or replaced by a rewrite.
class Resolver {
 public:
  Resolver(WorkingGraph& work, const Registry& registry, const DisabledPasses& disabled);

  // Settles a node of the model, whose producers must already be settled. If it fails, it adds
  // nothing to the graph.
  void settle(const Node& node);
  // Whether any plugin has a layer or a rewrite for the node's operator.
  bool is_known(const Node& node) const;

 private:
  struct Offer {
    const Plugin* plugin;
    const lamina_rewrite* rewrite;
    int rank;  // Its place among all rewrites.
  };
  // The rewrites whose anchors match the node, in the order of the search path.
  std::vector<Offer> offers_for(const Node& node) const;
  // Folds, rewrites or appends a node. Returns true if the node itself was appended.
  bool place(Node node, int depth);
  bool give_own_state(Node& node, const Layer& layer);
  bool rewrite(const Node& anchor, const Plugin* bound_to, int depth, std::string& refusals);
  std::vector<TensorId> add_node(Node node, int output_count, const Node& anchor, int depth);
  std::string replacement_fault(const Node& anchor, const std::vector<TensorId>& replacements,
                                bool has_shapes) const;
  void commit(const Node& anchor, const std::vector<TensorId>& replacements);
  void name_additions(const Node& anchor, const WorkingGraph::Mark& mark);

  WorkingGraph& work_;
  const Registry& registry_;
  std::map<std::string, std::vector<Offer>> offers_;  // Has an entry for every known operator.
  std::vector<Offer> wildcards_;
  int64_t folding_budget_;
  int added_nodes_ = 0;
};

}  // namespace lamina::core
