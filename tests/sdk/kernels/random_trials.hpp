// Seeded random convolutions, with every kind of operand and epilogue that the library takes.
#pragma once

#include "trial.hpp"

namespace lamina::testing {

struct Shape {
  int64_t groups, inputs, outputs;  // The channels are those of one group.
  Dims image, window;
  bool is_plain = false;  // Strides and dilations of 1.
};

Dims random_dims(int64_t rank, int64_t most, Dice& dice);

// Returns a trial with its geometry, and buffers of those types that are not yet filled.
Trial laid_out(const Shape& shape, DType x_dtype, DType weight_dtype, DType y_dtype, Dice& dice);

Trial int8_trial(const Shape& shape, Dice& dice);
Trial int16_trial(const Shape& shape, Dice& dice);
Trial float_trial(const Shape& shape, Dice& dice);

}  // namespace lamina::testing
