#include "core/quantizer/encodings/encodings.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/quantizer/encodings/layer_trials.hpp"
#include "core/quantizer/encodings/static_ranges.hpp"
#include "core/quantizer/encodings/weight_grids.hpp"
#include "core/quantizer/precision/requests.hpp"

namespace lamina::core::quantizer {
namespace {

// The entries of a 16-bit table are spread evenly over its input's range. The table is accurate
// enough if the part where the curve is not flat takes up at least this share of them.
constexpr float least_curved_share = 0.25F;

std::optional<QuantParams> pinned_params(const FloatModel& model, TensorId id) {
  return id == no_tensor ? std::nullopt : QuantParams::pinned(model.graph[id]);
}

// Gives a layer's results the encoding of its inputs, if they lie on that grid anyway.
void spread_forwards(FloatModel& model, int index, const Registry& registry) {
  Graph& graph = model.graph;
  const Node& node = graph.nodes[index];
  std::vector<TensorId> inputs, unpinned;
  for_each_variable(graph, node.inputs, [&](TensorId id) { inputs.push_back(id); });
  for_each_variable(graph, node.outputs, [&](TensorId id) {
    if (!graph[id].encoding && graph[id].dtype == DType::f32) unpinned.push_back(id);
  });
  if (inputs.empty() || unpinned.empty() || !pinned_params(model, inputs[0])) return;
  const std::optional<QdqEncoding> encoding = graph[inputs[0]].encoding;
  const Facts& facts = model.facts[index];
  const bool only_moves_alike =
      facts.only_moves() && !facts.activations.empty() &&
      std::all_of(facts.activations.begin(), facts.activations.end(),
                  [&](int input) { return graph[node.inputs[input]].encoding == encoding; });
  if (only_moves_alike ||
      probe_grid(model, index, *pinned_params(model, inputs[0]), registry).stays_on_grid) {
    for (const TensorId id : unpinned) graph[id].encoding = encoding;
  }
}

// Gives the encoding of a layer's result to the inputs that only this layer reads, if rounding them
// changes nothing.
void spread_backwards(FloatModel& model, int index, const Registry& registry) {
  Graph& graph = model.graph;
  const Node& node = graph.nodes[index];
  if (node.outputs.size() != 1 || !pinned_params(model, node.outputs[0])) return;
  for_each_variable(graph, node.inputs, [&](TensorId id) {
    if (graph[id].dtype != DType::f32 || graph[id].encoding ||
        model.links.only_reader(id) != index) {
      return;
    }
    if (model.facts[index].only_moves() ||
        probe_grid(model, index, *pinned_params(model, node.outputs[0]), registry).commutes) {
      graph[id].encoding = graph[node.outputs[0]].encoding;
    }
  });
}

void pin_weight(FloatModel& model, int index, bool only_if_exact) {
  const Node& node = model.graph.nodes[index];
  const Facts& facts = model.facts[index];
  const int input = facts.roles.find(LAMINA_ROLE_WEIGHT);
  if (input < 0 || !facts.roles.summary.linear || (!facts.takes_int8 && !facts.takes_int16)) return;
  Tensor& weights = model.graph[node.inputs[input]];
  const std::optional<QuantParams> activation =
      pinned_params(model, node.inputs[facts.activations[0]]);
  if (weights.encoding || weights.shape.product() == 0 || !activation) return;
  const int axis = facts.roles.inputs[input].channel_axis;
  const DType dtype = activation->precision == Precision::int8 ? DType::i8 : DType::i16;
  weights.encoding = recovered_grid(weights, axis);
  if (!weights.encoding && !only_if_exact) weights.encoding = nearest_grid(weights, axis, dtype);
}

// Lists the products of pinned inputs whose result has no encoding, and no range from an override.
std::vector<int> products_without_encoding(const FloatModel& model,
                                           const QuantizeContext& context) {
  const Graph& graph = model.graph;
  const Requests requests = requests_of(graph, context.options);
  std::vector<int> products;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    const TensorId result = node.outputs[0];
    if (result == no_tensor || graph[result].encoding || graph[result].dtype != DType::f32 ||
        requests.ranges[index]) {
      continue;
    }
    // The range will be that of the worst case, which is too wide for 8 bits.
    const Facts& facts = model.facts[index];
    const std::optional<Precision> asked = requests.precisions[index];
    const bool writes_int16 = (facts.roles.outputs[0].widens && asked != Precision::f32) ||
                              (facts.takes_int16 && (!asked || asked == Precision::int16));
    bool reads_integers = true;
    for_each_variable(graph, node.inputs, [&](TensorId id) {
      reads_integers = reads_integers && pinned_params(model, id).has_value();
    });
    if (writes_int16 && reads_integers && factors_of(model, index, context.registry)) {
      products.push_back(index);
    }
  }
  return products;
}

// Makes the readers take the tensor through a conversion to f32. That copy has neither an encoding
// nor samples to give it a range, so the readers compute in f32.
Node detour_through_floats(Graph& graph, TensorId id, const std::vector<int>& readers,
                           const Registry& registry) {
  Node conversion = registry.service(LAMINA_SERVICE_CONVERT);
  conversion.name = graph[id].name + ":curve";
  conversion.inputs = {id};
  conversion.outputs = {graph.add({conversion.name, DType::f32, graph[id].shape})};
  registry.bind(graph, conversion);
  for (const int reader : readers) {
    std::vector<TensorId>& inputs = graph.nodes[reader].inputs;
    std::replace(inputs.begin(), inputs.end(), id, conversion.outputs[0]);
  }
  return conversion;
}

// The step of a linear layer's integer sums, if all channels have the same. Otherwise 0.
float scale_of_sums(const FloatModel& model, int index) {
  const Node& node = model.graph.nodes[index];
  const Facts& facts = model.facts[index];
  const int weight = facts.roles.find(LAMINA_ROLE_WEIGHT);
  if (weight < 0) return 0;
  const std::optional<QuantParams> x = pinned_params(
                                       model, node.inputs[facts.roles.weights[0].role.partner]),
                                   w = pinned_params(model, node.inputs[weight]);
  return x && w ? x->scale * w->scale : 0;
}

// Returns a scale of which `coarse` is 4n + 1 times, since rounding first to it and then to
// `coarse` equals rounding once, ties included. The result is no finer than `finest`, and less than
// twice as coarse. It is `finest` itself where `coarse` is infinite or too close to it.
float aligned_scale(float finest, float coarse) {
  const double fours = std::floor((static_cast<double>(coarse) / finest - 1) / 4);
  return std::isfinite(fours) && fours >= 1 ? static_cast<float>(coarse / (4 * fours + 1)) : finest;
}

Graph with_wide_results(FloatModel model, const QuantizeContext& context) {
  const std::vector<int> products = products_without_encoding(model, context);
  if (products.empty()) return std::move(model.graph);
  const std::vector<StaticRange> ranges = static_ranges(model, products, context.registry);
  Graph& graph = model.graph;
  std::vector<bool> was_pinned;
  for (const Tensor& tensor : graph.tensors) was_pinned.push_back(tensor.encoding.has_value());
  for (const int index : products) {
    const TensorId result = graph.nodes[index].outputs[0];
    const Range range = ranges[result].needed;
    if (!std::isfinite(range.high - range.low)) continue;
    QuantParams params =
        QuantParams::covering(range, Precision::int16, context.options.symmetric_activations);
    const float of_sums = scale_of_sums(model, index);
    params.scale =
        of_sums >= params.scale ? of_sums : aligned_scale(params.scale, ranges[result].next_scale);
    graph[result].encoding = QdqEncoding{DType::i16, params.quantization()};
  }
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    spread_forwards(model, index, context.registry);
  }

