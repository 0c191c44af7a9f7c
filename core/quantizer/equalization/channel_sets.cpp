#include "core/quantizer/equalization/channel_sets.hpp"

#include <cmath>
#include <random>

#include "core/compiler/passes/channels.hpp"
#include "core/compiler/passes/linear_layer.hpp"
#include "core/compiler/passes/view_axis.hpp"
#include "core/quantizer/disjoint_sets.hpp"
#include "core/quantizer/lone_layer.hpp"
#include "core/quantizer/weights/weight_layout.hpp"

namespace lamina::core::quantizer {
namespace {

constexpr int none = ChannelSets::none;

class Finder {
 public:
  Finder(const FloatModel& model, const Requests& requests, const Registry& registry)
      : model_(model),
        graph_(model.graph),
        requests_(requests),
        registry_(registry),
        axes_(graph_.tensors.size(), none),
        first_(graph_.tensors.size()) {}

  ChannelSets run(const std::vector<bool>& is_held) {
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) visit(index);
    for (TensorId id = 0; id < std::ssize(axes_); ++id) {
      if (model_.links.is_output[id] || graph_[id].encoding || graph_[id].bound ||
          (!is_held.empty() && is_held[id]))
        hold(id);
    }
    DisjointSets sets(channel_count_);
    for (const auto& [a, b] : ties_) sets.union_set(a, b);

    ChannelSets result{axes_, std::vector<std::vector<int>>(axes_.size())};
    std::vector<int> numbers(channel_count_, none);
    const size_t held_set = sets.find_set(held);
    for (TensorId id = 0; id < std::ssize(axes_); ++id) {
      bool is_free = false;
      for (int c = 0; c < channels_of(id); ++c) {
        const size_t set = sets.find_set(first_[id] + c);
        if (set != held_set && numbers[set] == none) numbers[set] = result.count++;
        result.sets[id].push_back(numbers[set]);
        is_free = is_free || set != held_set;
      }
      if (!is_free) result.axes[id] = none;
    }
    return result;
  }

 private:
  static constexpr int held = 0;  // A channel that stands for all that must keep their values.
  static constexpr int64_t most_channels = 1 << 16;  // Of one tensor.

  int channels_of(TensorId id) const {
    return axes_[id] == none ? 0 : static_cast<int>(graph_[id].shape[axes_[id]]);
  }
  bool open(TensorId id, int axis) {
    if (graph_[id].dtype != DType::f32 || graph_[id].shape[axis] > most_channels) return false;
    axes_[id] = axis;
    first_[id] = channel_count_;
    channel_count_ += channels_of(id);
    return true;
  }
  void tie(TensorId a, int64_t a_channel, TensorId b, int64_t b_channel) {
    ties_.emplace_back(first_[a] + a_channel, first_[b] + b_channel);
  }
  void hold(TensorId id) {
    for (int c = 0; c < channels_of(id); ++c) ties_.emplace_back(held, first_[id] + c);
  }

  void visit(int index) {
    const Node& node = graph_.nodes[index];
    const Facts& facts = model_.facts[index];
    std::vector<int> handled;  // The inputs whose gains the node undoes or passes on.
    const std::optional<LinearLayer> linear = LinearLayer::of(graph_, node, facts.roles);
    if (linear && !graph_[node.inputs[linear->weight.input]].encoding) {
      if (facts.activations.size() == 1) open(node.outputs[0], linear->output_axis);
      if (facts.activations.size() == 1 && may_undo_gains(node, facts, facts.activations[0]))
        handled = facts.activations;
    } else if (facts.rescales_channels) {
      open(node.outputs[0], facts.traits.axis);
      if (model_.is_smoothing(index) && axes_[node.inputs[0]] == facts.traits.axis) handled = {0};
    } else if (facts.traits.is_view) {
      if (pass_through_view(node, facts.traits)) handled = {0};
    } else if (facts.is_concatenation()) {
      handled = pass_through_concatenation(node, facts.traits.axis);
    } else if (facts.roles.weights.empty() || !facts.roles.summary.linear) {
      for (const int input : facts.activations) {
        if (may_undo_gains(node, facts, input) && weights_undo_gains(node, facts, input))
          handled.push_back(input);
      }
      if (handled.empty()) handled = pass_through_function(node, facts);
    }
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const bool is_handled = std::find(handled.begin(), handled.end(), i) != handled.end();
      if (node.inputs[i] != no_tensor && !is_handled) hold(node.inputs[i]);
    }
    if (requests_.ranges[index])
      for_each_variable(graph_, node.outputs, [&](TensorId id) { hold(id); });
  }

