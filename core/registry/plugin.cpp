#include "core/registry/plugin.hpp"

#include "core/base/attempt.hpp"
#include "core/base/error.hpp"
#include "core/registry/sized.hpp"

namespace lamina::core {
namespace {

template <class Hooks>
Hooks extension(const void* (*lookup)(const char*), const char* name) {
  return read_sized(lookup == nullptr ? nullptr : static_cast<const Hooks*>(lookup(name)));
}

}  // namespace

LayerType read_layer(const lamina_layer* described, int index) {
  LayerType type{read_sized(described)};
  const lamina_layer& layer = type.layer;
  check(layer.domain != nullptr && layer.type != nullptr,
        "its layer {} has no domain or type; is its `size` set?", index);
  const char* who = layer.type;
  check(layer.create != nullptr && layer.destroy != nullptr,
        "its layer {} lacks `create` or `destroy`", who);
  check(layer.shape != nullptr, "its layer {} has no shape hook", who);
  for (int i = 0; layer.kernels != nullptr && i < layer.kernel_count; ++i) {
    const lamina_kernel& kernel = type.kernels.emplace_back(read_sized(layer.kernels[i]));
    check(kernel.run != nullptr, "its layer {} has a kernel without `run`", who);
    check(kernel.revision > 0,
          "its layer {} has a kernel of revision {}, but revisions count from 1", who,
          kernel.revision);
  }
  type.dataflow = extension<lamina_dataflow_hooks>(layer.extension, LAMINA_EXTENSION_DATAFLOW);
  type.scratch = extension<lamina_scratch_hooks>(layer.extension, LAMINA_EXTENSION_SCRATCH);
  type.traits = extension<lamina_traits_hooks>(layer.extension, LAMINA_EXTENSION_TRAITS);
  // Firmware calls no other hook, and links only the kernels that its models use.
  if (is_firmware) return type;
  check(type.find_kernel(LAMINA_PRECISION_F32) != nullptr, "its layer {} has no f32 kernel", who);
  type.quantization =
      extension<lamina_quantization_hooks>(layer.extension, LAMINA_EXTENSION_QUANTIZATION);
  type.prepare = extension<lamina_prepare_hooks>(layer.extension, LAMINA_EXTENSION_PREPARE);
  type.cost = extension<lamina_cost_hooks>(layer.extension, LAMINA_EXTENSION_COST);
  type.examples = extension<lamina_examples>(layer.extension, LAMINA_EXTENSION_EXAMPLES);
  return type;
}

const lamina_kernel* LayerType::find_kernel(lamina_precision precision, int revision) const {
  for (const lamina_kernel& kernel : kernels) {
    if (kernel.precision == precision && (revision == 0 || kernel.revision == revision)) {
      return &kernel;
    }
  }
  return nullptr;
}

std::vector<std::string> LayerType::hook_names() const {
  std::vector<std::string> names{"shape"};
  for (const Precision precision : {Precision::f32, Precision::int8, Precision::int16}) {
    if (find_kernel(static_cast<lamina_precision>(precision))) names.push_back(name_of(precision));
  }
  if (quantization.describe) names.emplace_back("quantization");
  if (scratch.per_tile || scratch.kept) names.emplace_back("scratch");
  if (dataflow.describe) names.emplace_back("dataflow");
  if (traits.describe) names.emplace_back("traits");
  if (prepare.prepare) names.emplace_back("prepare");
  if (cost.cost) names.emplace_back("cost");
  if (examples.lines) names.emplace_back("examples");
  return names;
}

Plugin read_plugin(const lamina_plugin* described) {
  check(described != nullptr, "its lamina_plugin_entry() returned NULL");
  const lamina_plugin abi = read_sized(described);
  check(abi.abi_version <= LAMINA_ABI_VERSION,
        "it was built for ABI version {}, and this Lamina knows up to {}: update Lamina, or "
        "rebuild it",
        abi.abi_version, LAMINA_ABI_VERSION);
  check(abi.abi_version > 0, "its `abi_version` is not set");
  check(abi.name != nullptr && *abi.name != '\0', "it has no name");
  Plugin plugin{abi.name, abi.version == nullptr ? "" : abi.version};
  for (int i = 0; abi.layers != nullptr && i < abi.layer_count; ++i) {
    plugin.layers.push_back(read_layer(abi.layers[i], i));
  }
  const auto list = extension<lamina_rewrites>(abi.extension, LAMINA_EXTENSION_REWRITES);
  for (int i = 0; list.rewrites != nullptr && i < list.count; ++i) {
    const lamina_rewrite& rewrite = plugin.rewrites.emplace_back(read_sized(list.rewrites[i]));
    check(rewrite.name && rewrite.domain && rewrite.type && rewrite.apply,
          "its rewrite {} lacks a name, a domain, a type or `apply`", i);
  }
  const auto passes = extension<lamina_graph_passes>(abi.extension, LAMINA_EXTENSION_GRAPH_PASSES);
  for (int i = 0; passes.passes != nullptr && i < passes.count; ++i) {
    const lamina_graph_pass& pass = plugin.passes.emplace_back(read_sized(passes.passes[i]));
    check(pass.name && *pass.name && pass.run, "its graph pass {} lacks a name or `run`", i);
    check(pass.stage == LAMINA_BEFORE_QUANTIZATION || pass.stage == LAMINA_AFTER_QUANTIZATION,
          "its graph pass {} has the unknown stage {}", pass.name, pass.stage);
  }
  return plugin;
}

}  // namespace lamina::core
