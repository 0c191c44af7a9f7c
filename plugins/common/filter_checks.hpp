// What ConvTranspose and DeformConv both ask of their operands.
#pragma once

#include <algorithm>

#include "lamina/node.hpp"

namespace lamina {

// The shape of the kernel, from weights that suit the input.
inline Dims checked_kernel(const Node& node) {
  const Tensor x = node.input(0), w = node.input(1);
  require(x.rank() >= 3 && x.rank() <= 5, "the input must have 3 to 5 axes, but it is ", x.shape());
  require(w.rank() == x.rank() && w.count() > 0, "the weights ", w.shape(),
          " must not be empty, and must have as many axes as the input ", x.shape());
  const Dims kernel = w.shape().slice(2), stated = node.attribute("kernel_shape", kernel);
  require(stated == kernel, "kernel_shape is ", stated, ", but the weights are ", w.shape());
  return kernel;
}

// An operand, if it is there, has the type that is given for the node's precision.
inline void check_type(const Node& node, int input, DType int8, DType int16) {
  if (!node.has_input(input)) return;
  const DType wanted = !node.is_quantized()                  ? DType::f32
                       : node.precision() == Precision::int8 ? int8
                                                             : int16;
  require(node.input(input).dtype() == wanted, "input ", input, " must be ", wanted, ", not ",
          node.input(input).dtype());
}
inline void check_activation(const Node& node, int input) {
  check_type(node, input, DType::u8, DType::i16);
  if (!node.is_quantized() || !node.has_input(input)) return;
  require(node.input(input).abi()->quantization.count == 1, "input ", input,
          " must have one scale");
}

// The input, the weights as input 1 with output channels along `channel_axis`, and the bias.
inline void check_filter(const Node& node, int channel_axis, int bias, int64_t channels) {
  check_activation(node, 0);
  check_type(node, 1, DType::i8, DType::i16);
  check_type(node, bias, DType::i32, DType::i64);
  if (node.has_input(bias)) {
    require(node.input(bias).shape() == Dims{channels}, "the bias must have one value for each of ",
            channels, " output channels, but it is ", node.input(bias).shape());
  }
  const lamina_quantization& scales = node.input(1).abi()->quantization;
  require(!node.is_quantized() || scales.count == 1 ||
              (scales.count == channels && scales.axis == channel_axis),
          "the weights must have one scale, or one for each output channel");
}

// Float sums go through the taps for so many channels at a time. With that as the granule, their
// order does not depend on the tiling.
inline int64_t channel_block(int64_t taps) { return std::clamp<int64_t>(256 / taps, 1, 16); }

}  // namespace lamina
