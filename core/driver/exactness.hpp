#pragma once

#include <functional>
#include <string>

#include "core/registry/registry.hpp"

namespace lamina::core {

// A kernel says for itself whether it is exact, and a quantized one does so by default. This runs
// each exact node of a user's plugin once, and withdraws the claim, with a warning, where the layer
// calls an inexact function of libm. The built-in layers are not run, since their release tests
// have watched them in the same way.
Graph withdraw_false_exactness(Graph graph, const Registry& registry,
                               const std::function<void(const std::string&)>& warn);

}  // namespace lamina::core
