#pragma once

#include "core/quantizer/recipe.hpp"

namespace lamina::core::quantizer {

// Corrects each weight's bias for the mean error that its product inherits from the quantized
// layers before it. That needs a linear layer, or one that shows its products. The correction holds
// only for the recipe's precisions, so it must follow the search. It can also pull rare peaks
// toward the mean, so the caller must measure the result before keeping it. `inputs` holds the
// model's inputs for each sample.
Recipe with_corrected_biases(Recipe recipe, std::span<const std::vector<Array>> inputs,
                             const QuantizeContext& context);

}  // namespace lamina::core::quantizer
