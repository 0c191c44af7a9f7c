#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/quantize/patches.hpp"

namespace lamina::core::quantizer {

// One group of a linear layer: outputs = inputs * weights + biases, at some positions.
struct Regression {
  const WeightLayout& layout;
  int64_t group;
  const Patches& inputs;   // As the quantized model has them.
  const Patches& outputs;  // As the f32 model has them.
  std::span<const float> weights;
  std::span<float> biases;  // Of all groups; corrected in place. Empty if the layer takes none.
  Range output_range;       // Errors that stay beyond it are clipped away.
};

// Stores the integer nearest to a weight that the layer may have, and returns its real value. Calls
// for different output channels may overlap.
using RoundWeight = std::function<float(int64_t output, int64_t input, int64_t tap, float wanted)>;

// Rounds the weights one at a time, each to make up for the errors of those before it. What error
// remains on average, also of the layers before this one, goes into the biases.
void round_by_least_squares(const Regression& problem, const RoundWeight& round, int threads);

// Whether the outputs are what the weights and biases make of the inputs, within f32's rounding.
bool is_exact(const Regression& problem);

}  // namespace lamina::core::quantizer
