// The core's side of lamina_editor: one call of a rewrite or of a graph pass. The editor translates
// between the graph and the C ABI, and leaves the edits themselves to an EditableGraph. The anchor
// is the node that a rewrite is offered, and that it may replace.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/graph/graph.hpp"
#include "lamina/abi/graph_pass.h"

namespace lamina::core {

// What a plugin may ask of the graph. Each function may throw, and the plugin then gets the
// exception's text as an error. Pointers to nodes are valid until the next edit.
struct EditableGraph {
  const Graph& graph;
  std::function<const Node*(TensorId)> producer;
  std::function<bool(TensorId)> is_shared;
  std::function<TensorId(Tensor)> add_constant;
  // The node comes without a name or outputs. Returns the tensors that stand for those. In a
  // quantized graph, `outputs` may give their types and scales.
  std::function<std::vector<TensorId>(Node, const std::vector<Tensor>& outputs)> add_node;

  // Only a graph pass gets the rest.
  bool is_quantized = false;
  std::function<const Node*(const Node* after)> next_node;
  std::function<const Node*(TensorId, int index)> consumer;
  // Returns the nodes whose inputs have changed.
  std::function<std::vector<const Node*>(TensorId old, TensorId replacement)> replace;
};

struct EditAnswer {
  lamina_status status = LAMINA_DECLINED;
  std::string reason;                  // May be empty if it declines.
  std::vector<TensorId> replacements;  // One for each output of the anchor.
};

EditAnswer call_rewrite(const lamina_rewrite& rewrite, const Node& anchor,
                        const EditableGraph& graph);
EditAnswer call_graph_pass(const lamina_graph_pass& pass, const EditableGraph& graph);

}  // namespace lamina::core
