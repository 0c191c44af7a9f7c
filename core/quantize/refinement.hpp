#pragma once

#include "core/quantize/lowering.hpp"

namespace lamina::core::quantizer {

// Rounds the weights of the linear layers anew and corrects their biases, from the first to the
// last, so that on the samples each comes closest to its f32 results. No scale changes.
Lowered refine(Lowered lowered, const Model& model, const Job& job);

}  // namespace lamina::core::quantizer
