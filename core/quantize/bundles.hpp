// Grants layers their wish for weights whose products add up in 16 bits: see lamina_input_role.
#pragma once

#include "core/quantize/recipe.hpp"

namespace lamina::core::quantizer {

// Makes the final graph of a recipe, which may win back some of what bundles lose.
using Finish = std::function<Lowered(Recipe&)>;

// A bundle shares the integers that one weight would have had, so it is faster but coarser. Where
// that would show in the model's outputs, the layers that lose most for their size get pairs
// instead, or no bundles.
Lowered finish_with_bundles(Recipe& recipe, const Job& job, const Finish& finish);

}  // namespace lamina::core::quantizer
