#include "core/quantizer/equalization/equalization.hpp"

#include <cmath>

#include "core/compiler/passes/channels.hpp"
#include "core/compiler/passes/linear_layer.hpp"
#include "core/quantizer/quant_params.hpp"
#include "core/quantizer/weights/weight_layout.hpp"

namespace lamina::core::quantizer {
namespace {

// Gains are limited, since a channel that is almost idle on the samples may be large on other data.
constexpr double largest_gain = 64;
// A channel gets this share of its spread as room, since its extremes on a few samples are less
// certain than a whole tensor's.
constexpr double margin = 0.05;

// In unevenness(), no channel counts as smaller than this share of the largest.
constexpr double least_channel = 1.0 / 4096;
// A tensor with fewer values in each channel is cheap to widen, so its unevenness does not make the
// ranges of other tensors grow.
constexpr int64_t fewest_values = 16;

// What is measured of one set of channels that share a gain.
struct Set {
  double spread = 0;           // The width of its widest channel, including those before a clamp.
  double headroom = INFINITY;  // The gain at which one of its channels fills its tensor's range.
  // Where filters sum this channel with others, its share of their results, relative to the channel
  // that has the greatest share. Negative if no filter does.
  double importance = -1;
  // The channels of a smoothing node fill the range. They are mostly a normalization's, whose own
  // gains made them uneven, and the weights that read them are large where the channels are small.
  bool is_smoothed = false;

