// For layers that have one kernel for every precision. An *activation* is an operand that holds
// real values in the node's precision: float in f32, uint8 in int8, and int16 in int16.
#pragma once

#include "lamina/firmware_limits.hpp"
#include "lamina/node.hpp"

namespace lamina {

// Returns the operand's scale, which is the real value of one quantization step, or 1 if it is not
// quantized.
inline float step_of(const Tensor& tensor) { return tensor.is_quantized() ? tensor.scale() : 1; }

// The type of a node's real-valued activations.
inline DType activation_dtype(const Node& node) {
  if (!node.is_quantized()) return DType::f32;
  return node.precision() == Precision::int8 ? DType::u8 : DType::i16;
}

inline Tensor require_dtype(const Tensor& tensor, DType dtype) {
  require(tensor.dtype() == dtype, "\"", tensor.name(), "\" is ", tensor.dtype(), ", but must be ",
          dtype);
  return tensor;
}

// Returns an input after checking that it is an activation of the node's precision.
inline Tensor activation_input(const Node& node, int index = 0) {
  const Tensor x = require_dtype(node.input(index), activation_dtype(node));
  require(!node.is_quantized() || x.abi()->quantization.count == 1, "\"", x.name(),
          "\" must have one scale");
  return x;
}

// Calls `visit` with a zero of one of the three types that activations have. `dtype` must be that
// of an operand, since firmware has no code for a type that none of its tensors has.
template <class Visit>
void visit_activation(DType dtype, Visit&& visit) {
  if (may_occur(DType::f32) && dtype == DType::f32) return visit(float{});
  if (may_occur(DType::u8) && dtype == DType::u8) return visit(uint8_t{});
  if (may_occur(DType::i16) && dtype == DType::i16) return visit(int16_t{});
  refuse("an activation cannot be ", dtype);
}

// Calls `visit` with zeros of a layer's input and output types. They are the same, unless an int8
// layer's output is widened.
template <class Visit>
void visit_widening(DType input, DType output, Visit&& visit) {
  if (may_occur(DType::i16) && input == DType::u8 && output == DType::i16)
    return visit(uint8_t{}, int16_t{});
  require(input == output, "the output cannot be ", output, " where the input is ", input);
  visit_activation(input, [&](auto zero) { visit(zero, zero); });
}

}  // namespace lamina
