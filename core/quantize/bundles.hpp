// Grants layers their wish for weights whose products add up in 16 bits: see lamina_input_role.
#pragma once

#include "core/quantize/recipe.hpp"

namespace lamina::core::quantizer {

// A bundle shares the integers that one weight would have had, so it is faster but coarser. Where
// that would show in the model's outputs, the layers that lose most for their size get pairs
// instead, or no bundles.
Recipe with_bundles(Recipe recipe, const Job& job);

}  // namespace lamina::core::quantizer
