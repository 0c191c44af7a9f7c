#include "core/quantizer/precision/floors.hpp"

#include "core/quantizer/quant_params.hpp"

namespace lamina::core::quantizer {
namespace {

// Whether the values form two clusters with nothing in between: large ones, and ones so small that
// 8 bits would give them at most two steps.
bool has_distant_clusters(const Histogram& values) {
  const double reach = reach_of(values.seen());
  int64_t near = 0, between = 0, far = 0;
  for (int bin = 0; bin < Histogram::bins && reach > 0; ++bin) {
    const double size = std::abs(values.edge(bin) + values.edge(bin + 1)) / 2;
    (size < reach / 128 ? near : size < reach / 8 ? between : far) += values.count(bin);
  }
  return near > 0 && between == 0 && far > 0;
}

// A constant that a layer selects shares the scale of its results, even if no sample selected it.
bool mixes_distant_clusters(const FloatModel& model, const Calibration& calibration, int index,
                            TensorId output) {
  const Facts& facts = model.facts[index];
  Histogram values = calibration.tensors[output];
  for (const int input : facts.activations) {
    const TensorId id = model.graph.nodes[index].inputs[input];
    if (facts.shares_scale && model.graph[id].is_constant() && !facts.only_moves())
      values.merge(*values_of(model, calibration, id));
  }
  return has_distant_clusters(values);
}

void raise_around_masks(const FloatModel& model, const Calibration& calibration,
                        std::vector<Precision>& floors) {
  const auto raise = [&](int index) {
    if (!model.facts[index].is_product) floors[index] = Precision::f32;
  };
  for (int index = 0; index < std::ssize(floors); ++index) {
    // Only a layer that selects or combines values, or that follows one raised here, can apply a
    // mask. Clusters in the result of a curve or a softmax are harmless, since values near zero are
    // meant.
    const Facts& facts = model.facts[index];
    const Node& node = model.graph.nodes[index];
    bool may_mask = facts.shares_scale || facts.activations.size() > 1;
    for_each_variable(model.graph, node.inputs, [&](TensorId id) {
      const int producer = model.links.producer[id];
      may_mask |= producer != no_node && floors[producer] == Precision::f32;
    });
    if (facts.is_product || !may_mask) continue;
    for_each_variable(model.graph, node.outputs, [&](TensorId id) {
      if (!mixes_distant_clusters(model, calibration, index, id)) return;
      raise(index);
      for (const int reader : model.links.readers[id]) raise(reader);
    });
  }
}

void raise_behind_precise_operands(const FloatModel& model, std::vector<Precision>& floors) {
  const Graph& graph = model.graph;
  std::vector<bool> is_precise(graph.tensors.size());
  for (int index = static_cast<int>(floors.size()) - 1; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    const Facts& facts = model.facts[index];
    bool is_reached = false;
    for_each_variable(graph, node.outputs,
                      [&](TensorId id) { is_reached |= is_precise[id] && !graph[id].encoding; });
    is_reached &= !facts.is_product && facts.roles.weights.empty();
    if (is_reached) {
      floors[index] = wider(floors[index], node.binding.exact ? Precision::f32 : Precision::int16);
    }
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const TensorId id = node.inputs[i];
      if (id == no_tensor || graph[id].dtype != DType::f32) continue;
      // What a convolution reads too is a feature of the network, and no longer a coordinate.
      const std::vector<int>& readers = model.links.readers[id];
      const bool is_feature = std::any_of(readers.begin(), readers.end(), [&](int reader) {
        return model.facts[reader].is_product;
      });
      if (facts.roles.inputs[i].role == LAMINA_ROLE_PRECISE || (is_reached && !is_feature))
        is_precise[id] = true;
    }
  }
}

}  // namespace

std::vector<Precision> precision_floors(const FloatModel& model, const Calibration& calibration) {
  std::vector floors(model.graph.nodes.size(), Precision::int8);
  if (calibration.tensors.empty()) return floors;
  for (int index = 0; index < std::ssize(floors); ++index) {
    if (model.is_smoothing(index)) floors[index] = Precision::int16;
  }
  raise_around_masks(model, calibration, floors);
  raise_behind_precise_operands(model, floors);
  return floors;
}

}  // namespace lamina::core::quantizer