  // Whether weights sum over the very channels of that input that may get gains.
  bool may_undo_gains(const Node& node, const Facts& facts, int input) const {
    const TensorId id = node.inputs[input];
    const std::vector<const Roles::Weight*> weights = weights_over(id, graph_, node, facts);
    return !weights.empty() && facts.roles.inputs[input].channel_axis == axes_[id] &&
           std::ranges::count(node.inputs, id) == 1 &&
           std::ranges::none_of(weights, [&](const Roles::Weight* weight) {
             return graph_[node.inputs[weight->role.input]].encoding.has_value();
           });
  }

  // Whether the input reaches the outputs through those weights alone, as a recurrent layer's input
  // does and its state does not. A trial tells: dividing the weights by the gains must then restore
  // every bit.
  bool weights_undo_gains(const Node& node, const Facts& facts, int input) const {
    const TensorId id = node.inputs[input];
    std::minstd_rand bits;
    std::vector<float> gains(channels_of(id)), inverses;
    for (float& gain : gains) {
      gain = static_cast<float>(2 << bits() % 4);
      inverses.push_back(1 / gain);
    }
    std::vector<Array> inputs(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorId each = node.inputs[i];
      if (each == no_tensor || graph_[each].is_constant()) continue;
      if (graph_[each].dtype != DType::f32) return false;
      // Large values would saturate the layer's gates, which hides what passes through them.
      inputs[i] = probe_values(graph_[each].shape, bits);
      for (float& value : inputs[i].values<float>()) value *= 0x1p-8F;
    }
    const auto run = [&](const std::map<int, Array>& constants) {
      std::vector<Array> outputs;
      for (const Value& value : lone_layer(graph_, node, registry_, constants).run([&](TensorId i) {
             return Value::of(inputs[i]);
           })) {
        if (value.data) outputs.push_back(value.to_array());
      }
      return outputs;
    };
    std::map<int, Array> divided;
    for (const Roles::Weight* weight : weights_over(id, graph_, node, facts)) {
      const Tensor& values = graph_[node.inputs[weight->role.input]];
      divided[weight->role.input] = {DType::f32, values.shape,
                                     scaled_by_input(values, weight->role, inverses)};
    }
    try {
      const std::vector<Array> expected = run({});
      inputs[input].data =
          scaled({"", DType::f32, graph_[id].shape, {}, inputs[input].data}, axes_[id], gains);
      return run(divided) == expected;
    } catch (const Error&) {
      return false;
    }
  }

  bool pass_through_view(const Node& node, const Traits& traits) {
    const TensorId input = node.inputs[0];
    if (axes_[input] == none) return false;
    for (const lamina_index_map& map : traits.index_maps) {
      const TensorId output = node.outputs[map.output];
      const auto viewed = follow_axis(map, graph_[input].shape, axes_[input], graph_[output].shape);
      if (!viewed || !open(output, viewed->axis)) return false;
      for (int c = 0; c < channels_of(output); ++c) tie(output, c, input, viewed->sources[c]);
    }
    return true;
  }

