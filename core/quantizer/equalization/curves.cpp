#include "core/quantizer/equalization/curves.hpp"

#include <cmath>

#include "core/compiler/passes/channels.hpp"
#include "core/compiler/passes/linear_layer.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/quantizer/equalization/affine_nodes.hpp"
#include "core/quantizer/lowering/tables.hpp"

namespace lamina::core::quantizer {
namespace {

constexpr int64_t most_tables = 4096;  // The tables of that many channels take 1 MiB.
// With fewer values for each table, as in a gate, one table of 16 bits is both smaller and faster.
constexpr int64_t fewest_positions = 16;
// No channel's range is less than this share of its tensor's, since a channel that is almost idle
// on the samples may be large on other data.
constexpr float least_share_of_range = 1.0F / 128;

// The linear layer that writes the root for this curve alone, if it can be given gains and offsets.
std::optional<LinearLayer> writer_of(const FloatModel& model, const Requests& requests,
                                     const CurveSite& curve) {
  const int writer = model.links.producer[curve.root];
  if (writer == no_node || requests.ranges[writer] || model.links.is_output[curve.root] ||
      model.graph[curve.root].encoding)
    return std::nullopt;
  for (const int reader : model.links.readers[curve.root]) {
    if (!std::binary_search(curve.nodes.begin(), curve.nodes.end(), reader)) return std::nullopt;
  }
  const Node& node = model.graph.nodes[writer];
  const std::optional<LinearLayer> linear =
      LinearLayer::of(model.graph, node, model.facts[writer].roles);
  const bool suits = linear && linear->bias >= 0 && node.outputs[0] == curve.root &&
                     !model.graph[node.inputs[linear->weight.input]].encoding;
  return suits ? linear : std::nullopt;
}

// The axis that a neighbouring layer with weights has its channels along, or -1.
int channel_axis(const FloatModel& model, TensorId root, TensorId result) {
  if (const int writer = model.links.producer[root]; writer != no_node) {
    if (const auto linear =
            LinearLayer::of(model.graph, model.graph.nodes[writer], model.facts[writer].roles))
      return linear->output_axis;
  }
  for (const int reader : model.links.readers[result]) {
    const Facts& facts = model.facts[reader];
    const auto weights = weights_over(result, model.graph, model.graph.nodes[reader], facts);
    if (!weights.empty()) return facts.roles.inputs[weights[0]->role.partner].channel_axis;
  }
  return -1;
}

// Names a new node as a part of the curve's last layer, so that an override of that layer reaches
// the new node too.
std::string part_name(const Graph& graph, const CurveSite& curve, const char* part) {
  return graph.nodes[curve.nodes.back()].name + part_separator + part;
}

// Ends each curve with gains of 1, for equalization to set. The curves' nodes are renumbered.
Graph with_gains_behind(std::vector<CurveSite>& curves, Graph graph, const Registry& registry) {
  std::multimap<int, Node> added;
  for (const CurveSite& curve : curves) {
    const int last = curve.nodes.back();
    const TensorId result = graph.nodes[last].outputs[0],
                   unscaled = add_twin(graph, result, ":unscaled");
    graph.nodes[last].outputs[0] = unscaled;
    const int64_t channels = graph[result].shape[curve.axis];
    added.emplace(last + 1, affine_node(graph, part_name(graph, curve, "after"), unscaled, result,
                                        curve.axis, std::vector<float>(channels, 1),
                                        std::vector<float>(channels), registry));
  }
  for (CurveSite& curve : curves) {
    for (int& node : curve.nodes)
      node += static_cast<int>(std::distance(added.begin(), added.upper_bound(node)));
  }
  insert_nodes(graph, added);
  return graph;
}

// Cuts off the ends of each range where the curve changes by less than half an 8-bit step.
void cut_flat_ends(std::vector<Range>& ranges, const FloatModel& model,
                   const PrecisionAssignment& assignment, int last, const Registry& registry) {
  constexpr int points = 128;
  std::vector<float> arguments;
  for (const Range range : ranges) {
    for (int i = 0; i <= points; ++i)
      arguments.push_back(std::lerp(range.low, range.high, static_cast<float>(i) / points));
  }
  const std::vector<float> all = evaluate_table(model, assignment, last, arguments, registry);
  for (size_t c = 0; c < ranges.size(); ++c) {
    const auto values = std::span(all).subspan(c * (points + 1), points + 1);
    if (!std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); }))
      continue;
    const auto [least, most] = std::minmax_element(values.begin(), values.end());
    const float tolerance = (*most - *least) / 512;
    int first = 0, end = points;
    while (first + 1 < end && std::abs(values[first + 1] - values[0]) < tolerance) ++first;
    while (first + 1 < end && std::abs(values[end - 1] - values[points]) < tolerance) --end;
    // A channel that lay mostly in a flat part would keep only a sliver, and with it lose the room
    // for other data at its open end. So it keeps half of its width, on that side.
    const float half = (ranges[c].high - ranges[c].low) / 2;
    Range& range =
        ranges[c] = {arguments[c * (points + 1) + first], arguments[c * (points + 1) + end]};
    if (end == points) range.high = std::max(range.high, range.low + half);
    if (first == 0) range.low = std::min(range.low, range.high - half);
  }
}

std::vector<Range> ranges_before(const CurveSite& curve, const Recipe& recipe,
                                 const PrecisionAssignment& assignment, const Registry& registry) {
  const Range whole = recipe.calibration->tensors[curve.root].seen();
  const float least = least_share_of_range * (whole.high - whole.low);
  std::vector<Range> ranges;
  for (const ChannelRange& channel : recipe.calibration->channels[curve.root]) {
    const Range range = channel.with_room();
    const float missing = std::max(least - (range.high - range.low), 0.0F);
    ranges.push_back({range.low - missing / 2, range.high + missing / 2});
  }
  cut_flat_ends(ranges, *recipe.model, assignment, curve.nodes.back(), registry);
  return ranges;
}

