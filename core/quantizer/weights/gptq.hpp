#pragma once

#include "core/quantizer/recipe.hpp"

namespace lamina::core::quantizer {

// GPTQ-style rounding of the weights of linear layers, and of layers that show their products. It
// also moves their mean rounding error into the biases. Each layer comes as close as it can to its
// f32 results on the f32 inputs of the samples. The result therefore holds for any choice of the
// other layers' precisions. It has weights for each layer's precision in the recipe, with the
// layer's bundle mask and with each smaller mask that the search may choose.
std::map<WeightsKey, RoundedWeights> round_weights(Recipe& recipe, const QuantizeContext& context);

}  // namespace lamina::core::quantizer
