#pragma once

#include <string>
#include <vector>

#include "core/quantize/scales.hpp"
#include "core/quantize/weights.hpp"

namespace lamina::core::quantizer {

// A quantized node that has weights, which later steps may round anew.
struct WeightedNode {
  int node = 0, origin = 0;  // In the quantized graph, and in the model.
  WeightSetting setting;
  std::vector<TensorId> plain_inputs;  // Before the layer's own `constants` hook had its say.
};

// The model's tensors keep their ids in it, so it is yet to be pruned.
struct Lowered {
  Graph graph;
  std::vector<WeightedNode> weighted;
  // Nodes of the model that declined what their hooks had promised. If any, the graph is unusable.
  std::vector<std::pair<int, std::string>> declined;
};

// Builds the quantized graph of a plan, with weights rounded to nearest.
Lowered lower(const Model& model, const Plan& plan, const Scales& scales,
              const Calibration& calibration, const Requests& requests, const Job& job);

// Lets the layer of the f32 node `origin` set constants in its quantized node.
void apply_layer_constants(Graph& graph, Node& node, const Model& model, int origin,
                           const Registry& registry);

}  // namespace lamina::core::quantizer
