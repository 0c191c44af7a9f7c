#include "core/quantizer/equalization/smoothing.hpp"

#include <cmath>

#include "core/compiler/passes/channels.hpp"
#include "core/compiler/passes/linear_layer.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/quantizer/calibration/calibration.hpp"
#include "core/quantizer/equalization/affine_nodes.hpp"
#include "core/quantizer/equalization/channel_sets.hpp"
#include "core/quantizer/lone_layer.hpp"
#include "core/quantizer/quant_params.hpp"

namespace lamina::core::quantizer {
namespace {

// A tensor, and the products that sum over one of its axes.
struct Site {
  TensorId id;
  int axis = -1;
  std::vector<int> products{};
};

// Whether the layer that computes a tensor, perhaps behind views, can write 16 bits but cannot take
// gains itself. Sums and gates are left out. They pass gains on from further back, and a gate may
// open a channel that all samples left shut.
bool has_plain_writer(const FloatModel& model, const Requests& requests, TensorId id) {
  while (true) {
    const Tensor& tensor = model.graph[id];
    const int index = model.links.producer[id];
    if (index == no_node || tensor.encoding || tensor.bound || requests.ranges[index]) return false;
    const Node& node = model.graph.nodes[index];
    const Facts& facts = model.facts[index];
    if (!facts.traits.is_view) {
      int variables = 0;
      for_each_variable(model.graph, node.inputs, [&](TensorId) { ++variables; });
      return node.outputs[0] == id && facts.roles.outputs[0].widens && facts.takes_int16 &&
             (facts.is_product || variables == 1) && !facts.is_tabulable() &&
             !LinearLayer::of(model.graph, node, facts.roles);
    }
    id = node.inputs[0];
  }
}

// Returns the axis of the tensor that a linear layer sums over, if it reads it in no other way, or
// -1.
int summed_axis(const FloatModel& model, int reader, TensorId id) {
  const Node& node = model.graph.nodes[reader];
  const Facts& facts = model.facts[reader];
  const auto weights = weights_over(id, model.graph, node, facts);
  if (weights.size() != 1 || facts.activations.size() != 1 || !facts.takes_int8 ||
      !LinearLayer::of(model.graph, node, facts.roles) ||
      model.graph[node.inputs[weights[0]->role.input]].encoding) {
    return -1;
  }
  return facts.roles.inputs[weights[0]->role.partner].channel_axis;
}

std::vector<Site> find_sites(const FloatModel& model, const QuantizeContext& context) {
  // With fewer values in each sample, as behind a global pool, a channel's range is too uncertain
  // to be filled.
  constexpr int64_t fewest_positions = 16;
  const Requests requests = requests_of(model.graph, context.options);
  const ChannelSets sets = find_channel_sets(model, requests, {}, context.registry);
  std::vector<Site> sites;
  for (TensorId id = 0; id < std::ssize(model.graph.tensors); ++id) {
    // Where weights further back can take gains, they do so for nothing.
    if (sets.axes[id] != ChannelSets::none || !has_plain_writer(model, requests, id)) continue;
    Site site{id};
    for (const int reader : model.links.readers[id]) {
      const int axis = summed_axis(model, reader, id);
      if (axis < 0 || (site.axis >= 0 && axis != site.axis)) continue;
      site.axis = axis;
      site.products.push_back(reader);
    }
    const Dims& shape = model.graph[id].shape;
    if (!site.products.empty() && shape.product() >= fewest_positions * shape[site.axis])
      sites.push_back(std::move(site));
  }
  return sites;
}

// Whether the typical channel is so much narrower than the tensor's grid that smoothing is worth
// its pass.
bool is_uneven(const std::vector<ChannelRange>& channels, Range whole) {
  constexpr double least_ratio = 1.5, least_share = 1.0 / 64;
  const double width = static_cast<double>(whole.high) - whole.low;
  double logarithms = 0;
  for (const ChannelRange& channel : channels) {
    const double share = (static_cast<double>(channel.values.high) - channel.values.low) / width;
    logarithms += std::log(std::max(share, least_share));
  }
  return std::exp(-logarithms / static_cast<double>(channels.size())) > least_ratio;
}

// Returns the biases that give a product its old results once these centres are subtracted from its
// input's channels, or nothing if none do, as where it pads. A trial tells.
std::optional<std::vector<float>> biases_for(const FloatModel& model, int product, int axis,
                                             const std::vector<float>& centres,
                                             const Registry& registry) {
  const Node& node = model.graph.nodes[product];
  const Facts& facts = model.facts[product];
  const LinearLayer linear = LinearLayer::of(model.graph, node, facts.roles).value();
  const auto is_other_variable = [&](TensorId id) {
    return id != node.inputs[facts.activations[0]] && !model.graph[id].is_constant();
  };
  if (linear.bias < 0 || std::ranges::any_of(node.reads(), is_other_variable)) return std::nullopt;
  const WholeLayer layer = lone_layer(model.graph, node, registry);
  const auto run = [&](const Array& x) {
    return layer.run([&](TensorId) { return Value::of(x); })[0].to_array();
  };
  const Dims& shape = model.graph[node.inputs[facts.activations[0]]].shape;
  std::minstd_rand bits;
  const Array x = probe_values(shape, bits);
  const std::span<float> values = x.values<float>();
  Channels(shape, axis).for_each([&](int64_t c, int64_t i) { values[i] *= centres[c] / 256; });
  const Array centred = run(x);
  Channels(shape, axis).for_each([&](int64_t c, int64_t i) { values[i] += centres[c]; });
  const Array whole = run(x);

  // The two results must differ by one number for each channel, but for f32's rounding.
  std::vector<Range> gaps(linear.channels, {INFINITY, -INFINITY});
  float largest = 0;
  const std::span<const float> before = whole.values<float>(), after = centred.values<float>();
  Channels(whole.shape, linear.output_axis).for_each([&](int64_t c, int64_t i) {
    gaps[c] = joined(gaps[c], {before[i] - after[i], before[i] - after[i]});
    largest = std::max(largest, std::abs(before[i]));
  });
  std::vector<float> biases = linear.biases(model.graph, node);
  for (size_t c = 0; c < biases.size(); ++c) {
    if (!(gaps[c].high - gaps[c].low <= 2e-5F * largest)) return std::nullopt;
    biases[c] += (gaps[c].low + gaps[c].high) / 2;
  }
  return biases;
}

// Returns the offsets that centre each channel on zero, and makes up for them in the products. If
// any of those cannot do that, the offsets are zero.
std::vector<float> centre(Graph& graph, const FloatModel& model, const Site& site,
                          const std::vector<ChannelRange>& channels, const Registry& registry) {
  std::vector<float> centres;
  for (const ChannelRange& channel : channels)
    centres.push_back(channel.values.low / 2 + channel.values.high / 2);
  std::vector<std::vector<float>> biases;
  for (const int product : site.products) {
    auto own = biases_for(model, product, site.axis, centres, registry);
    if (!own) return std::vector<float>(centres.size());
    biases.push_back(std::move(*own));
  }
  for (size_t i = 0; i < biases.size(); ++i) {
    Node& node = graph.nodes[site.products[i]];
    LinearLayer::of(graph, node, model.facts[site.products[i]].roles)
        .value()
        .set_biases(graph, node, biases[i]);
  }
  for (float& each : centres) each = -each;
  return centres;
}

}  // namespace

std::optional<Graph> with_smoothing(const FloatModel& model, const QuantizeContext& context) {
  if (context.options.precision != Precision::int8) return std::nullopt;
  const std::vector<Site> sites = find_sites(model, context);
  if (sites.empty()) return std::nullopt;
  std::vector<int> axes(model.graph.tensors.size(), -1);
  for (const Site& site : sites) axes[site.id] = site.axis;
  const Calibration calibration = calibrate(model.graph, context, axes);

  Graph graph = model.graph;
  std::multimap<int, Node> added;
  for (const Site& site : sites) {
    const Histogram& values = calibration.tensors[site.id];
    const std::vector<ChannelRange>& channels = calibration.channels[site.id];
    if (!values.is_finite() || !is_uneven(channels, joined(values.seen(), {}))) continue;
    const std::vector<float> offsets = centre(graph, model, site, channels, context.registry);
    const TensorId smoothed = add_twin(graph, site.id, ":smoothed");
    for (const int product : site.products)
      std::ranges::replace(graph.nodes[product].inputs, site.id, smoothed);
    // As a part of the tensor's producer, it follows an override of that layer's precision.
    const std::string name =
        graph.nodes[model.links.producer[site.id]].name + part_separator + "smoothing";
    added.emplace(site.products.front(),
                  affine_node(graph, name, site.id, smoothed, site.axis,
                              std::vector<float>(channels.size(), 1), offsets, context.registry));
  }
  if (added.empty()) return std::nullopt;
  insert_nodes(graph, added);
  return graph;
}

}  // namespace lamina::core::quantizer
