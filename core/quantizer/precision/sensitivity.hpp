// What each layer's own rounding does to the model's outputs. A *probe* runs the f32 model with one
// layer quantized, from that layer on, and measures the damage. No operator needs to be known for
// that, and a plugin's layer is probed with its own kernel.
#pragma once

#include "core/quantizer/evaluation/evaluator.hpp"

namespace lamina::core::quantizer {

// Nodes that get their precision together: a layer with an integer kernel, or all nodes of a table.
// In a model too deep to probe each, it is several of those in a row.
struct Unit {
  std::vector<int> nodes;  // In order.
  Precision precision = Precision::int8;
  bool is_product = false;
  bool is_fixed = false;  // The user chose its precision.
  // The user chose the range of its result, or of a view or clamp of that. f32 would ignore it.
  bool has_range = false;
};

// Lists the units that the recipe quantizes, except those whose results the model pins.
std::vector<Unit> units_of(const Recipe& recipe);

struct Probe {
  std::vector<int> nodes;
  Precision precision = Precision::int8;
  bool has_bundles = false;  // The weights get the recipe's bundles.
  // The last node's result is rounded to its precision, as if a layer of that precision read it.
  bool rounds_result = false;
};

// The damage of each probe. `effort` is the share of the usual time to spend, which sets how many
// samples are run.
std::vector<Damage> run_probes(const std::vector<Probe>& probes, const Recipe& recipe,
                               const Evaluator& evaluator, const QuantizeContext& context,
                               double effort = 1);

}  // namespace lamina::core::quantizer