  std::vector<int> pass_through_concatenation(const Node& node, int joined_axis) {
    const TensorId output = node.outputs[0];
    int axis = none;
    for_each_variable(graph_, node.inputs, [&](TensorId id) { axis = std::max(axis, axes_[id]); });
    if (axis == none || !open(output, axis)) return {};
    std::vector<int> handled;
    int64_t offset = 0;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const TensorId id = node.inputs[i];
      if (id == no_tensor || graph_[id].shape.product() == 0) continue;
      const int64_t extent = graph_[id].shape[axis];
      if (axes_[id] == axis) handled.push_back(i);
      for (int64_t c = 0; c < extent; ++c) {
        ties_.emplace_back(first_[output] + offset + c, axes_[id] == axis ? first_[id] + c : held);
      }
      if (axis == joined_axis) offset += extent;
    }
    return handled;
  }

  // Passes gains through pools, sums, rectifiers, gates and any other layer that a trial shows to
  // commute with them. Returns the inputs whose gains pass.
  std::vector<int> pass_through_function(const Node& node, const Facts& facts) {
    if (node.outputs.size() != 1 ||
        (facts.activations.empty() && !facts.traits.has(LAMINA_TRAIT_POINTWISE))) {
      return {};
    }
    TensorId largest = no_tensor;
    bool all_f32 = true;
    for_each_variable(graph_, node.inputs, [&](TensorId id) {
      all_f32 = all_f32 && graph_[id].dtype == DType::f32;
      if (largest == no_tensor || graph_[id].bytes() > graph_[largest].bytes()) largest = id;
    });
    if (!all_f32 || largest == no_tensor || axes_[largest] == none) return {};
    std::vector<int> scaled;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const TensorId id = node.inputs[i];
      // equalize() divides any weights that sum over an input by its gains.
      if (id != no_tensor && graph_[id].shape == graph_[largest].shape &&
          axes_[id] == axes_[largest] && weights_over(id, graph_, node, facts).empty()) {
        scaled.push_back(i);
      }
    }
    const TensorId output = node.outputs[0];
    if (scaled.empty() || output == no_tensor) return {};
    const Dims& shape = graph_[output].shape;
    const int axis =
        axes_[largest] == graph_[largest].shape.size() - 1 ? shape.size() - 1 : axes_[largest];
    if (graph_[output].dtype != DType::f32 || axis < 0 || axis >= shape.size() ||
        shape[axis] != channels_of(largest)) {
      return {};
    }
    // A clamp commutes with gains at a bound of zero. The gains are later limited so that no value
    // reaches any other bound.
    const Traits& traits = facts.traits;
    const bool commutes = traits.has(LAMINA_TRAIT_CLAMP) ? traits.low <= 0 && traits.high >= 0
                          : traits.has(LAMINA_TRAIT_SUM) ? scaled.size() == 2
                                                         : passes_trial(node, scaled, axis);
    if (!commutes || !open(output, axis)) return {};
    for (const int input : scaled) {
      for (int c = 0; c < channels_of(output); ++c) tie(output, c, node.inputs[input], c);
    }
    return scaled;
  }

  bool passes_trial(const Node& node, const std::vector<int>& scaled_inputs,
                    int output_axis) const {
    std::minstd_rand bits;
    std::vector<float> gains(graph_[node.outputs[0]].shape[output_axis]);
    for (float& gain : gains) gain = static_cast<float>(2 << bits() % 4);
    std::vector<Array> inputs(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorId id = node.inputs[i];
      if (id != no_tensor && !graph_[id].is_constant())
        inputs[i] = probe_values(graph_[id].shape, bits);
    }
    const auto with_gains = [&](const Array& values, int axis) {
      return Array{DType::f32, values.shape,
                   scaled({"", DType::f32, values.shape, {}, values.data}, axis, gains)};
    };
    try {
      const WholeLayer layer = lone_layer(graph_, node, registry_);
      const auto run = [&] {
        return layer.run([&](TensorId i) { return Value::of(inputs[i]); })[0].to_array();
      };
      const Array expected = with_gains(run(), output_axis);
      for (const int i : scaled_inputs) inputs[i] = with_gains(inputs[i], axes_[node.inputs[i]]);
      // Powers of two change no rounding, so a layer that commutes does so to the bit.
      return run() == expected;
    } catch (const Error&) {
      return false;
    }
  }

  const FloatModel& model_;
  const Graph& graph_;
  const Requests& requests_;
  const Registry& registry_;
  std::vector<int> axes_;
  std::vector<int64_t> first_;  // By tensor: the number of its channel 0.
  int64_t channel_count_ = 1;
  std::vector<std::pair<int64_t, int64_t>> ties_;
};

}  // namespace

ChannelSets find_channel_sets(const FloatModel& model, const Requests& requests,
                              const std::vector<bool>& is_held, const Registry& registry) {
  return Finder(model, requests, registry).run(is_held);
}

bool sums_over_channels(const Graph& graph, const Node& node, const Facts& facts,
                        const Roles::Weight& weight) {
  const lamina_input_role& role = weight.role;
  const Tensor& weights = graph[node.inputs[role.input]];
  if (weight.multiplies_inner() || role.partner < 0 || !weights.is_constant() ||
      weights.dtype != DType::f32 || !sums_over_inputs(weights.shape, role)) {
    return false;
  }
  const int axis = facts.roles.inputs[role.partner].channel_axis;
  return axis >= 0 && weights.shape[role.input_channel_axis] * role.groups ==
                          graph[node.inputs[role.partner]].shape[axis];
}

std::vector<const Roles::Weight*> weights_over(TensorId id, const Graph& graph, const Node& node,
                                               const Facts& facts) {
  std::vector<const Roles::Weight*> found;
  for (const Roles::Weight& weight : facts.roles.weights) {
    if (sums_over_channels(graph, node, facts, weight) && node.inputs[weight.role.partner] == id)
      found.push_back(&weight);
  }
  return found;
}

Blob scaled_by_input(const Tensor& weights, const lamina_input_role& role,
                     std::span<const float> factors) {
  const WeightLayout layout(weights.shape, role);
  const Blob result = Blob::zeros(weights.bytes());
  const std::span<const float> from = weights.data.as<const float>();
  const std::span<float> to = result.as<float>();
  layout.for_each([&](int64_t output, int64_t input, int64_t element) {
    to[element] = from[element] * factors[output / layout.group_outputs() * layout.inputs + input];
  });
  return result;
}

}  // namespace lamina::core::quantizer
