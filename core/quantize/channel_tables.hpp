#pragma once

#include "core/quantize/recipe.hpp"

namespace lamina::core::quantizer {

// Equalisation cannot pass a curved function such as x * sigmoid(x). Where a depthwise layer behind
// one magnifies channels that even 16 bits leave few steps, this gives each channel a scale and a
// table of its own. Empty if there is no such place. Changed layers are not rounded anew later.
std::optional<Lowered> with_channel_tables(Lowered lowered, const Recipe& recipe, const Job& job);

}  // namespace lamina::core::quantizer
