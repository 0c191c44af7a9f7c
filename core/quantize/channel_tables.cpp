#include "core/quantize/channel_tables.hpp"

#include <cmath>

#include "core/quantize/channel_sets.hpp"
#include "core/quantize/tables.hpp"
#include "core/rewrite/linear_layer.hpp"

namespace lamina::core::quantizer {
namespace {

// Tables take 2 KiB each, so they must buy much: the reader has to make this many times more noise
// of its input's rounding than its own rounding adds.
constexpr double least_magnification = 16;
constexpr int64_t most_channels = 512;
// One channel's extremes on a few samples are less sure than a whole tensor's.
constexpr float channel_headroom = 4, largest_table_gain = 64;

// A linear layer, the lookup that alone reads it, and the depthwise layer that alone reads that.
struct Site {
  WeightedNode writer, reader;
  int lookup, axis;
};

float reach_of(Range range) { return std::max(-range.low, range.high); }
Form signed_form(float reach) { return Form::covering({-reach, reach}, Precision::int16, true); }

// Whether its weights' scales and its biases are all that say how large its channels are.
bool can_rescale(const WeightedNode& weighted, const Graph& graph, const Model& model) {
  const Node& node = graph.nodes[weighted.node];
  const Facts& facts = model.facts[weighted.origin];
  const Tensor& weights =
      model.graph[model.graph.nodes[weighted.origin].inputs[weighted.setting.role.input]];
  return node.precision == Precision::int16 && node.inputs == weighted.plain_inputs &&
         !weights.pin && weights.bytes() > 0 && facts.roles.find(LAMINA_ROLE_OUTPUT_BIAS) < 0 &&
         sums_over_channels(model.graph, model.graph.nodes[weighted.origin], facts);
}

// Whether the quantizer may choose the tensor's scale, and has not stretched its channels yet.
bool is_free(TensorId id, const Recipe& recipe) {
  const Graph& graph = recipe.model->graph;
  return id < std::ssize(graph.tensors) && !graph[id].pin && !graph[id].equalisation &&
         !graph[id].bound && !recipe.requests.ranges[recipe.model->links.producer[id]];
}

bool magnifies_channels(const WeightedNode& reader, int axis, const Graph& graph,
                        const Model& model) {
  const lamina_input_role& role = reader.setting.role;
  const Facts& facts = model.facts[reader.origin];
  const Tensor& weights = model.graph[model.graph.nodes[reader.origin].inputs[role.input]];
  if (facts.roles.inputs[facts.activations[0]].channel_axis != axis ||
      weights.shape[role.input_channel_axis] != 1 || role.groups > most_channels) {
    return false;
  }
  double power = 0;
  for (const double weight : weights.data.as<const float>()) power += weight * weight;
  const double steps = Form::of(graph[graph.nodes[reader.node].outputs[0]]).scale /
                       static_cast<double>(reader.setting.input.scale);
  return power / static_cast<double>(weights.shape[role.channel_axis]) >
         least_magnification * steps * steps;
}

std::vector<Site> find_sites(const Lowered& lowered, const Recipe& recipe, const Job& job) {
  const Graph& graph = lowered.graph;
  const Model& model = *recipe.model;
  const Links links(graph);
  const std::string lookup_op = job.registry.service(LAMINA_SERVICE_LOOKUP).op();
  std::vector<const WeightedNode*> rescalable(graph.nodes.size());
  for (const WeightedNode& weighted : lowered.weighted) {
    if (can_rescale(weighted, graph, model)) rescalable[weighted.node] = &weighted;
  }
  std::vector<Site> sites;
  for (const WeightedNode* writer : rescalable) {
    if (writer == nullptr || graph.nodes[writer->node].epilogue) continue;
    const TensorId before = graph.nodes[writer->node].outputs[0];
    const int lookup = links.only_reader(before);
    if (lookup == no_node || graph.nodes[lookup].op() != lookup_op) continue;
    const TensorId after = graph.nodes[lookup].outputs[0];
    const int reader = links.only_reader(after);
    const int axis = model.facts[writer->origin].roles.summary.output_channel_axis;
    if (reader != no_node && rescalable[reader] != nullptr && !graph.nodes[lookup].epilogue &&
        before == model.graph.nodes[writer->origin].outputs[0] && is_free(before, recipe) &&
        is_free(after, recipe) && graph[before].shape.size() < max_rank &&
        magnifies_channels(*rescalable[reader], axis, graph, model)) {
      sites.push_back({*writer, *rescalable[reader], lookup, axis});
    }
  }
  return sites;
}

// Stores the tensor in the widest of its channels' forms. Returns by how much that stretches each.
std::vector<double> stretch(Tensor& tensor, const std::vector<Form>& forms, int axis) {
  const Form widest = *std::max_element(
      forms.begin(), forms.end(), [](const Form& a, const Form& b) { return a.scale < b.scale; });
  tensor.quantization = widest.quantization();
  tensor.equalisation = {.axis = axis};
  std::vector<double> gains;
  for (const Form& form : forms) {
    tensor.equalisation.scales.push_back(form.scale / widest.scale);
    gains.push_back(static_cast<double>(widest.scale) / form.scale);
  }
  return gains;
}

// Multiplies each filter, and leaves its integers as they are.
template <class Factor>
void scale_filters(Graph& graph, const WeightedNode& weighted, const Factor& factor_of) {
  const int input = weighted.setting.role.input;
  Tensor weights = graph[graph.nodes[weighted.node].inputs[input]];
  std::vector<float>& scales = weights.quantization.scales;
  for (int64_t c = 0; c < std::ssize(scales); ++c) {
    scales[c] = static_cast<float>(scales[c] * factor_of(c));
  }
  weights.name += ":stretched";
  const TensorId stored = graph.add(std::move(weights));
  graph.nodes[weighted.node].inputs[input] = stored;
}

// `gains` stretched the reader's input, and `refinement` is its old step over its new.
void undo_gains(Graph& graph, const WeightedNode& reader, const Roles& roles,
                const std::vector<double>& gains, double refinement) {
  const lamina_input_role& role = reader.setting.role;
  Node& node = graph.nodes[reader.node];
  const int64_t filters_each =
      graph[node.inputs[role.input]].shape[role.channel_axis] / role.groups;
  scale_filters(graph, reader, [&](int64_t c) { return 1 / gains[c / filters_each]; });
  const int bias = roles.find(LAMINA_ROLE_BIAS);
  if (bias < 0 || bias >= std::ssize(node.inputs) || node.inputs[bias] == no_tensor) return;
  const Array old = graph[node.inputs[bias]].values();
  std::vector<double> steps = old.to_vector<double>();
  for (int64_t c = 0; c < std::ssize(steps); ++c) {
    steps[c] *= gains[c / filters_each] * refinement;
    check(std::abs(steps[c]) < reader.setting.largest_sum() / 2, "a bias fits no accumulator");
  }
  node.inputs[bias] =
      graph.add_constant(node.name + ":stretched", store_biases(old.shape, steps, node.precision));
}

void give_tables(Graph& graph, const Site& site, const std::vector<Range>& seen, const Plan& plan,
                 const Model& model, const Registry& registry) {
  Node& lookup = graph.nodes[site.lookup];
  const TensorId before = lookup.inputs[0], after = lookup.outputs[0];
  const int last = model.links.producer[after];
  const Form old_from = Form::of(graph[before]), old_to = Form::of(graph[after]);
  const Range needed = old_from.range();
  const float most = reach_of(old_to.range());

  std::vector<Form> from, to;
  std::vector<int16_t> entries;
  for (const Range range : seen) {
    const float reach = reach_of({std::max(channel_headroom * range.low, needed.low),
                                  std::min(channel_headroom * range.high, needed.high)});
    from.push_back(signed_form(std::max(reach, reach_of(needed) / largest_table_gain)));
    float result_reach = most / largest_table_gain;
    const Array coarse = tabulate(model, plan, last, from.back(), old_to, registry);
    for (const int16_t q : coarse.values<int16_t>()) {
      result_reach = std::max(result_reach, std::abs(old_to.dequantize(q)));
    }
    to.push_back(signed_form(result_reach));
    const Array table = tabulate(model, plan, last, from.back(), to.back(), registry);
    entries.insert(entries.end(), table.values<int16_t>().begin(), table.values<int16_t>().end());
  }

  const std::vector<double> gains_before = stretch(graph[before], from, site.axis),
                            gains_after = stretch(graph[after], to, site.axis);
  scale_filters(graph, site.writer, [&](int64_t c) { return gains_before[c]; });
  undo_gains(graph, site.reader, model.facts[site.reader.origin].roles, gains_after,
             static_cast<double>(old_to.scale) / graph[after].quantization.scale());
  Dims shape = Dims::filled(graph[before].shape.size(), 1);
  shape[site.axis] = std::ssize(seen);
  shape.push_back(LAMINA_WIDE_TABLE_SIZE);
  lookup.inputs[1] = graph.add_constant(lookup.name + ":tables", Array::of(shape, entries),
                                        Quantization(graph[after].quantization));
}

}  // namespace

std::optional<Lowered> with_channel_tables(Lowered lowered, const Recipe& recipe, const Job& job) {
  const Model& model = *recipe.model;
  const std::vector<Site> sites = find_sites(lowered, recipe, job);
  if (sites.empty()) return std::nullopt;
  Graph& graph = lowered.graph;
  std::vector<int> axes(model.graph.tensors.size(), ChannelSets::none);
  for (const Site& site : sites) axes[graph.nodes[site.lookup].inputs[0]] = site.axis;
  const Calibration calibration = calibrate(model.graph, job, axes);
  const Plan planned = plan(model, *recipe.calibration, recipe.requests);
  try {
    for (const Site& site : sites) {
      give_tables(graph, site, calibration.channels[graph.nodes[site.lookup].inputs[0]], planned,
                  model, job.registry);
      for (const int node : {site.writer.node, site.lookup, site.reader.node}) {
        job.registry.bind(graph, graph.nodes[node]);
        std::erase_if(lowered.weighted,
                      [&](const WeightedNode& each) { return each.node == node; });
      }
    }
  } catch (const Error&) {
    return std::nullopt;  // A layer declines its new operands, and the old ones still serve.
  }
  return lowered;
}

}  // namespace lamina::core::quantizer
