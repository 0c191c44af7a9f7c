#include <algorithm>
#include <map>
#include <utility>

#include "core/importer/builder.hpp"
#include "core/importer/import.hpp"
#include "core/importer/tflite/tflite.hpp"

namespace lamina::core::tflite {
namespace {

bool moves_elements(std::string_view type) {
  constexpr std::string_view movers[] = {"EXPAND_DIMS", "GATHER",        "RESHAPE",  "SLICE",
                                         "SQUEEZE",     "STRIDED_SLICE", "TRANSPOSE"};
  return std::find(std::begin(movers), std::end(movers), type) != std::end(movers);
}

}  // namespace

bool takes_complex(std::string_view type, bool as_output) {
  return moves_elements(type) ||
         (as_output ? type == "RFFT2D" : type == "REAL" || type == "IMAG" || type == "COMPLEX_ABS");
}

Graph split_complex(Graph graph) {
  Builder out(graph);
  std::map<TensorId, TensorId> imaginary_parts;  // A complex tensor's own id becomes its real part.
  const auto split = [&](TensorId complex) {
    const std::string name = graph[complex].name;
    const TensorId imaginary = out.tensor(name + "/imaginary");
    graph[complex].name = graph[out.tensor(name + "/real")].name;
    graph[imaginary].dtype = graph[complex].dtype = DType::f32;
    graph[imaginary].shape = graph[complex].shape;
    return imaginary_parts[complex] = imaginary;
  };
  for (Node& node : std::exchange(graph.nodes, {})) {
    const auto found = imaginary_parts.find(optional_input(node, 0));
    const bool is_sound = node.find_attribute(refusal_attribute) == nullptr;
    if (is_sound && node.type == "RFFT2D") {
      node.outputs = {node.outputs[0], split(node.outputs[0])};
    } else if (is_sound && found != imaginary_parts.end() && moves_elements(node.type)) {
      Node twin = node;
      twin.inputs[0] = found->second;
      twin.outputs = {split(node.outputs[0])};
      out.add(std::move(twin));
    } else if (is_sound && found != imaginary_parts.end()) {
      node.inputs = {node.inputs[0], found->second};
    }
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

}  // namespace lamina::core::tflite
