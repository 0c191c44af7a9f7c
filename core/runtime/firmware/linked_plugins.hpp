#pragma once

#include "core/registry/layer.hpp"
#include "lamina/runtime.h"

namespace lamina::core {

// Finds layers among the plugins that are linked into the program. Every node of an artifact names
// its plugin, so there is nothing to search or to index, and this holds no memory.
class LinkedPlugins final : public LayerSource {
 public:
  // The list ends with null.
  explicit constexpr LinkedPlugins(const lamina_static_plugin* entries) : entries_(entries) {}

  Layer create(const Graph& graph, const Node& node) const override {
    return find(graph, node, false);
  }
  Layer borrow(const Graph& graph, const Node& node) const override {
    return find(graph, node, true);
  }

 private:
  Layer find(const Graph& graph, const Node& node, bool borrows) const;

  const lamina_static_plugin* entries_;
};

}  // namespace lamina::core
