#pragma once

#include <algorithm>
#include <map>

#include <optional>
#include <vector>

#include "core/graph/links.hpp"
#include "core/quantizer/calibration/histogram.hpp"
#include "core/registry/registry.hpp"

namespace lamina::core::quantizer {

// What a layer's hooks say about one node. The hooks are asked only once.
struct Facts {
  Traits traits;
  Roles roles;  // Every operand is opaque if the layer has no quantization hook.
  bool takes_int8 = false, takes_int16 = false;
  // Why the node stays f32 although its layer has integer kernels for its weights, or empty.
  std::string misfit;
  bool is_conversion = false;
  bool rescales_channels = false;  // It offers LAMINA_SERVICE_AFFINE.
  bool is_product = false;  // Its cost or weights show it to be a convolution or a matrix product.
  double work = 0;          // Roughly the time that it takes in f32, in multiply-accumulates.
  std::vector<int> activations;           // The indices of the inputs whose role is activation.
  std::vector<TensorId> precise_outputs;  // Those that its integer kernels leave in f32.
  bool shares_scale = false;              // Some output has the rule LAMINA_SCALE_SAME.

  bool takes(Precision precision) const {
    return precision == Precision::int8 ? takes_int8 : precision == Precision::f32 || takes_int16;
  }
  // The input whose values make up for a weight's mean rounding error, or -1.
  int corrected_bias(const Roles::Weight& weight) const {
    if (weight.role.channel_axis < 0) return -1;
    return std::max(weight.bias, roles.summary.linear ? roles.find(LAMINA_ROLE_OUTPUT_BIAS) : -1);
  }
  bool is_precise(TensorId output) const { return std::ranges::count(precise_outputs, output) > 0; }
  bool is_tabulable() const { return traits.has(LAMINA_TRAIT_POINTWISE) || rescales_channels; }
  bool is_concatenation() const { return traits.has(LAMINA_TRAIT_CONCATENATION); }
  // Whether its outputs hold nothing but values of its inputs.
  bool only_moves() const { return traits.is_view || is_concatenation(); }
};

// A resolved f32 graph, and all that the quantizer knows of it before it sees data.
struct FloatModel {
  FloatModel(Graph source, const Registry& registry);

  // Whether the node is a view that drops elements, or shares them out among several outputs.
  bool selects_part(int node) const;
  // Whether the node rescales channels for products, and is no part of a curve (smoothing.hpp).
  bool is_smoothing(int node) const;
  // The sum of its nodes' work, which is never zero.
  double work() const;

  Graph graph;
  Links links;
  std::vector<Facts> facts;  // By node.
  // By tensor: whether a view selects a part of it, perhaps behind layers that only move values.
  std::vector<bool> is_taken_apart;
  // The histograms of the f32 constants that layers read as activations.
  std::map<TensorId, Histogram> constants;
};

// Returns the values of a node's f32 bias, or none if that input is absent or negative.
std::vector<float> biases_at(const Graph& graph, const Node& node, int input);

// Calls visit(id) for each *variable* operand, which is one that is present and not constant.
template <class Visit>
void for_each_variable(const Graph& graph, const std::vector<TensorId>& operands, Visit&& visit) {
  for (const TensorId id : operands) {
    if (id != no_tensor && !graph[id].is_constant()) visit(id);
  }
}

}  // namespace lamina::core::quantizer
