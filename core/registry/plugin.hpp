#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lamina/abi.h"

namespace lamina::core {

// A layer as its plugin describes it, at today's struct sizes. Absent hooks are null.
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
  // The first of that precision where `revision` is 0. May be null.
  const lamina_kernel* find_kernel(lamina_precision precision, int revision = 0) const;
  // "shape", "f32", "int8", "dataflow", ...
  std::vector<std::string> hook_names() const;
};

struct Plugin {
  std::string name, version;
  std::string path;  // Empty for one that is part of the program.
  std::vector<LayerType> layers;
  std::vector<lamina_rewrite> rewrites;
  std::shared_ptr<const void> library;
};

// Both fail with the reason why it is no usable plugin.
Plugin read_plugin(const lamina_plugin* described);
Plugin load_plugin(const std::string& path);

// The root of the installation that this code runs from: the folder that holds bin/ and lib/.
std::string installation_root();

}  // namespace lamina::core
