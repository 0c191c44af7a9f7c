#include "core/tools/validator/check_reference.hpp"

#include <algorithm>

#include "core/compiler/passes/passes.hpp"
#include "core/tools/validator/isolation.hpp"

namespace lamina::core::validator {
namespace {

bool has_layer_for(const Node& node, const Plugin& plugin) {
  return std::any_of(plugin.layers.begin(), plugin.layers.end(), [&](const LayerType& type) {
    return node.domain == type.layer.domain && node.type == type.layer.type;
  });
}

Network resolved(Network network, const Registry& registry) {
  // Each side finds the shapes for itself, so that those are compared too.
  for (const Node& node : network.graph.nodes) {
    for (const TensorId id : node.outputs) {
      if (id != no_tensor) network.graph[id] = {network.graph[id].name};
    }
  }
  Resolution resolution = try_resolve(std::move(network.graph), registry);
  if (!resolution.problems.empty()) fail("{}", resolution.problems[0]);
  network.graph = std::move(resolution.graph);
  return network;
}

}  // namespace

Reference::Reference(const std::string& path, const PluginSearch& search)
    : path_(path), registry_(search) {
  if (path.empty()) return;
  enter_hook("reference");
  try {
    registry_.prepend(load_plugin(path));
  } catch (const Error& reason) {
    throw Fault{"reference", fmt::format("{} cannot be used: {}", path, reason.what()),
                "give --reference a Python file of layers, or another plugin's library"};
  }
  enter_hook("identity");
}

bool Reference::compare(const Network& network, const Registry& tested) const {
  if (path_.empty()) return false;
  const Plugin& plugin = *registry_.plugins()[0];
  Network theirs = network;
  int covered = 0;
  for (Node& node : theirs.graph.nodes) {
    const bool has_layer = has_layer_for(node, plugin);
    node.binding = {has_layer ? plugin.name : ""};
    covered += has_layer ? 1 : 0;
  }
  if (covered == 0) return false;

  enter_run("f32");
  const Network ours = resolved(network, tested);
  // The reference also runs the nodes that the library does not take, which proves nothing.
  for (const Node& node : ours.graph.nodes)
    covered -= tested.create(ours.graph, node).plugin().path == plugin.path ? 1 : 0;
  if (covered <= 0) return false;
  const std::vector<Array> actual = walk(ours, tested, run_trusted);
  enter_hook("reference");
  std::vector<Array> expected;
  try {
    expected = walk(resolved(std::move(theirs), registry_), registry_, run_trusted);
  } catch (const Error& error) {
    throw Fault{"reference", error.what(),
                fmt::format("mend {}, or choose an example whose values it can take", path_)};
  }
  if (const auto found = difference(expected, actual)) {
    const bool is_shape = found->find(" at ") == std::string::npos;
    throw Fault{is_shape ? "shape" : "kernel",
                fmt::format("the result is not that of {}: {}", path_, *found),
                "make the two compute the same function, with the same defaults for attributes"};
  }
  note_comparison();
  return true;
}

}  // namespace lamina::core::validator
