#include "core/frontends/onnxruntime/signatures.hpp"

#include <map>
#include <set>

#include "core/compiler/passes/passes.hpp"
#include "core/registry/builtin.hpp"
#include "core/tools/examples/example.hpp"

namespace lamina::ort {
namespace {

using namespace core;

struct Offer {
  Node node;  // It has only a name, an operator and an opset.
  const char* const* examples;
};

std::vector<Offer> offers_of(const Plugin& plugin) {
  std::vector<Offer> offers;
  const auto add = [&](const char* domain, const char* type, int opset, const char* const* lines) {
    const int newest = validator::default_opset(domain);
    offers.push_back({{"example", domain, type, opset != 0 ? opset : newest}, lines});
  };
  for (const LayerType& type : plugin.layers) {
    const lamina_layer& layer = type.layer;
    const int opset = std::max(layer.first_opset, validator::default_opset(layer.domain));
    add(layer.domain, layer.type, layer.last_opset != 0 ? layer.last_opset : opset,
        type.examples.lines);
  }
  for (const lamina_rewrite& rewrite : plugin.rewrites) {
    if (!has_wildcard(rewrite)) add(rewrite.domain, rewrite.type, 0, rewrite.examples);
  }
  return offers;
}

// Returns an example line as a resolved graph whose outputs are the node's, or nothing if the
// plugin does not take it.
std::optional<Graph> resolve_example(const char* line, const Node& node, const Registry& registry) {
  try {
    validator::Random random(0);
    validator::Specimen specimen = validator::parse_example(line, node, registry, random).specimen;
    Graph& graph = specimen.graph;
    for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
      if (graph[id].is_known() && !graph[id].is_constant())
        graph.inputs.push_back({graph[id].name, id});
    }
    for (const TensorId id : specimen.node.outputs)
      graph.outputs.push_back({fmt::format("output {}", id), id});
    graph.nodes.push_back(specimen.node);
    return resolve(std::move(graph), registry);
  } catch (const validator::Fault&) {
    return {};
  } catch (const Error&) {
    return {};
  }
}

bool is_one_pointwise_layer(const Graph& graph, const Registry& registry) {
  return graph.nodes.size() == 1 && graph.nodes[0].inputs.size() == 1 &&
         registry.create(graph, graph.nodes[0]).traits().has(LAMINA_TRAIT_POINTWISE);
}

void learn(Signature& signature, const Offer& offer, const Registry& registry) {
  static constexpr const char* an_image[] = {"f32[1,3,8,8]", nullptr};
  for (const char* const* line = offer.examples ? offer.examples : an_image; *line; ++line) {
    const std::optional<Graph> graph = resolve_example(*line, offer.node, registry);
    if (!graph) continue;
    signature.is_pointwise = (signature.is_pointwise || signature.outputs.empty()) &&
                             is_one_pointwise_layer(*graph, registry);
    for (size_t i = 0; i < graph->outputs.size(); ++i) {
      const DType dtype = (*graph)[graph->outputs[i].tensor].dtype;
      if (i == signature.outputs.size()) signature.outputs.push_back(dtype);
      if (signature.outputs[i] != dtype) signature.outputs[i] = DType::unknown;
    }
  }
}

bool is_domain_of_onnxruntime(const std::string& domain) {
  return domain.starts_with("ai.onnx.") || domain.starts_with("com.microsoft");
}

}  // namespace

std::vector<Signature> foreign_signatures(const Registry& registry) {
  std::set<std::string> standard;
  for (const auto& plugin : registry.plugins()) {
    if (!is_builtin(*plugin)) continue;
    for (const Offer& offer : offers_of(*plugin)) standard.insert(offer.node.op());
  }
  std::map<std::string, Signature> found;
  for (const auto& plugin : registry.plugins()) {
    for (const Offer& offer : offers_of(*plugin)) {
      const Node& node = offer.node;
      if (standard.contains(node.op()) || is_domain_of_onnxruntime(node.domain)) continue;
      learn(found.try_emplace(node.op(), Signature{node.domain, node.type}).first->second, offer,
            registry);
    }
  }
  std::vector<Signature> signatures;
  for (auto& [op, signature] : found) signatures.push_back(std::move(signature));
  return signatures;
}

}  // namespace lamina::ort
