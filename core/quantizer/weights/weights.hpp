// Weights and biases become integers in this folder. Weights get a symmetric scale for each output
// channel, unless the model gives them an encoding. A scale is widened until no input can overflow
// the layer's accumulator, so kernels need not check for that.
//
// This file rounds to nearest. gptq.hpp rounds so as to fit the samples, with least_squares.hpp, on
// the inputs that patches.hpp or shown_products.hpp finds. Both keep weight bundles within their
// limit through weight_rounder.hpp. bias_correction.hpp removes the mean error that a layer
// inherits from those before it.
#pragma once

#include <span>
#include <vector>

#include "core/quantizer/quant_params.hpp"

namespace lamina::core::quantizer {

// All that the rounding of a layer's weights depends on, other than their values.
struct WeightSetting {
  lamina_input_role role;
  QuantParams input;  // The parameters of the activation that the weights multiply.
  float output_scale = 1;
  // The bundle mask applied to the weights: what the plugin asked for, or less where that cost too
  // much accuracy.
  uint32_t bundle_mask = 0;

  DType dtype() const { return input.precision == Precision::int8 ? DType::i8 : DType::i16; }
  int32_t largest_weight() const;
  // The most that one step of a weight adds to a sum, and the most that a sum may be.
  double largest_input() const;
  double largest_sum() const;
};

// Rounds to nearest, with a scale per channel or with the model's own. A channel's scale is widened
// until its sums fit with `biases`, which are real values and may be empty.
Tensor quantize_weights(const Tensor& weights, std::span<const float> biases,
                        const WeightSetting& setting);

// Whether no sum of these quantized weights and real biases, which may be empty, can overflow.
bool sums_fit(const Tensor& weights, std::span<const float> biases, const WeightSetting& setting);

// Rounds biases that are already divided by their scales, to int32 for int8 and to int64 for int16.
Array store_biases(const Dims& shape, const std::vector<double>& steps, Precision precision);

}  // namespace lamina::core::quantizer
