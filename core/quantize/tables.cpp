#include "core/quantize/tables.hpp"

#include <cmath>
#include <map>
#include <set>

#include "core/interpreter/interpreter.hpp"

namespace lamina::core::quantizer {

namespace {

// A chord lies wholly on one side of a curve. Moving the entries by two thirds of the gap removes
// that bias. The lesser gap of the two sides counts, so that jumps and corners stay as they are.
std::vector<float> entries_for_interpolation(const std::vector<float>& values) {
  const auto gap_at = [&](size_t middle) {
    return values[middle] - (values[middle - 1] + values[middle + 1]) / 2;
  };
  std::vector<float> entries{values.front()};
  for (size_t i = 2; i + 2 < values.size(); i += 2) {
    const float before = gap_at(i - 1), after = gap_at(i + 1);
    const bool is_smooth = before * after > 0 && std::isfinite(before + after);
    entries.push_back(
        values[i] +
        (is_smooth ? std::copysign(std::min(std::abs(before), std::abs(after)), before) * 2 / 3
                   : 0));
  }
  entries.push_back(values.back());
  return entries;
}

}  // namespace

std::vector<int> table_nodes(const Model& model, const Plan& plan, int last) {
  std::set<int> found{last};
  for (std::vector<int> open{last}; !open.empty();) {
    const Node& node = model.graph.nodes[open.back()];
    open.pop_back();
    for_each_variable(model.graph, node.inputs, [&](TensorId id) {
      const int producer = model.links.producer[id];
      if (id != plan.steps[last].root && found.insert(producer).second) open.push_back(producer);
    });
  }
  return {found.begin(), found.end()};
}

std::vector<float> evaluate_table(const Model& model, const Plan& plan, int last,
                                  const std::vector<float>& arguments, const Registry& registry) {
  // The ramp keeps the root's rank, which constants broadcast against.
  const TensorId root = plan.steps[last].root;
  Dims shape = Dims::filled(std::max(model.graph[root].shape.size(), 1), 1);
  shape[0] = std::ssize(arguments);

  Graph ramp;
  std::map<TensorId, TensorId> ids{{no_tensor, no_tensor}};
  ids[root] = ramp.add_constant("ramp", Array::of(shape, arguments));
  for (const int index : table_nodes(model, plan, last)) {
    Node node = model.graph.nodes[index];
    for (TensorId& id : node.inputs) {
      if (!ids.contains(id)) ids[id] = ramp.add(model.graph[id]);
      id = ids[id];
    }
    const Tensor& original = model.graph[node.outputs[0]];
    node.outputs[0] = ids[node.outputs[0]] = ramp.add({original.name, original.dtype, shape});
    const Array result = WholeLayer(registry.create(ramp, node)).run()[0].to_array();
    if (const std::optional<Form> pin = Form::pinned(original); pin && index != last) {
      for (float& value : result.values<float>()) value = pin->dequantize(pin->quantize(value));
    }
    ramp[node.outputs[0]].data = result.data;
  }
  return ramp.tensors.back().values().to_vector<float>();
}

Array tabulate(const Model& model, const Plan& plan, int last, const Form& from, const Form& to,
               const Registry& registry) {
  // Wide tables are also evaluated halfway between their entries.
  const bool is_wide = from.precision == Precision::int16;
  const int step = is_wide ? LAMINA_WIDE_TABLE_STEP / 2 : 1;
  std::vector<float> arguments(is_wide ? 2 * LAMINA_WIDE_TABLE_SIZE - 1 : 256);
  for (int i = 0; i < std::ssize(arguments); ++i)
    arguments[i] = from.dequantize(from.grid().low + i * step);
  std::vector<float> results = evaluate_table(model, plan, last, arguments, registry);
  if (is_wide) results = entries_for_interpolation(results);
  return to.store(Array::of({std::ssize(results)}, results));
}

}  // namespace lamina::core::quantizer
