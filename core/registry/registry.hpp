// The registry finds plugins, and is the core's only way to learn what an operator does.
//
// A plugin is a shared library of layer types and rewrites (plugin.hpp). A Layer is one layer
// type's state for one node (layer.hpp). The core asks a layer questions through its hooks, such as
// its output shapes, its traits and its dataflow (dataflow.hpp), and calls its kernel on a tile
// (tile_frame.hpp).
// - Plugins are searched in order: the given paths, LAMINA_PLUGIN_PATH, then the built-in ones. The
//   first that accepts a node gets it, so a user's layer can replace a built-in one.
// - A node that is bound names its plugin, and no other plugin may run it, since another might
//   compute other bits.
// - Layer checks the hooks' answers before the rest of the core sees them, so that a plugin's
//   mistake is reported where it is made, with the names of the node, the plugin and the hook.
// - Structs from a plugin are copied by their `size` field (sized.hpp), so that plugins built
//   against an older SDK keep working.
//
// A new hook needs a field in LayerType, which plugin.cpp fills, and a checked method of Layer.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/registry/layer.hpp"
#include "core/registry/plugin.hpp"

namespace lamina::core {

struct PluginSearch {
  std::vector<std::string> paths;  // Folders or libraries, searched before LAMINA_PLUGIN_PATH.
  bool builtin = true;
  bool environment = true;
  // Plugins that are linked into the program. They come before all others.
  std::vector<const lamina_plugin*> linked;
};

// Thrown when no plugin knows a node's operator, as opposed to knowing it and declining the node.
class UnknownOperator : public Error {
 public:
  using Error::Error;
};

// The loaded plugins, in search order. Once built, a registry may be used from any thread, and the
// layers that it makes may outlive it.
class Registry final : public LayerSource {
 public:
  explicit Registry(const PluginSearch& search = {});
  // Puts a plugin before all others.
  void prepend(Plugin plugin);

  const std::vector<std::shared_ptr<const Plugin>>& plugins() const { return plugins_; }
  // One warning for each file or folder that was skipped, with the reason.
  const std::vector<std::string>& warnings() const { return warnings_; }
  // Lists the places that were searched, as in "./my-plugins, built-in".
  std::string searched() const;

  // Returns the layer of the first plugin that accepts the node, or of the plugin that the node's
  // binding names. If there is none, the error names the node and gives each plugin's reason.
  Layer create(const Graph& graph, const Node& node) const override;

  // As create(), and records in the node which kernel of its precision will run it.
  Layer bind(const Graph& graph, Node& node) const;

  // As bind(), and also gives the node's outputs their types and shapes. An output that already has
  // a type keeps it, as those of quantized nodes and services do.
  Layer infer(Graph& graph, Node& node) const;

  // A service is a job that the core needs a layer for, such as converting types. This returns a
  // node of the layer that offers the service, without a name or operands.
  Node service(lamina_service service) const;

 private:
  struct Candidate {
    std::shared_ptr<const Plugin> plugin;
    const LayerType* type;
  };
  void search_in(const std::string& path);
  void index();

  std::vector<std::shared_ptr<const Plugin>> plugins_;
  std::map<std::string, std::vector<Candidate>> by_operator_;
  std::vector<std::string> searched_, warnings_;
};

}  // namespace lamina::core
