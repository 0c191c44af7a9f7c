#include "core/quantize/equalisation.hpp"

#include <cmath>

#include "core/quantize/weight_layout.hpp"
#include "core/rewrite/channels.hpp"
#include "core/rewrite/linear_layer.hpp"

namespace lamina::core::quantizer {
namespace {

// A channel that the samples hardly woke may be lively on other data.
constexpr double largest_gain = 64;
// One channel's extremes on a few samples are less sure than a whole tensor's.
constexpr double margin = 0.1;

struct Set {
  double spread = 0;  // The widest of its channels, also before a clamp.
  double headroom = largest_gain;
  bool is_mixed = false;  // Some filter sums it with other channels.

  // Within a filter, a stretched channel costs its weights the steps that its values gain.
  float gain() const {
    return spread == 0 ? 1
                       : static_cast<float>(std::pow(std::max(headroom, 1.0), is_mixed ? 0.5 : 1));
  }
};

// What a tensor's channels must stay within.
Range limits_of(const Model& model, const Calibration& calibration, TensorId id) {
  const int reader = model.links.only_reader(id);
  const bool is_passed_on =
      reader != no_node &&
      (model.facts[reader].only_moves() || model.facts[reader].traits.has(LAMINA_TRAIT_CLAMP));
  Range limits = is_passed_on ? Range{-INFINITY, INFINITY} : calibration.tensors[id].seen();
  const Traits& traits = model.facts[model.links.producer[id]].traits;
  if (traits.has(LAMINA_TRAIT_CLAMP)) {
    limits = {std::max(limits.low, traits.low), std::min(limits.high, traits.high)};
  }
  return limits;
}

std::vector<Set> measure(const Model& model, const ChannelSets& found,
                         const Calibration& calibration) {
  std::vector<Set> sets(found.count);
  const auto for_each_channel = [&](TensorId id, const auto& visit) {
    for (size_t c = 0; found.axes[id] != ChannelSets::none && c < found.sets[id].size(); ++c) {
      if (found.sets[id][c] != ChannelSets::none)
        visit(sets[found.sets[id][c]], calibration.channels[id][c]);
    }
  };
  for (TensorId id = 0; id < std::ssize(found.axes); ++id) {
    for_each_channel(id, [&](Set& set, Range range) {
      set.spread = std::max(set.spread, static_cast<double>(range.high) - range.low);
      if (!calibration.tensors[id].is_finite()) set.headroom = 1;
    });
  }
  for (TensorId id = 0; id < std::ssize(found.axes); ++id) {
    if (found.axes[id] == ChannelSets::none) continue;
    const Range limits = limits_of(model, calibration, id);
    for_each_channel(id, [&](Set& set, Range range) {
      const double slack = margin * set.spread;
      if (limits.high > 0)
        set.headroom = std::min(set.headroom, limits.high / (range.high + slack));
      if (limits.low < 0) set.headroom = std::min(set.headroom, limits.low / (range.low - slack));
    });
    for (const int reader : model.links.readers[id]) {
      const Node& node = model.graph.nodes[reader];
      const Facts& facts = model.facts[reader];
      if (!sums_over_channels(model.graph, node, facts)) continue;
      const lamina_input_role& role = facts.roles.inputs[facts.roles.find(LAMINA_ROLE_WEIGHT)];
      if (model.graph[node.inputs[role.input]].shape[role.input_channel_axis] == 1) continue;
      for_each_channel(id, [](Set& set, Range) { set.is_mixed = true; });
    }
  }
  return sets;
}

// A tensor's equalisation holds the inverses of its gains.
void rescale(Graph& graph, Node& node, const LinearLayer& linear, const Facts& facts) {
  const Quantization after = graph[node.outputs[0]].equalisation;
  const Quantization before = facts.activations.empty()
                                  ? Quantization{}
                                  : graph[node.inputs[facts.activations[0]]].equalisation;
  if (!after && !before) return;
  std::vector<float> gains(linear.channels, 1);
  for (int64_t c = 0; after && c < linear.channels; ++c) gains[c] = 1 / after.scale(c);

  Tensor weight = graph[node.inputs[linear.weight.input]];
  weight.name = node.name + ":weight";
  weight.data = scaled(weight, linear.weight.channel_axis, gains);
  if (before) {
    const WeightLayout layout(weight.shape, linear.weight);
    const std::span<float> values = weight.data.as<float>();
    layout.for_each([&](int64_t output, int64_t input, int64_t element) {
      values[element] *= before.scale(output / layout.group_outputs() * layout.inputs + input);
    });
  }
  node.inputs[linear.weight.input] = graph.add(std::move(weight));
  if (!after || linear.bias < 0) return;
  std::vector<float> biases = linear.biases(graph, node);
  for (int64_t c = 0; c < linear.channels; ++c) biases[c] *= gains[c];
  linear.set_biases(graph, node, biases);
}

}  // namespace

Graph equalise(const Model& model, const ChannelSets& found, const Calibration& calibration) {
  const std::vector<Set> sets = measure(model, found, calibration);
  Graph graph = model.graph;
  for (TensorId id = 0; id < std::ssize(found.axes); ++id) {
    if (found.axes[id] == ChannelSets::none) continue;
    Quantization inverses{.axis = found.axes[id]};
    for (const int set : found.sets[id])
      inverses.scales.push_back(set == ChannelSets::none ? 1 : 1 / sets[set].gain());
    if (std::any_of(inverses.scales.begin(), inverses.scales.end(),
                    [](float x) { return x != 1; })) {
      graph[id].equalisation = std::move(inverses);
    }
  }
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Facts& facts = model.facts[index];
    if (const auto linear = LinearLayer::of(graph, graph.nodes[index], facts.roles)) {
      rescale(graph, graph.nodes[index], *linear, facts);
    }
  }
  return graph;
}

}  // namespace lamina::core::quantizer
