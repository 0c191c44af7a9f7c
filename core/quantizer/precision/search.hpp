// The search for the cheapest precisions that keep a model's outputs.
//
// Each unit of layers (sensitivity.hpp) stands on a *rung*: 8 bits with the weight bundles that its
// plugin asks for, with bundles of two, with none, then int16, then f32. A *move* takes one unit to
// a higher rung. Probes tell the damage that each unit does on its rung, and the target's cost
// model tells what a move costs, with the conversions that it needs and the fusions that it breaks.
// Taking again and again the move that removes the most damage for its cost gives a *path* of ever
// wider and more accurate variants. Predictions only order that path: the variant to keep is found
// by measuring some of them whole.
#pragma once

#include "core/quantizer/evaluation/evaluator.hpp"

namespace lamina::core::quantizer {

// What the search would pay, as a share of the latency, to remove all the damage that is tolerated.
constexpr double price_of_damage = 0.07;

// Sets the recipe's floors and bundlings, as far as the options allow.
void choose_precisions(Recipe& recipe, const Evaluator& evaluator, const QuantizeContext& context);

// By node: whole bundles where a weight asks for them, unless the options rule them out.
std::vector<Bundling> wished_bundles(const FloatModel& model, const QuantizeContext& context);

}  // namespace lamina::core::quantizer
