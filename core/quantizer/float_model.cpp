#include "core/quantizer/float_model.hpp"

#include <algorithm>
#include <cmath>

#include "core/quantizer/quant_params.hpp"

namespace lamina::core::quantizer {
namespace {

bool is_finite(const Tensor& constant) {
  const std::span<const float> values = constant.data.as<const float>();
  return std::all_of(values.begin(), values.end(),
                     [](float value) { return std::isfinite(value); });
}

TensorId tensor_at(const Node& node, int input) {
  return input >= 0 && input < std::ssize(node.inputs) ? node.inputs[input] : no_tensor;
}

// Whether the node computes with real values at all, and not with indices or the like.
bool is_real_valued(const Graph& graph, const Node& node, const Facts& facts) {
  const auto is_f32 = [&](TensorId id) { return id != no_tensor && graph[id].dtype == DType::f32; };
  return !facts.activations.empty() &&
         std::all_of(facts.activations.begin(), facts.activations.end(),
                     [&](int input) { return is_f32(node.inputs[input]); }) &&
         (is_f32(node.outputs[0]) || facts.roles.find(LAMINA_ROLE_OUTPUT_BIAS) < 0);
}

// Says which weight or bias is not what its role needs it to be. Empty if all are.
std::string misfit_of(const Graph& graph, const Node& node, const Roles& roles) {
  for (const lamina_input_role& role : roles.inputs) {
    const bool is_parameter = role.role == LAMINA_ROLE_WEIGHT || role.role == LAMINA_ROLE_BIAS ||
                              role.role == LAMINA_ROLE_OUTPUT_BIAS;
    if (!is_parameter || tensor_at(node, role.input) == no_tensor) continue;
    const Tensor& input = graph[node.inputs[role.input]];
    const auto fault = [&](std::string_view what) {
      return fmt::format("its {} {} {}", role.role == LAMINA_ROLE_WEIGHT ? "weight" : "bias",
                         in_quotes(input.name), what);
    };
    if (input.dtype != DType::f32) return fault("is not f32");
    if (!input.is_constant()) return fault("is not a constant");
    if (!is_finite(input)) return fault("holds NaN or infinity");
    if (role.role != LAMINA_ROLE_BIAS) continue;
    const Roles::Weight* weight = roles.weight_of(role.input);
    if (weight == nullptr) return fault("belongs to no weight");
    const int axis = weight->role.channel_axis;
    if (axis >= 0 && input.shape.product() != graph[node.inputs[weight->role.input]].shape[axis])
      return fault("does not have one value for each channel of its weight");
  }
  return {};
}

void note_costs(const Layer& layer, Facts& facts) {
  // Writing an element takes about as long as this many multiply-accumulates.
  constexpr double work_per_element = 24;
  const Dataflow flow = layer.dataflow();
  for (int pass = 0; pass < std::ssize(flow.passes); ++pass) {
    const lamina_cost cost = layer.cost(flow, pass, flow.passes[pass].extent);
    facts.work += static_cast<double>(cost.products) * static_cast<double>(cost.rows) *
                  static_cast<double>(cost.depth) * static_cast<double>(cost.columns);
  }
  facts.is_product = facts.work > 0;
  for (const Roles::Weight& weight : facts.roles.weights)
    facts.is_product |= weight.role.groups > 0;
  for (const Operand& operand : flow.operands) {
    if (operand.kind == Operand::Kind::output)
      facts.work += work_per_element * static_cast<double>(operand.shape.product());
  }
}

Facts facts_of(const Graph& graph, const Node& node, const Registry& registry) {
  const Layer layer = registry.create(graph, node);
  Facts facts{layer.traits(), layer.roles().value_or(Roles{})};
  facts.is_conversion = layer.type().traits.service == LAMINA_SERVICE_CONVERT;
  facts.rescales_channels = layer.type().traits.service == LAMINA_SERVICE_AFFINE;
  note_costs(layer, facts);
  facts.roles.inputs.resize(std::max(facts.roles.inputs.size(), node.inputs.size()));
  facts.roles.outputs.resize(node.outputs.size());
  for (const lamina_input_role& role : facts.roles.inputs) {
    if (role.role == LAMINA_ROLE_ACTIVATION) facts.activations.push_back(role.input);
  }
  for (const lamina_output_rule& rule : facts.roles.outputs) {
    facts.shares_scale = facts.shares_scale || rule.rule == LAMINA_SCALE_SAME;
  }
  for (const lamina_output_shape& output : layer.shapes()) {
    if (output.precise) facts.precise_outputs.push_back(node.outputs[output.output]);
  }
  if (node.precision != Precision::f32 || node.epilogue || !is_real_valued(graph, node, facts))
    return facts;
  const bool has_int8 = layer.takes(Precision::int8), has_int16 = layer.takes(Precision::int16);
  if (has_int8 || has_int16) facts.misfit = misfit_of(graph, node, facts.roles);
  facts.takes_int8 = has_int8 && facts.misfit.empty();
  facts.takes_int16 = has_int16 && facts.misfit.empty();
  return facts;
}

// Copies encodings across layers that only move values, and backwards across clamps. A model need
// not repeat an encoding on both sides of such a layer.
void spread_encodings(FloatModel& model) {
  Graph& graph = model.graph;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const Facts& facts = model.facts[index];
    if (!facts.only_moves() || facts.activations.empty()) continue;
    const Tensor& first = graph[node.inputs[facts.activations[0]]];
    const auto is_alike = [&](int input) {
      return graph[node.inputs[input]].encoding == first.encoding;
    };
    if (!QuantParams::pinned(first) ||
        !std::all_of(facts.activations.begin(), facts.activations.end(), is_alike)) {
      continue;
    }
    for_each_variable(graph, node.outputs, [&](TensorId id) {
      if (!graph[id].encoding) graph[id].encoding = first.encoding;
    });
  }
  for (int index = static_cast<int>(graph.nodes.size()) - 1; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    const Facts& facts = model.facts[index];
    if ((!facts.only_moves() && !facts.traits.has(LAMINA_TRAIT_CLAMP)) ||
        node.outputs.size() != 1 || !QuantParams::pinned(graph[node.outputs[0]])) {
      continue;
    }
    for_each_variable(graph, node.inputs, [&](TensorId id) {
      if (graph[id].dtype == DType::f32 && !graph[id].encoding &&
          model.links.only_reader(id) == index) {
        graph[id].encoding = graph[node.outputs[0]].encoding;
      }
    });
  }
}

}  // namespace

