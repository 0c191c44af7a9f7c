#include "core/quantizer/encodings/layer_trials.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/quantizer/lone_layer.hpp"

namespace lamina::core::quantizer {
namespace {

template <class Function>
Array mapped_values(const Array& from, Function function) {
  const Array to = Array::zeros(DType::f32, from.shape);
  std::transform(from.values<float>().begin(), from.values<float>().end(),
                 to.values<float>().begin(), function);
  return to;
}

Array uniform_values(const Dims& shape, float value) {
  return mapped_values(Array::zeros(DType::f32, shape), [&](float) { return value; });
}

bool multiplies_matrices(const Layer& layer) {
  const Dataflow flow = layer.dataflow();
  if (flow.passes.size() != 1) return false;
  const lamina_cost cost = layer.cost(flow, 0, flow.passes[0].extent);
  return std::min({cost.products, cost.rows, cost.depth, cost.columns}) > 0;
}

}  // namespace

GridBehaviour probe_grid(const FloatModel& model, int node, const QuantParams& grid,
                         const Registry& registry) {
  const Graph& graph = model.graph;
  const Node& probed = graph.nodes[node];
  const Facts& facts = model.facts[node];
  std::vector<TensorId> variables;
  for_each_variable(graph, probed.inputs, [&](TensorId id) { variables.push_back(id); });
  if ((!facts.shares_scale && !facts.traits.has(LAMINA_TRAIT_CLAMP)) || variables.size() != 1 ||
      probed.outputs.size() != 1 || probed.outputs[0] == no_tensor) {
    return {};
  }
  for (const TensorId id : {variables[0], probed.outputs[0]}) {
    if (graph[id].dtype != DType::f32 || graph[id].bound) return {};
  }
  if (facts.traits.is_view) return {true, true};

  // The values pass both ends of the grid, so that saturation is tried too.
  const Range ends = grid.range();
  std::minstd_rand random;
  const Array raw = mapped_values(Array::zeros(DType::f32, graph[variables[0]].shape), [&](float) {
    const float share = static_cast<float>(random()) / static_cast<float>(std::minstd_rand::max());
    return ends.low + (ends.high - ends.low) * (1.25F * share - 0.125F);
  });
  const auto rounded = [&](const Array& values) {
    return mapped_values(values, [&](float x) { return grid.dequantize(grid.quantize(x)); });
  };
  const WholeLayer layer = lone_layer(graph, probed, registry);
  const auto result_for = [&](const Array& x) {
    return layer.run([&](TensorId) { return Value::of(x); })[0].to_array();
  };
  const Array of_rounded = result_for(rounded(raw)), twice_rounded = rounded(of_rounded);
  const auto is_close = [&](float a, float b) { return std::abs(a - b) <= grid.scale / 64; };
  return {twice_rounded == rounded(result_for(raw)),
          std::equal(of_rounded.values<float>().begin(), of_rounded.values<float>().end(),
                     twice_rounded.values<float>().begin(), is_close)};
}

std::optional<std::pair<int, int>> factors_of(const FloatModel& model, int node,
                                              const Registry& registry) {
  const Graph& graph = model.graph;
  const Node& product = graph.nodes[node];
  const Facts& facts = model.facts[node];
  const int weight = facts.roles.find(LAMINA_ROLE_WEIGHT);
  if ((!facts.takes_int8 && !facts.takes_int16) || product.outputs.size() != 1 ||
      facts.roles.summary.inner_count > 0 || facts.roles.weights.size() > 1 ||
      (weight < 0 && facts.activations.size() < 2) ||
      !(facts.roles.summary.linear || multiplies_matrices(registry.create(graph, product)))) {
    return std::nullopt;
  }
  std::pair factors = weight >= 0 ? std::pair(facts.roles.weights[0].role.partner, weight)
                                  : std::pair(facts.activations[0], facts.activations[1]);
  const auto is_variable = [&](int input) {
    return product.inputs[input] != no_tensor && !graph[product.inputs[input]].is_constant();
  };
  if (!is_variable(factors.first)) std::swap(factors.first, factors.second);
  for (int input = 0; input < std::ssize(product.inputs); ++input) {
    if (is_variable(input) && input != factors.first && input != factors.second) return {};
  }
  return is_variable(factors.first) ? std::optional(factors) : std::nullopt;
}

// Each result is an offset plus a sum of terms. Terms of one sign are extreme together, so the
// layer is run on ones for each sign, and those sums are multiplied by the ends of the terms'
// range.
std::optional<Range> product_range(const FloatModel& model, int node, std::pair<int, int> factors,
                                   Range first, Range second, const Registry& registry) {
  const Graph& graph = model.graph;
  const Node& product = graph.nodes[node];
  const Tensor &left = graph[product.inputs[factors.first]],
               &right = graph[product.inputs[factors.second]];
  const auto results = [&](float left_value, const Array& right_values) {
    std::map<int, Array> constants;
    if (right.is_constant()) constants[factors.second] = right_values;
    const auto read = [&](TensorId input) {
      return Value::of(input == factors.first ? uniform_values(left.shape, left_value)
                                              : right_values);
    };
    return lone_layer(graph, product, registry, constants).run(read)[0].to_array();
  };

  std::vector<Array> parts;
  Range terms = first;
  if (right.is_constant()) {
    parts = {mapped_values(right.values(), [](float w) { return std::max(w, 0.0F); }),
             mapped_values(right.values(), [](float w) { return std::min(w, 0.0F); })};
  } else {
    parts = {uniform_values(right.shape, 1)};
    const auto [low, high] = std::minmax({first.low * second.low, first.low * second.high,
                                          first.high * second.low, first.high * second.high});
    terms = {low, high};
  }
  const Array offsets = results(0, parts[0]);
  if (!model.facts[node].roles.summary.linear &&
      offsets != results(1, uniform_values(right.shape, 0))) {
    return std::nullopt;
  }
  const std::span<const float> offset = offsets.values<float>();
  std::vector<float> lows(offset.begin(), offset.end()), highs = lows;
  for (const Array& part : parts) {
    const Array sums = results(1, part);
    for (size_t i = 0; i < offset.size(); ++i) {
      const float sum = sums.data.as<float>()[i] - offset[i];
      lows[i] += std::min(sum * terms.low, sum * terms.high);
      highs[i] += std::max(sum * terms.low, sum * terms.high);
    }
  }
  Range range;
  for (size_t i = 0; i < offset.size(); ++i) {
    if (!std::isfinite(lows[i]) || !std::isfinite(highs[i])) return std::nullopt;
    range = joined(range, {lows[i], highs[i]});
  }
  return range;
}

std::vector<float> probe_pointwise(const FloatModel& model, int node,
                                   const std::map<TensorId, std::vector<float>>& arguments,
                                   const Registry& registry) {
  Node probed = model.graph.nodes[node];
  // The lists keep the result's rank, which constants broadcast against.
  Dims shape = Dims::filled(std::max(model.graph[probed.outputs[0]].shape.size(), 1), 1);
  shape[0] = std::ssize(arguments.begin()->second);
  Graph lone;
  for (TensorId& id : probed.inputs) {
    if (id == no_tensor) continue;
    id = arguments.contains(id) ? lone.add_constant("argument", Array::of(shape, arguments.at(id)))
                                : lone.add(model.graph[id]);
  }
  probed.outputs[0] = lone.add({"result", DType::f32, shape});
  return WholeLayer(registry.create(lone, probed)).run()[0].to_array().to_vector<float>();
}

}  // namespace lamina::core::quantizer
