#pragma once

#include <vector>

#include "core/quantizer/float_model.hpp"
#include "core/quantizer/precision/requests.hpp"

namespace lamina::core::quantizer {

// The sets of channels that equalization may rescale. Multiplying all channels of a set by one
// positive gain leaves the model's outputs unchanged. That is so if a linear layer, or the affine
// layer behind a curve, writes them, weights read them and can undo the gain, and every layer
// in between passes the gain on.
struct ChannelSets {
  static constexpr int none = -1;

  std::vector<int> axes;               // By tensor: its axis of such channels, or none.
  std::vector<std::vector<int>> sets;  // By tensor and channel: a number below `count`, or none.
  int count = 0;
};

// `is_held` is empty, or marks further tensors whose values must stay as they are.
ChannelSets find_channel_sets(const FloatModel& model, const Requests& requests,
                              const std::vector<bool>& is_held, const Registry& registry);

// Whether the weight sums over the channels of an input of its node, group by group.
bool sums_over_channels(const Graph& graph, const Node& node, const Facts& facts,
                        const Roles::Weight& weight);

// Returns the node's weights that sum over the channels of that tensor.
std::vector<const Roles::Weight*> weights_over(TensorId id, const Graph& graph, const Node& node,
                                               const Facts& facts);

// Returns the values of such a weight, with those for input channel c multiplied by factors[c].
Blob scaled_by_input(const Tensor& weights, const lamina_input_role& role,
                     std::span<const float> factors);

}  // namespace lamina::core::quantizer