  float gain(GainRule rule) const {
    const double gain = importance < 0 || is_smoothed     ? headroom
                        : rule == GainRule::by_importance ? headroom * std::sqrt(importance)
                                                          : std::sqrt(headroom);
    return spread == 0 || !std::isfinite(gain)
               ? 1
               : static_cast<float>(std::clamp(gain, 1.0, largest_gain));
  }
};

// For each input channel of a layer that sums over them, the size of its values times that of its
// weights, relative to the greatest. Each filter has a scale of its own, so all count alike.
std::vector<double> importances(const Tensor& weights, const lamina_input_role& role,
                                const std::vector<ChannelRange>& channels) {
  const WeightLayout layout(weights.shape, role);
  const float* values = weights.data.as<float>().data();
  const auto channel_of = [&](int64_t output, int64_t input) {
    return output / layout.group_outputs() * layout.inputs + input;
  };
  std::vector<double> filters(layout.outputs), shares(channels.size());
  const auto power = [&](int64_t output, int64_t input, int64_t element) {
    const Range seen = channels[channel_of(output, input)].seen;
    return std::pow((static_cast<double>(seen.high) - seen.low) * values[element], 2);
  };
  layout.for_each([&](int64_t output, int64_t input, int64_t element) {
    filters[output] += power(output, input, element);
  });
  layout.for_each([&](int64_t output, int64_t input, int64_t element) {
    if (filters[output] > 0)
      shares[channel_of(output, input)] += power(output, input, element) / filters[output];
  });
  const double greatest = *std::max_element(shares.begin(), shares.end());
  for (double& share : shares) share = greatest > 0 ? std::sqrt(share / greatest) : 0;
  return shares;
}

// Whether the one layer that reads the tensor leaves its values as they are, or clamps them.
bool is_passed_on(const FloatModel& model, TensorId id) {
  const int reader = model.links.only_reader(id);
  return reader != no_node &&
         (model.facts[reader].only_moves() || model.facts[reader].traits.has(LAMINA_TRAIT_CLAMP));
}

// Returns the reach of a tensor's largest channel, divided by the geometric mean of all its
// channels.
double unevenness(const std::vector<ChannelRange>& channels) {
  double largest = 0, logarithms = 0, count = 0;
  for (const ChannelRange& channel : channels)
    largest = std::max<double>(largest, reach_of(channel.seen));
  for (const ChannelRange& channel : channels) {
    if (reach_of(channel.seen) == 0) continue;
    logarithms += std::log(std::max(reach_of(channel.seen) / largest, least_channel));
    ++count;
  }
  return count == 0 ? 1 : std::exp(-logarithms / count);
}

// Returns the factor by which each tensor's range may grow. Tensors that share their gains may
// differ in how uneven they are. Behind a gate that shuts the largest channels, the other channels
// already fill the range. Unless that range may grow, they could get no gain before the gate
// either.
std::vector<double> allowed_growth(const FloatModel& model, const ChannelSets& found,
                                   const Calibration& calibration) {
  std::vector<double> own(found.axes.size(), 1), worst(found.count, 1);
  for (TensorId id = 0; id < std::ssize(found.axes); ++id) {
    if (found.axes[id] == ChannelSets::none) continue;
    own[id] = unevenness(calibration.channels[id]);
    if (model.graph[id].shape.product() < fewest_values * std::ssize(found.sets[id]) ||
        is_passed_on(model, id))
      continue;
    for (const int set : found.sets[id]) {
      if (set != ChannelSets::none) worst[set] = std::max(worst[set], own[id]);
    }
  }
  std::vector<double> growth(own.size(), 1);
  for (TensorId id = 0; id < std::ssize(found.axes); ++id) {
    if (found.axes[id] == ChannelSets::none) continue;
    double least = INFINITY;
    for (const int set : found.sets[id])
      least = std::min(least, set == ChannelSets::none ? 1 : worst[set]);
    growth[id] = std::max(least / own[id], 1.0);
  }
  return growth;
}

// Returns the range that a tensor's channels are to fill. They share a zero point, and the range as
// seen would put it where it suits only the widest channel. Behind SiLU, for example, the small
// channels reach as far below zero as the large ones.
Range range_to_fill(Range seen, const std::vector<ChannelRange>& channels, bool symmetric) {
  if (seen.low >= 0 || seen.high <= 0) return seen;
  const float reach = reach_of(seen);
  if (symmetric) return {-reach, reach};
  // The sum of the logarithms of the channels' steps, each in its own units.
  const auto noise = [&](Range limits) {
    double sum = 0;
    for (const ChannelRange& channel : channels) {
      const double filled = std::max<double>(
          {channel.seen.low / limits.low, channel.seen.high / limits.high, 1 / largest_gain});
      sum += std::log(filled * (limits.high - limits.low));
    }
    return sum;
  };
  Range best = seen;
  for (float share = 1; share > 0.01F; share *= 0.7F) {
    const Range trial = joined(seen, {-share * reach, share * reach});
    if (noise(trial) < noise(best)) best = trial;
  }
  return best;
}

// Returns the range that a tensor's channels must stay within once they have their gains.
Range limits_of(const FloatModel& model, const Calibration& calibration, TensorId id, double growth,
                bool symmetric) {
  const Range filled =
      range_to_fill(calibration.tensors[id].seen(), calibration.channels[id], symmetric);
  Range limits = is_passed_on(model, id) ? Range{-INFINITY, INFINITY}
                                         : Range{static_cast<float>(growth * filled.low),
                                                 static_cast<float>(growth * filled.high)};
  const Traits& traits = model.facts[model.links.producer[id]].traits;
  if (traits.has(LAMINA_TRAIT_CLAMP)) {
    limits = {std::max(limits.low, traits.low), std::min(limits.high, traits.high)};
  }
  return limits;
}

std::vector<Set> measure(const FloatModel& model, const ChannelSets& found,
                         const Calibration& calibration, bool symmetric) {
  std::vector<Set> sets(found.count);
  const std::vector<double> growth = allowed_growth(model, found, calibration);
  const auto for_each_channel = [&](TensorId id, const auto& visit) {
    for (size_t c = 0; found.axes[id] != ChannelSets::none && c < found.sets[id].size(); ++c) {
      if (found.sets[id][c] != ChannelSets::none)
        visit(sets[found.sets[id][c]], calibration.channels[id][c]);
    }
  };
  for (TensorId id = 0; id < std::ssize(found.axes); ++id) {
    for_each_channel(id, [&](Set& set, const ChannelRange& channel) {
      set.spread = std::max(set.spread, static_cast<double>(channel.seen.high) - channel.seen.low);
      set.is_smoothed |= model.is_smoothing(model.links.producer[id]);
      if (!calibration.tensors[id].is_finite()) set.headroom = 1;
    });
  }
  for (TensorId id = 0; id < std::ssize(found.axes); ++id) {
    if (found.axes[id] == ChannelSets::none) continue;
    const Range limits = limits_of(model, calibration, id, growth[id], symmetric);
    for_each_channel(id, [&](Set& set, const ChannelRange& channel) {
      // A channel that a clamp held at zero on the samples may exceed zero on other data. It gets
      // room for a share of its spread before the clamp.
      const double least = margin * set.spread;
      const Range room = channel.with_room();
      if (limits.high > 0)
        set.headroom = std::min(
            set.headroom, limits.high / std::max<double>(room.high, channel.seen.high + least));
      if (limits.low < 0)
        set.headroom = std::min(set.headroom,
                                limits.low / std::min<double>(room.low, channel.seen.low - least));
    });
    for (const int reader : model.links.readers[id]) {
      const Node& node = model.graph.nodes[reader];
      const Facts& facts = model.facts[reader];
      for (const Roles::Weight* weight : weights_over(id, model.graph, node, facts)) {
        const lamina_input_role& role = weight->role;
        const Tensor& weights = model.graph[node.inputs[role.input]];
        if (weights.shape[role.input_channel_axis] == 1 ||
            facts.roles.inputs[role.partner].channel_axis != found.axes[id])
          continue;
        const std::vector<double> shares = importances(weights, role, calibration.channels[id]);
        for (size_t c = 0; c < shares.size(); ++c) {
          if (const int set = found.sets[id][c]; set != ChannelSets::none)
            sets[set].importance = std::max(sets[set].importance, shares[c]);
        }
      }
    }
  }
  return sets;
}

// Applies the output's gains to a linear layer's weights and biases. Tensor::equalization holds the
// inverses of the gains.
void apply_output_gains(Graph& graph, Node& node, const LinearLayer& linear) {
  std::vector<float> gains = graph[node.outputs[0]].equalization.scales;
  if (gains.empty()) return;
  for (float& gain : gains) gain = 1 / gain;
  Tensor weight = graph[node.inputs[linear.weight.input]];
  weight.name = node.name + ":weight";
  weight.data = scaled(weight, linear.weight.channel_axis, gains);
  node.inputs[linear.weight.input] = graph.add(std::move(weight));
  if (linear.bias < 0) return;
  std::vector<float> biases = linear.biases(graph, node);
  for (int64_t c = 0; c < linear.channels; ++c) biases[c] *= gains[c];
  linear.set_biases(graph, node, biases);
}

// Divides each of the node's weights by the gains of the input that it multiplies.
void undo_input_gains(Graph& graph, Node& node, const Facts& facts) {
  for (const Roles::Weight& each : facts.roles.weights) {
    if (!sums_over_channels(graph, node, facts, each)) continue;
    const std::vector<float>& inverses = graph[node.inputs[each.role.partner]].equalization.scales;
    if (inverses.empty()) continue;
    Tensor weight = graph[node.inputs[each.role.input]];
    weight.name = node.name + ":weight";
    weight.data = scaled_by_input(weight, each.role, inverses);
    node.inputs[each.role.input] = graph.add(std::move(weight));
  }
}

// Makes an affine layer undo the gains of its input, and apply those of its result.
void set_gains(Graph& graph, Node& node) {
  if (const Quantization& inverses = graph[node.inputs[0]].equalization) {
    Tensor& constant = graph[node.inputs[1]];
    constant.data = scaled(constant, inverses.axis, inverses.scales);
  }
  std::vector<float> gains = graph[node.outputs[0]].equalization.scales;
  if (gains.empty()) return;
  for (float& gain : gains) gain = 1 / gain;
  const int axis = graph[node.outputs[0]].equalization.axis;
  for (const int input : {1, 2}) {
    Tensor& constant = graph[node.inputs[input]];
    constant.data = scaled(constant, axis, gains);
  }
}

}  // namespace

Graph equalize(const FloatModel& model, const ChannelSets& found, const Calibration& calibration,
               GainRule rule, const QuantizeContext& context) {
  const std::vector<Set> sets =
      measure(model, found, calibration, context.options.symmetric_activations);
  Graph graph = model.graph;
  for (TensorId id = 0; id < std::ssize(found.axes); ++id) {
    if (found.axes[id] == ChannelSets::none) continue;
    Quantization inverses{.axis = found.axes[id]};
    for (const int set : found.sets[id])
      inverses.scales.push_back(set == ChannelSets::none ? 1 : 1 / sets[set].gain(rule));
    if (std::any_of(inverses.scales.begin(), inverses.scales.end(),
                    [](float x) { return x != 1; })) {
      graph[id].equalization = std::move(inverses);
    }
  }
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Facts& facts = model.facts[index];
    if (const auto linear = LinearLayer::of(graph, graph.nodes[index], facts.roles)) {
      apply_output_gains(graph, graph.nodes[index], *linear);
    } else if (facts.rescales_channels) {
      set_gains(graph, graph.nodes[index]);
    }
    undo_input_gains(graph, graph.nodes[index], facts);
  }
  return graph;
}

}  // namespace lamina::core::quantizer
