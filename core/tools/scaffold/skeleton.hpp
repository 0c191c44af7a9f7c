#pragma once

#include "core/tools/scaffold/scaffold.hpp"

namespace lamina::core::scaffold {

// How a model uses an operator.
struct Usage {
  Operator op;
  Graph graph;              // Every input of `nodes` has a type and a shape.
  std::vector<Node> nodes;  // There is at least one.
  // How many of the first nodes serve as examples. Nodes with guessed inputs come last.
  size_t sure_count = 1;
  bool has_guessed_shapes = false;
  // For each tensor, whether it is an output whose type and shape the model's file declares.
  std::vector<bool> is_declared;
};

std::string skeleton_source(const Usage& usage, Skeleton kind);
std::string skeleton_test(const Usage& usage);

}  // namespace lamina::core::scaffold
