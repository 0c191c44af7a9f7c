// For the rewrites that recognise what an exporter wrote out.
#pragma once

#include <optional>

#include "lamina/hooks/rewrite.hpp"

namespace lamina::norm {

inline std::optional<float> scalar_of(const Tensor& tensor) {
  if (!tensor.is_constant() || tensor.count() != 1) return std::nullopt;
  return tensor.floats()[0];
}

// The node of that type which makes a tensor for its one reader, or an empty one.
inline Node made_by(const char* type, const Tensor& tensor, const Editor& graph) {
  const Node node = tensor ? graph.producer(tensor) : Node();
  return node.is(type) && !graph.is_shared(tensor) ? node : Node();
}

}  // namespace lamina::norm
