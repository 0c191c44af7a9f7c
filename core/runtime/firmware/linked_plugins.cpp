#include "core/runtime/firmware/linked_plugins.hpp"

#include "core/base/attempt.hpp"

namespace lamina::core {

Layer LinkedPlugins::find(const Graph& graph, const Node& node, bool borrows) const {
  std::string refusal;
  for (const lamina_static_plugin* entry = entries_; *entry != nullptr; ++entry) {
    const lamina_plugin* linked = (*entry)();
    if (linked == nullptr || node.binding.plugin != linked->name) continue;
    for (int i = 0; i < linked->layer_count; ++i) {
      if (node.type != linked->layers[i]->type || node.domain != linked->layers[i]->domain)
        continue;
      // The layer gets a plugin with just its own type.
      const auto plugin = std::make_shared<Plugin>();
      plugin->name = node.binding.plugin;
      const LayerType& type = plugin->layers.emplace_back(read_layer(linked->layers[i], i));
      const lamina_kernel* kernel =
          type.find_kernel(static_cast<lamina_precision>(node.precision), node.binding.revision);
      if (kernel == nullptr || !type.covers(node.opset)) continue;
      std::optional<Layer> layer;
      // In firmware, a constructor that declines a node fails like any other hook.
      attempt<Error>(
          [&] {
            std::string reason;
            layer = Layer::create(plugin, type, *kernel, graph, node, reason, borrows);
            if (!layer) fail("{}: its plugin declines it: {}", node.describe(), reason);
          },
          [&](const char* fault) { refusal = fault; });
      if (layer) return std::move(*layer);
    }
  }
  check(refusal.empty(), "{}", refusal);
  fail(
      "{}: its {} kernel, revision {} of plugin {}, was not linked: build the firmware with this "
      "artifact and that plugin",
      node.describe(), node.precision, node.binding.revision, in_quotes(node.binding.plugin));
}

}  // namespace lamina::core
