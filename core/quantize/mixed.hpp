#pragma once

#include "core/quantize/judge.hpp"
#include "core/quantize/recipe.hpp"

namespace lamina::core::quantizer {

// Asks for int16 of those layers that buy most accuracy for their time, within the latency allowed.
// Overrides stay as they are.
Recipe widen_where_it_pays(const Recipe& recipe, const Job& job);

}  // namespace lamina::core::quantizer
