#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lamina/abi.h"

namespace lamina::core {

// A layer type as its plugin describes it, with each struct extended to the size that this release
// knows. Absent hooks are null.
struct LayerType {
  lamina_layer layer{};
  std::vector<lamina_kernel> kernels;
  lamina_dataflow_hooks dataflow{};
  lamina_scratch_hooks scratch{};
  lamina_quantization_hooks quantization{};
  lamina_traits_hooks traits{};
  lamina_prepare_hooks prepare{};
  lamina_cost_hooks cost{};
  lamina_examples examples{};

  bool covers(int opset) const {
    return opset >= layer.first_opset && (layer.last_opset == 0 || opset <= layer.last_opset);
  }
  // Returns the kernel of that precision and revision, or null. Revision 0 selects the first kernel
  // of the precision.
  const lamina_kernel* find_kernel(lamina_precision precision, int revision = 0) const;
  // Lists the hooks and kernels that the layer has: "shape", "f32", "int8", "dataflow" and so on.
  std::vector<std::string> hook_names() const;
};

struct Plugin {
  std::string name, version;
  std::string path;  // Empty for a plugin that is linked into the program.
  std::vector<LayerType> layers;
  std::vector<lamina_rewrite> rewrites;
  std::shared_ptr<const void> library;
  std::vector<lamina_graph_pass> passes;
};

// Whether a rewrite's anchor has "*" as its domain or its type.
inline bool has_wildcard(const lamina_rewrite& rewrite) {
  return rewrite.domain == std::string_view("*") || rewrite.type == std::string_view("*");
}

// Whether a plugin's name or path is that of a Python file. Such a plugin is named after its file.
inline bool is_python(std::string_view plugin) { return plugin.ends_with(".py"); }

// If the plugin is not usable, these functions fail with the reason.
LayerType read_layer(const lamina_layer* described, int index);
Plugin read_plugin(const lamina_plugin* described);
Plugin load_plugin(const std::string& path);

// The root of the installation that this code runs from: the folder that holds bin/ and lib/.
std::string installation_root();

}  // namespace lamina::core