std::vector<float> biases_at(const Graph& graph, const Node& node, int input) {
  const TensorId id = tensor_at(node, input);
  return id == no_tensor ? std::vector<float>{} : graph[id].values().to_vector<float>();
}

bool FloatModel::selects_part(int index) const {
  const Node& node = graph.nodes[index];
  return facts[index].traits.is_view &&
         std::any_of(node.outputs.begin(), node.outputs.end(), [&](TensorId id) {
           return id != no_tensor &&
                  graph[id].shape.product() < graph[node.inputs[0]].shape.product();
         });
}

bool FloatModel::is_smoothing(int index) const {
  if (!facts[index].rescales_channels) return false;
  const Node& node = graph.nodes[index];
  const int producer = links.producer[node.inputs[0]];
  const std::vector<int>& readers = links.readers[node.outputs[0]];
  return producer != no_node && !facts[producer].is_tabulable() && !readers.empty() &&
         std::ranges::all_of(readers, [&](int reader) { return facts[reader].is_product; });
}

double FloatModel::work() const {
  double sum = 1;
  for (const Facts& each : facts) sum += each.work;
  return sum;
}

FloatModel::FloatModel(Graph source, const Registry& registry)
    : graph(std::move(source)), links(graph) {
  for (const Node& node : graph.nodes) {
    for (const int input : facts.emplace_back(facts_of(graph, node, registry)).activations) {
      const TensorId id = node.inputs[input];
      if (graph[id].is_constant() && graph[id].dtype == DType::f32)
        constants.try_emplace(id, graph[id].data.as<const float>());
    }
  }
  spread_encodings(*this);
  is_taken_apart.resize(graph.tensors.size());
  for (int index = static_cast<int>(graph.nodes.size()) - 1; index >= 0; --index) {
    bool takes_apart = selects_part(index);
    for_each_variable(graph, graph.nodes[index].outputs, [&](TensorId id) {
      takes_apart |= facts[index].only_moves() && is_taken_apart[id];
    });
    for_each_variable(graph, graph.nodes[index].inputs,
                      [&](TensorId id) { is_taken_apart[id] = is_taken_apart[id] || takes_apart; });
  }
}

}  // namespace lamina::core::quantizer
