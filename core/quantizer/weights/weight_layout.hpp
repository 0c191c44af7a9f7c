#pragma once

#include <vector>

#include "lamina/abi/quantization.h"
#include "lamina/dims.hpp"

namespace lamina::core::quantizer {

// Whether each filter of the weights sums over input channels, so that they have a WeightLayout.
inline bool sums_over_inputs(const Dims& shape, const lamina_input_role& role) {
  return role.groups > 0 && role.channel_axis >= 0 &&
         role.channel_axis != role.input_channel_axis && shape.product() > 0 &&
         shape[role.channel_axis] % role.groups == 0;
}

// Dense weights that sum over channels, seen as [output channel, input channel of a group, tap].
// The taps are all other axes together.
struct WeightLayout {
  WeightLayout(const Dims& shape, const lamina_input_role& role)
      : outputs(shape[role.channel_axis]),
        inputs(shape[role.input_channel_axis]),
        groups(role.groups),
        output_stride(dense_strides(shape)[role.channel_axis]),
        input_stride(dense_strides(shape)[role.input_channel_axis]) {
    Dims others = shape;
    others[role.channel_axis] = others[role.input_channel_axis] = 1;
    const Dims strides = dense_strides(shape);
    for_each_index(others,
                   [&](const Dims& at) { tap_offsets.push_back(dot(at, strides.begin())); });
  }

  int64_t taps() const { return std::ssize(tap_offsets); }
  int64_t group_outputs() const { return outputs / groups; }
  int64_t offset(int64_t output, int64_t input, int64_t tap) const {
    return output * output_stride + input * input_stride + tap_offsets[tap];
  }
  // Calls visit(output, input, element) for each weight.
  template <class Visit>
  void for_each(Visit&& visit) const {
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t input = 0; input < inputs; ++input) {
        for (int64_t tap = 0; tap < taps(); ++tap) visit(output, input, offset(output, input, tap));
      }
    }
  }

  int64_t outputs, inputs, groups;
  int64_t output_stride, input_stride;
  std::vector<int64_t> tap_offsets;
};

}  // namespace lamina::core::quantizer
