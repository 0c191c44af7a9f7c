#include "core/compiler/passes/bounds.hpp"

#include <algorithm>
#include <utility>

#include "core/compiler/passes/view_axis.hpp"

namespace lamina::core {
namespace {

// The view takes the first `count` indices of the bounded axis. This tests whether it would still
// take `count` from an input that has only that many, which is true of [:count], but not of [:-1]
// or of the first half. Only such a view is right for every real extent.
bool is_a_cap(const Graph& graph, Node node, int64_t count, const Registry& registry) {
  if (count < 2 || node.outputs.size() != 1) return false;
  const Dims wanted = graph[node.outputs[0]].shape;
  Graph shorter;
  for (TensorId& id : node.inputs) {
    if (id != no_tensor) id = shorter.add(graph[id]);
  }
  Tensor& input = shorter[node.inputs[0]];
  input.shape[std::exchange(input.bound, {})->axis] = count;
  node.outputs[0] = shorter.add({});
  try {
    registry.infer(shorter, node);
  } catch (const Error&) {
    return false;
  }
  return shorter[node.outputs[0]].shape == wanted;
}

bool propagate_through_view(Graph& graph, const Node& node, const Traits& traits,
                            const Registry& registry) {
  const Tensor& input = graph[node.inputs[0]];
  for (const lamina_index_map& map : traits.index_maps) {
    Tensor& output = graph[node.outputs[map.output]];
    if (output.shape.product() == 0) continue;
    const auto viewed = follow_axis(map, input.shape, input.bound->axis, output.shape);
    if (!viewed) return false;
    const int64_t count = std::ssize(viewed->sources);
    for (int64_t i = 0; i < count; ++i) {
      if (viewed->sources[i] != i) return false;
    }
    if (count != input.shape[input.bound->axis] && !is_a_cap(graph, node, count, registry))
      return false;
    output.bound = Bound{viewed->axis, input.bound->source};
  }
  return true;
}

// `axes` holds each operand's bounded axis, or -1.
bool propagate_through_pass(const Layer& layer, const Dataflow& flow, int index,
                            std::vector<int>& axes) {
  const Pass& pass = flow.passes[index];
  const bool is_product = layer.cost(flow, index, pass.extent).products > 0;
  int followed = -1;
  for (const Access& access : pass.accesses) {
    if (access.writes() || axes[access.operand] < 0) continue;
    const lamina_axis_map& map = access.axes[axes[access.operand]];
    if (map.kind != LAMINA_MAP_SAME || !pass.is_parallel(map.axis)) return false;
    // An axis that cannot be cut is one whose entries depend on each other, as in a softmax. A
    // product has granules only for speed.
    if (!is_product && pass.extent[map.axis] > 1 && pass.granule[map.axis] == pass.extent[map.axis])
      return false;
    if (followed >= 0 && followed != map.axis) return false;
    followed = map.axis;
  }
  for (const Access& access : pass.accesses) {
    if (!access.writes() || followed < 0) continue;
    for (int axis = 0; axis < flow.operands[access.operand].shape.size(); ++axis) {
      const lamina_axis_map& map = access.axes[axis];
      if (map.kind == LAMINA_MAP_SAME && map.axis == followed) axes[access.operand] = axis;
    }
    if (axes[access.operand] < 0) return false;
  }
  return true;
}

bool propagate_through_dataflow(Graph& graph, const Layer& layer, TensorId source) {
  const Dataflow flow = layer.dataflow();
  std::vector<int> axes(flow.operands.size(), -1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const Operand& operand = flow.operands[i];
    if (operand.kind != Operand::Kind::input || !graph[operand.tensor].bound) continue;
    const Bound& bound = *graph[operand.tensor].bound;
    // A layer that takes only the shape would take the upper bound for the real one.
    if (bound.source != source || !flow.uses_input(operand.index)) return false;
    axes[i] = bound.axis;
  }
  for (int pass = 0; pass < std::ssize(flow.passes); ++pass) {
    if (!propagate_through_pass(layer, flow, pass, axes)) return false;
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    if (flow.operands[i].kind != Operand::Kind::output || axes[i] < 0) continue;
    Tensor& output = graph[flow.operands[i].tensor];
    if (output.bound) return false;
    output.bound = Bound{axes[i], source};
  }
  return true;
}

}  // namespace

void propagate_bounds(Graph& graph, const Layer& layer, const Registry& registry) {
  const Node& node = layer.node();
  const std::vector<TensorId> reads = node.reads();
  const auto bounded =
      std::find_if(reads.begin(), reads.end(), [&](TensorId id) { return graph[id].bound; });
  if (bounded == reads.end() || node.find_attribute(LAMINA_READS_PADDING) != nullptr) return;
  const Tensor& input = graph[*bounded];
  const Traits traits = layer.traits();
  if (traits.is_view && *bounded == node.inputs[0]
          ? propagate_through_view(graph, node, traits, registry)
          : propagate_through_dataflow(graph, layer, input.bound->source)) {
    return;
  }
  fail(
      "{}: the data decide the size of {} on axis {} (at most {}), and this layer does not simply "
      "pass that axis on",
      node.describe(), in_quotes(input.name), input.bound->axis, input.shape[input.bound->axis]);
}

}  // namespace lamina::core
