#pragma once

#include "lamina/abi/quantization.h"
#include "lamina/node.hpp"

namespace lamina {

inline constexpr int no_axis = LAMINA_NO_AXIS;

// The tensor that a weight multiplies. By default that is the layer's first activation.
struct Multiplicand {
  static constexpr Multiplicand input(int index) { return {LAMINA_PARTNER_INPUT, index}; }
  static constexpr Multiplicand inner(int index) { return {LAMINA_PARTNER_INNER, index}; }

  lamina_partner_kind kind = LAMINA_PARTNER_DEFAULT;
  int index = 0;
};

// Describes a weight. lamina_input_role explains the fields.
struct Weight {
  int channel_axis = 0;
  int input_channel_axis = no_axis;
  int64_t groups = 1;
  int wide_bits = 16;
  uint32_t bundle_mask = 0;
  Multiplicand multiplies{};
};

// The argument of the hook `void quantization(Roles& roles) const`. Inputs without a role stay as
// they are, and outputs without a rule are calibrated. See abi/quantization.h.
class Roles {
 public:
  explicit Roles(const lamina_quantization_sink& sink) : sink_(sink) {
    summary_.size = sizeof summary_;
  }

  Roles& activation(int input, int channel_axis = no_axis, int wide_bits = 16) {
    return role(input, LAMINA_ROLE_ACTIVATION,
                {.channel_axis = channel_axis, .wide_bits = wide_bits});
  }
  Roles& weight(int input, const Weight& axes = {}) {
    return role(input, LAMINA_ROLE_WEIGHT, axes);
  }
  Roles& bias(int input) { return role(input, LAMINA_ROLE_BIAS, {}); }
  // The bias of one of several weights, which is named by its input.
  Roles& bias(int input, int weight) {
    return role(input, LAMINA_ROLE_BIAS, {.multiplies = Multiplicand::input(weight)});
  }
  Roles& output_bias(int input) { return role(input, LAMINA_ROLE_OUTPUT_BIAS, {}); }
  Roles& precise(int input) { return role(input, LAMINA_ROLE_PRECISE, {}); }

  Roles& same_scale(int output = 0) { return rule(output, LAMINA_SCALE_SAME, 0, 0, false); }
  Roles& calibrated(int output, bool widens) {
    return rule(output, LAMINA_SCALE_CALIBRATED, 0, 0, widens);
  }
  Roles& fixed_range(int output, float low, float high, bool widens = false) {
    return rule(output, LAMINA_SCALE_FIXED, low, high, widens);
  }

  // Lets BatchNormalization and the like fold into the weight and the bias.
  Roles& linear(int output_channel_axis) {
    summary_.linear = true;
    summary_.output_channel_axis = output_channel_axis;
    return *this;
  }
  Roles& inner_tensors(int count) {
    summary_.inner_count = count;
    return *this;
  }
  Roles& exclude(Precision precision) {
    summary_.excluded_precisions |= 1U << static_cast<unsigned>(precision);
    return *this;
  }
  // Keeps the node in f32, for when the quantized kernels cannot take it.
  Roles& stay_f32() { return exclude(Precision::int8).exclude(Precision::int16); }

  void emit() const { sink_.summary(sink_.context, &summary_); }

 private:
  Roles& role(int input, lamina_role kind, const Weight& axes) {
    const int64_t groups = axes.input_channel_axis == no_axis ? 0 : axes.groups;
    const lamina_input_role answer{sizeof answer,
                                   input,
                                   kind,
                                   axes.channel_axis,
                                   axes.input_channel_axis,
                                   groups,
                                   axes.wide_bits,
                                   axes.bundle_mask,
                                   axes.multiplies.kind,
                                   axes.multiplies.index};
    sink_.input(sink_.context, &answer);
    return *this;
  }
  Roles& rule(int output, lamina_scale_rule kind, float low, float high, bool widens) {
    const lamina_output_rule answer{sizeof answer, output, kind, low, high, widens};
    sink_.output(sink_.context, &answer);
    return *this;
  }

  const lamina_quantization_sink& sink_;
  lamina_quantization_summary summary_{};
};

// Describes the values as a constant tensor, which is valid only as long as the vector is.
template <class T>
lamina_tensor constant_of(const Dims& shape, const std::vector<T>& values) {
  require(shape.product() == static_cast<int64_t>(values.size()), values.size(),
          " values do not fill the shape ", shape);
  static constexpr T nothing{};
  return {sizeof(lamina_tensor),
          static_cast<lamina_dtype>(dtype_of<T>()),
          "",
          shape.abi(),
          {},
          values.empty() ? &nothing : values.data()};
}

// The argument of the hook `void constants(const Node& quantized, Constants& constants) const`.
class Constants {
 public:
  explicit Constants(const lamina_constant_sink& sink) : sink_(sink) {}

  // Replaces an input of the quantized node, or adds one beyond the last.
  template <class T>
  void set(int input, const Dims& shape, const std::vector<T>& values,
           const lamina_quantization& quantization = {}) {
    lamina_tensor constant = constant_of(shape, values);
    constant.quantization = quantization;
    sink_.set_input(sink_.context, input, &constant);
  }

 private:
  const lamina_constant_sink& sink_;
};

}  // namespace lamina