  std::multimap<int, Node> detours;  // By the node that they follow.
  for (TensorId id = 0; id < std::ssize(ranges); ++id) {
    const std::optional<Range> curved = ranges[id].curved;
    if (was_pinned[id] || !pinned_params(model, id) || !curved) continue;
    // A table rounds once more, and saves no time over one exact layer in f32.
    const std::vector<int>& curve = ranges[id].curve_nodes;
    const bool is_cheap = curve.size() == 1 && graph.nodes[curve[0]].binding.exact;
    const Range whole = pinned_params(model, id)->range();
    if (is_cheap || curved->high - curved->low < least_curved_share * (whole.high - whole.low)) {
      detours.emplace(model.links.producer[id],
                      detour_through_floats(graph, id, curve, context.registry));
    }
  }
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (int index = 0; index < std::ssize(nodes); ++index) {
    graph.nodes.push_back(std::move(nodes[index]));
    for (auto [each, end] = detours.equal_range(index); each != end; ++each) {
      graph.nodes.push_back(std::move(each->second));
    }
  }
  return std::move(graph);
}

}  // namespace

Graph complete_encodings(Graph graph, const QuantizeContext& context) {
  if (!is_pinned(graph)) return graph;
  FloatModel model(std::move(graph), context.registry);
  const int count = static_cast<int>(model.graph.nodes.size());
  const bool has_samples = context.samples.count > 0;
  if (!has_samples) {
    for (int index = 0; index < count; ++index) spread_forwards(model, index, context.registry);
    for (int index = count - 1; index >= 0; --index)
      spread_backwards(model, index, context.registry);
  }
  for (int index = 0; index < count; ++index) pin_weight(model, index, has_samples);
  return has_samples ? std::move(model.graph) : with_wide_results(std::move(model), context);
}

}  // namespace lamina::core::quantizer
