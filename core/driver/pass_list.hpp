// The graph passes that compile() runs, Lamina's own and the plugins', as users see them.
#pragma once

#include <string>
#include <vector>

#include "core/base/json.hpp"
#include "core/compiler/passes/passes.hpp"

namespace lamina::core {

inline constexpr char import_pass[] = "import", resolve_pass[] = "resolve",
                      fold_pass[] = "fold-into-weights", quantize_pass[] = "quantize",
                      fuse_pass[] = "fuse";

struct ListedPass {
  std::string name, summary;
  bool is_required = false;
  // Both are null for a pass of Lamina's own. They point into the registry.
  const Plugin* plugin = nullptr;
  const lamina_graph_pass* pass = nullptr;
};

// The passes in running order. Of several libraries with one plugin's name, only the first counts.
std::vector<ListedPass> list_passes(const Registry& registry);
Json to_json(const std::vector<ListedPass>& passes);

// Returns a problem for each name that is no pass or rewrite, or is that of a required pass.
std::vector<std::string> disabling_problems(const DisabledPasses& disabled,
                                            const Registry& registry);

}  // namespace lamina::core
