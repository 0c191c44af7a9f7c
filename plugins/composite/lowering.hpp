#pragma once

#include "lamina/node_writer.hpp"
#include "lamina/plugin.hpp"

namespace lamina::composite {

inline constexpr const char* onnxruntime_domain = "com.microsoft";

// Adds two tensors, either of which may be absent.
inline Tensor plus(NodeWriter& node, const Tensor& a, const Tensor& b) {
  return a && b ? node.add("Add", {a, b}) : a ? a : b;
}

// The extent of an axis that a lowering turns into a constant. That must not be an upper bound.
inline int64_t fixed_extent(NodeWriter& node, const Tensor& x, int axis) {
  require(node.graph().bound_of(x).axis != axis, "the data decide the size of \"", x.name(),
          "\" on axis ", axis, ", which it must know");
  return x.dim(axis);
}

// Returns sum(|x|^p)^(1/p), where `sum` adds the node that does the summing.
template <class Sum>
Tensor lp_norm(NodeWriter& node, Sum sum) {
  const float p = node.attribute("p", 2.0F);
  require(p > 0, "p is ", p, ", but must be positive");
  return node.apply("Pow", sum(node.apply("Pow", node.add("Abs", {node.input(0)}), p)), 1 / p);
}

// The base of a rewrite that lowers an operator with one output. `Derived::lower(NodeWriter&)`
// returns the tensor that replaces that output.
template <class Derived>
struct Lowering {
  static constexpr const char* name = "lower";

  static bool apply(const Node& anchor, Editor& graph) {
    NodeWriter node(anchor, graph);
    return graph.replace(0, Derived::lower(node));
  }
};

}  // namespace lamina::composite
