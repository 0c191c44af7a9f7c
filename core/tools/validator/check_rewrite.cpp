#include "core/compiler/passes/bounds.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/tools/validator/checks.hpp"
#include "core/tools/validator/isolation.hpp"
#include "core/tools/validator/network.hpp"
#include "core/tools/validator/trial.hpp"

namespace lamina::core::validator {
namespace {

// Wraps a rewrite to learn whether it ever applied. A rewrite is a bare function pointer with no
// context, so the state is static.
struct Spy {
  static inline decltype(lamina_rewrite::apply) watched = nullptr;
  static inline bool has_applied = false;

  static lamina_status apply(const lamina_node* anchor, const lamina_editor* editor,
                             lamina_error* error) {
    const lamina_status status = watched(anchor, editor, error);
    has_applied = has_applied || status == LAMINA_OK;
    return status;
  }
};

// The network's outputs before any rewrite. Empty if one of its operators has no layer, and exists
// only to be rewritten, or if a layer would take the padding of a bounded tensor for real.
std::vector<Array> run_as_written(Network network, const Registry& registry) {
  try {
    for (Node& node : network.graph.nodes) {
      propagate_bounds(network.graph, registry.infer(network.graph, node), registry);
    }
  } catch (const Error&) {
    return {};
  }
  return walk(network, registry, run_trusted);
}

}  // namespace

Rewritten check_rewrite(const Specimen& anchor, int index) {
  Registry registry = *anchor.registry;
  Plugin spied = *registry.plugins()[0];
  Spy::watched = std::exchange(spied.rewrites[index].apply, Spy::apply);
  Spy::has_applied = false;
  registry.prepend(std::move(spied));

  Network network = network_of(anchor);
  const std::vector<Array> before = run_as_written(network, registry);
  enter_hook("rewrite");
  Resolution resolution = try_resolve(std::move(network.graph), registry);
  if (!resolution.problems.empty()) {
    const std::string& problem = resolution.problems[0];
    throw Fault{"rewrite", problem.substr(0, problem.find("\nstart one with")),
                "replace every output of the anchor by one of its type and shape, and add only "
                "nodes that a plugin takes"};
  }
  if (!Spy::has_applied) {
    throw Fault{"rewrite", "it does not apply to its own example",
                "write the whole pattern into the example, with an input that is no constant"};
  }
  network.graph = std::move(resolution.graph);
  std::vector<Array> after = walk(network, registry, run_whole);
  if (const auto found = before.empty() ? std::nullopt : difference(before, after)) {
    throw Fault{"rewrite", "it changes the result: " + *found,
                "match only what the replacement computes: check every attribute, constant and "
                "operand of the pattern"};
  }
  return {std::move(after), !before.empty()};
}

}  // namespace lamina::core::validator
