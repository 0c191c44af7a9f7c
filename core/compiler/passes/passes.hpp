// The graph passes. A graph pass is a function from a graph to a graph that computes the same.
// compile() runs them in this order, with the quantizer between the last two:
// - resolve() binds each node to a layer, infers shapes, folds constants and applies rewrites.
// - fold_into_weights() absorbs per-channel affine layers into the weights before them.
// - fuse() moves clamps, tables and sums into the epilogues of the layers before them.
//
// A graph pass knows no operator. It recognises layers by their traits, roles and dataflow, so it
// treats a user's layer like a built-in one. An edit that must name operators belongs in a plugin,
// as a rewrite or as a graph pass of its own (plugin_pass.hpp). A graph pass keeps the nodes in
// running order, keeps the names of the model's inputs and outputs, and records in Node::fused the
// nodes that it merges.
//
// To add a graph pass, write it in a new file of this folder, declare it here, list it in
// driver/pass_list.cpp, and call it from driver/compile.cpp. fold_into_weights.cpp is a short
// example: it finds neighbours with Links, merges nodes with absorb(), and ends with prune().
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/registry/registry.hpp"

namespace lamina::core {

// Constant folding may make this many bytes, plus four times the size of the model's own constants.
inline constexpr int64_t max_folded_bytes = int64_t{2} << 30;

// Where a rewrite lowers a node to several, the one that writes the node's output keeps its name.
// The others are called "name#1", "name#2" and so on.
inline constexpr char part_separator = '#';

inline constexpr char unnamed_model[] = "the model";

// The graph passes and rewrites that the user has switched off, each as NAME or PLUGIN/NAME.
struct DisabledPasses {
  std::set<std::string> names;

  static std::string full_name(const std::string& plugin, const std::string& name) {
    return plugin + "/" + name;
  }
  bool has(const std::string& plugin, const std::string& name) const {
    return !names.empty() && (names.contains(name) || names.contains(full_name(plugin, name)));
  }
};

// Binds each node to a plugin, infers shapes, folds constants, applies the plugins' rewrites and
// drops what no output needs. Throws Problems with all that it finds. `model` is the file's name as
// the user typed it, for messages.
Graph resolve(Graph graph, const Registry& registry, const std::string& model = unnamed_model);

// try_resolve() is resolve() for a caller that shows the graph or has problems of its own to add.
// Nodes that could not be resolved stay, with no binding, and the shapes that depend on them stay
// unknown.
struct Resolution {
  Graph graph;
  std::vector<std::string> problems;
};
Resolution try_resolve(Graph graph, const Registry& registry,
                       const std::string& model = unnamed_model,
                       const DisabledPasses& disabled = {});

// Folds per-channel affine layers into the weight and bias of the linear layer before them. That
// changes where values are rounded, so it must come before quantization. It never removes a tensor
// that has a QDQ encoding.
Graph fold_into_weights(Graph graph, const Registry& registry);

// Moves clamps, tables and sums into the epilogues of the layers that accept them, at any
// precision. No bit of any output changes. A fused node keeps its own name, lists the others in
// Node::fused, and writes the last one's tensor.
Graph fuse(Graph graph, const Registry& registry);

}  // namespace lamina::core
