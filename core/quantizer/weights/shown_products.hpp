// A layer that is not linear cannot be traced from outside, as patches.hpp does it. Instead its
// kernel shows each product to the tile's observer. This file reads the patches out of those
// products, for GPTQ-style rounding and for bias correction.
#pragma once

#include <optional>

#include "core/quantizer/stepper.hpp"
#include "core/quantizer/weights/patches.hpp"
#include "core/quantizer/weights/weight_layout.hpp"
#include "lamina/abi/kernel_library.h"

namespace lamina::core::quantizer {

// Whether the product's `x` holds all input channels of weights with this layout, and its windows
// have their taps. Other products are ignored.
bool has_layout(const lamina_convolution& product, const WeightLayout& layout);

// Returns up to about `most_rows` patches that the weight of the stepper's next node multiplies,
// drawn evenly from all samples. Empty if the layer shows fewer than two.
std::optional<Patches> shown_patches(const Stepper& stepper, int weight, const WeightLayout& layout,
                                     int64_t most_rows);

// Returns each sample's mean patch in real values, in the order [channel][tap]. It is empty for a
// sample on which the layer shows no product of that weight. The node may have any precision.
std::vector<std::vector<double>> mean_patches(const Stepper& stepper, int weight,
                                              const WeightLayout& layout);

}  // namespace lamina::core::quantizer