// Rescales the writer so that it maps each channel's range to 0 to 255. Returns the affine node
// that restores the original values.
Node rescale_writer(Graph& graph, int writer, const LinearLayer& linear, const CurveSite& curve,
                    const std::vector<Range>& ranges, const Registry& registry) {
  Quantization steps{.axis = curve.axis};
  std::vector<float> gains, offsets, biases = linear.biases(graph, graph.nodes[writer]);
  for (const Range range : ranges) {
    const float step = (range.high - range.low) / 255, zero = std::nearbyint(-range.low / step);
    steps.scales.push_back(step);
    steps.zero_points.push_back(static_cast<int32_t>(zero));
    biases[gains.size()] = biases[gains.size()] / step + zero;
    gains.push_back(1 / step);
    offsets.push_back(-zero * step);
  }
  Node& node = graph.nodes[writer];
  Tensor weight = graph[node.inputs[linear.weight.input]];
  weight.name = node.name + ":weight";
  weight.data = scaled(weight, linear.weight.channel_axis, gains);
  node.inputs[linear.weight.input] = graph.add(std::move(weight));
  linear.set_biases(graph, node, biases);

  const TensorId restored = add_twin(graph, curve.root, ":restored");
  for (const int part : curve.nodes) {
    std::vector<TensorId>& inputs = graph.nodes[part].inputs;
    std::replace(inputs.begin(), inputs.end(), curve.root, restored);
  }
  graph[curve.root].equalization = steps;
  return affine_node(graph, part_name(graph, curve, "before"), curve.root, restored, curve.axis,
                     steps.scales, offsets, registry);
}

}  // namespace

std::vector<CurveSite> find_curves(const Recipe& recipe) {
  const FloatModel& model = *recipe.model;
  const PrecisionAssignment assignment =
      assign_precisions(model, *recipe.calibration, recipe.requests);
  std::vector<int> tables(model.graph.tensors.size());  // By root.
  std::vector<CurveSite> curves;
  for (int index = 0; index < std::ssize(assignment.choices); ++index) {
    const PrecisionAssignment::Choice& choice = assignment.choices[index];
    const TensorId result = model.graph.nodes[index].outputs[0];
    if (choice.mode != PrecisionAssignment::Mode::table || assignment.is_inside_table[result] ||
        model.is_smoothing(index))
      continue;
    ++tables[choice.root];
    const Tensor& tensor = model.graph[result];
    const int axis = channel_axis(model, choice.root, result);
    if (is_lone_clamp(model, assignment, index) || axis < 0 || tensor.shape[axis] < 2 ||
        tensor.shape[axis] > most_tables ||
        tensor.shape.product() < fewest_positions * tensor.shape[axis] ||
        tensor.shape.size() == max_rank || tensor.bound || tensor.encoding ||
        recipe.requests.ranges[index]) {
      continue;
    }
    curves.push_back({table_nodes(model, assignment, index), choice.root, axis, choice.precision});
  }
  // Tables of one root may share nodes, which could then not be rescaled for one of them alone.
  std::erase_if(curves, [&](const CurveSite& curve) { return tables[curve.root] > 1; });
  return curves;
}

Recipe equalize_around(const std::vector<CurveSite>& chosen, const Recipe& plain, GainRule rule,
                       const QuantizeContext& context) {
  std::vector<CurveSite> curves = chosen;
  const auto model = std::make_shared<const FloatModel>(
      with_gains_behind(curves, plain.model->graph, context.registry), context.registry);
  const Requests requests = requests_of(model->graph, context.options);
  std::vector<bool> counts_steps(model->graph.tensors.size());
  for (const CurveSite& curve : curves)
    counts_steps[curve.root] = writer_of(*model, requests, curve).has_value();
  const ChannelSets sets = find_channel_sets(*model, requests, counts_steps, context.registry);
  std::vector<int> axes = sets.axes;
  for (const CurveSite& curve : curves) {
    if (counts_steps[curve.root]) axes[curve.root] = curve.axis;
  }
  const Recipe recipe = Recipe::of(model, context, axes);

  Graph graph = equalize(*model, sets, *recipe.calibration, rule, context);
  PrecisionAssignment
      assignment;  // Only the curves' roots are filled in, since evaluate_table() needs no more.
  assignment.choices.resize(graph.nodes.size());
  std::multimap<int, Node> added;
  for (const CurveSite& curve : curves) {
    if (!counts_steps[curve.root]) continue;
    assignment.choices[curve.nodes.back()].root = curve.root;
    const std::vector<Range> ranges = ranges_before(curve, recipe, assignment, context.registry);
    const auto is_sound = [](Range range) {
      const float width = range.high - range.low;
      return std::isnormal(width / 255) && reach_of(range) < 1e4F * width;
    };
    if (!std::all_of(ranges.begin(), ranges.end(), is_sound)) continue;
    added.emplace(curve.nodes.front(), rescale_writer(graph, model->links.producer[curve.root],
                                                      *writer_of(*model, requests, curve), curve,
                                                      ranges, context.registry));
  }
  insert_nodes(graph, added);
  Recipe result =
      Recipe::of(std::make_shared<const FloatModel>(std::move(graph), context.registry), context);
  result.range_rule = plain.range_rule;
  return result;
}

}  // namespace lamina::core::quantizer
