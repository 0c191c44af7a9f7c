#include "core/quantizer/lowering/tables.hpp"

#include <cmath>
#include <map>
#include <set>

#include "core/interpreter/interpreter.hpp"

namespace lamina::core::quantizer {

namespace {

// Turns a curve's values, taken at the entries and halfway between them, into the entries of a
// table. Linear interpolation errs always to the same side of a bend, and moving each entry by two
// thirds of the gap between chord and curve removes that bias. The lesser of the two neighbouring
// gaps is used, so that jumps and corners stay as they are.
std::vector<float> entries_for_interpolation(std::span<const float> values) {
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

// Whether interpolation stays within half an 8-bit step of the curve, after both are clamped to the
// range of the results.
bool interpolates_well(std::span<const float> values, Range results) {
  const float tolerance = (results.high - results.low) / 512;
  const auto at = [&](size_t i) { return std::clamp(values[i], results.low, results.high); };
  for (size_t middle = 1; middle + 1 < values.size(); middle += 2) {
    if (std::abs(at(middle) - (at(middle - 1) + at(middle + 1)) / 2) > tolerance) return false;
    // An entry that is NaN spoils the interval beside it.
    if (std::isnan(values[middle - 1]) != std::isnan(values[middle + 1])) return false;
  }
  return true;
}

// The traits of a node of the table that rescales channels, or null if there is none.
const Traits* channels_of(const FloatModel& model, const std::vector<int>& nodes) {
  for (const int index : nodes) {
    if (model.facts[index].rescales_channels) return &model.facts[index].traits;
  }
  return nullptr;
}

Array rescaled(const Array& ramp, const Traits& traits) {
  const Array result = Array::zeros(DType::f32, ramp.shape);
  const std::span<const float> from = ramp.values<float>();
  const std::span<float> to = result.values<float>();
  const size_t each = from.size() / traits.gains.size();
  for (size_t c = 0; c < traits.gains.size(); ++c) {
    for (size_t i = c * each; i < (c + 1) * each; ++i)
      to[i] = from[i] * traits.gains[c] + traits.offsets[c];
  }
  return result;
}

}  // namespace

std::vector<int> table_nodes(const FloatModel& model, const PrecisionAssignment& assignment,
                             int last) {
  std::set<int> found{last};
  for (std::vector<int> open{last}; !open.empty();) {
    const Node& node = model.graph.nodes[open.back()];
    open.pop_back();
    for_each_variable(model.graph, node.inputs, [&](TensorId id) {
      const int producer = model.links.producer[id];
      if (id != assignment.choices[last].root && found.insert(producer).second)
        open.push_back(producer);
    });
  }
  return {found.begin(), found.end()};
}

std::vector<float> evaluate_table(const FloatModel& model, const PrecisionAssignment& assignment,
                                  int last, const std::vector<float>& arguments,
                                  const Registry& registry) {
  const std::vector<int> nodes = table_nodes(model, assignment, last);
  const Traits* channels = channels_of(model, nodes);
  std::vector<float> repeated;
  for (size_t c = 0; c < (channels ? channels->gains.size() : 1); ++c)
    repeated.insert(repeated.end(), arguments.begin(), arguments.end());

  // The ramp keeps the root's rank, which constants broadcast against.
  const TensorId root = assignment.choices[last].root;
  Dims shape = Dims::filled(std::max(model.graph[root].shape.size(), 1), 1);
  shape[0] = std::ssize(repeated);
  Graph ramp;
  std::map<TensorId, TensorId> ids{{no_tensor, no_tensor}};
  ids[root] = ramp.add_constant("ramp", Array::of(shape, repeated));
  for (const int index : nodes) {
    Node node = model.graph.nodes[index];
    for (TensorId& id : node.inputs) {
      if (!ids.contains(id)) ids[id] = ramp.add(model.graph[id]);
      id = ids[id];
    }
    const Tensor& original = model.graph[node.outputs[0]];
    node.outputs[0] = ids[node.outputs[0]] = ramp.add({original.name, original.dtype, shape});
    const Array result = model.facts[index].rescales_channels
                             ? rescaled(ramp[node.inputs[0]].values(), model.facts[index].traits)
                             : WholeLayer(registry.create(ramp, node)).run()[0].to_array();
    if (const std::optional<QuantParams> encoding = QuantParams::pinned(original);
        encoding && index != last) {
      for (float& value : result.values<float>())
        value = encoding->dequantize(encoding->quantize(value));
    }
    ramp[node.outputs[0]].data = result.data;
  }
  return ramp.tensors.back().values().to_vector<float>();
}

std::optional<Array> tabulate(const FloatModel& model, const PrecisionAssignment& assignment,
                              int last, const QuantParams& from, const QuantParams& to,
                              const QuantizeContext& context) {
  const std::vector<int> nodes = table_nodes(model, assignment, last);
  const Traits* channels = channels_of(model, nodes);
  // Where each channel has a range of its own, a short table with a quarter of the entries is
  // accurate enough, unless the whole model was asked to be int16.
  const bool is_wide = from.precision == Precision::int16;
  const bool is_short =
      model.facts[nodes.front()].rescales_channels && context.options.precision == Precision::int8;
  const int spacing = is_short ? LAMINA_SHORT_TABLE_STEP : LAMINA_WIDE_TABLE_STEP;
  const int entries_each = is_wide ? 65536 / spacing + 1 : 256;
  // Wide tables are also evaluated halfway between their entries.
  const int step = is_wide ? spacing / 2 : 1;
  std::vector<float> arguments(is_wide ? 2 * entries_each - 1 : entries_each);
  for (int i = 0; i < std::ssize(arguments); ++i)
    arguments[i] = from.dequantize(from.grid().low + i * step);
  std::vector<float> results = evaluate_table(model, assignment, last, arguments, context.registry);
  // A table of bytes is as fast as a conversion, and may become an epilogue.
  if (results == arguments && (is_wide || from == to)) return Array{};
  if (is_wide) {
    const bool has_exact_kernels = std::all_of(nodes.begin(), nodes.end(), [&](int index) {
      return model.graph.nodes[index].binding.exact &&
             !model.graph[model.graph.nodes[index].outputs[0]].encoding;
    });
    std::vector<float> entries;
    for (size_t first = 0; first < results.size(); first += arguments.size()) {
      const auto curve = std::span<const float>(results).subspan(first, arguments.size());
      if (has_exact_kernels && !is_short && !interpolates_well(curve, to.range()))
        return std::nullopt;
      const std::vector<float> own = entries_for_interpolation(curve);
      entries.insert(entries.end(), own.begin(), own.end());
    }
    results = std::move(entries);
  }
  Dims shape;
  if (channels != nullptr) {
    shape = Dims::filled(model.graph[assignment.choices[last].root].shape.size(), 1);
    shape[channels->axis] = std::ssize(channels->gains);
  }
  shape.push_back(entries_each);
  return to.store(Array::of(shape, results));
}

}  // namespace lamina::core::quantizer
