#pragma once

#include "core/quantize/channel_sets.hpp"
#include "core/quantize/recipe.hpp"

namespace lamina::core::quantizer {

// Tries each step that may gain accuracy, and keeps those that do so on the samples. The recipe
// becomes the one that the result follows from.
Lowered improve(Recipe& recipe, const ChannelSets& sets, const Job& job);

}  // namespace lamina::core::quantizer
