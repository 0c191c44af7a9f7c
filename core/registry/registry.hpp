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
};

// No plugin knows the node's operator, as opposed to knowing it and declining this node.
class UnknownOperator : public Error {
 public:
  using Error::Error;
};

// The plugins on the path, in order. Once built it may be used from any thread, and the layers that
// it makes may outlive it.
class Registry {
 public:
  explicit Registry(const PluginSearch& search = {});
  // Puts a plugin before all others.
  void prepend(Plugin plugin);

  const std::vector<std::shared_ptr<const Plugin>>& plugins() const { return plugins_; }
  // One for each file that was skipped, with the reason.
  const std::vector<std::string>& warnings() const { return warnings_; }
  // "./my-plugins, built-in"
  std::string searched() const;

  // The first layer that accepts the node, or the one that the node's binding names. The error
  // names the node, and gives each plugin's reason.
  Layer create(const Graph& graph, const Node& node) const;

  // As create(), and records in the node which kernel of its precision will run it.
  Layer bind(const Graph& graph, Node& node) const;

  // As bind(), for a node whose outputs are yet to be learnt: gives them their types and shapes. An
  // output that already has a type, as those of quantized nodes and services do, keeps it.
  Layer infer(Graph& graph, Node& node) const;

  // A node of the layer that offers the service, without a name or operands.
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
